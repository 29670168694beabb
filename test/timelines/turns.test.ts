import { describe, expect, test } from "vitest";
import { writes } from "../support/faults.js";
import { busiestSpan, takes, timeline, timelineOf } from "../support/timeline.js";
import { expectRan, publishAll, startOf } from "./steps.js";
import { eventsFor, eventsForTenants, publishAt, tenant } from "./tenant-steps.js";

test.each([
  ["slots", { concurrency: { limit: 1 } }],
  ["a rate", { rateLimit: { limit: 1, per: "10s" } }],
])("tenants with no limit of their own take turns at %s", async (_name, limit) => {
  const t = await timeline({ tenant, ...limit }, takes("10s"));
  await publishAll(t, eventsFor("busy", 7));
  await publishAt(t, 2, { id: "q1", tenant: "quiet" });
  await publishAt(t, 3, { id: "r1", tenant: "quiet" });
  await t.until(120);
  const order = t.calls.map(({ input }) => input.tenant).join(" ");
  expect(order).toBe("busy busy quiet busy quiet busy busy busy busy");
  await t.expectSettled();
});

test("a tenant's turns in another job do not put back a tenant that joins behind it later", async () => {
  const options = { tenant, concurrency: { limit: 1, bucket: "pool" } };
  const t = await timelineOf({ one: options, two: options }, takes("5s"));
  const [one, two] = t.jobs;
  await publishAll(t, eventsFor("busy", 8), one);
  await publishAt(t, 1, { id: "b1", tenant: "busy" }, two);
  await publishAt(t, 7, { id: "q1", tenant: "quiet" }, two);
  await t.until(100);
  expect(startOf(t, "q1")).toBeLessThanOrEqual(16);
  await t.expectSettled();
});

test("a tenant's arrival in another job is no turn, although a later run has announced its wait queue", async () => {
  const options = { tenant, rateLimit: { limit: 1, per: "20s", bucket: "pool" } };
  const t = await timelineOf({ one: options, two: options });
  const [one, two] = t.jobs;
  await publishAt(t, 0, { id: "x1", tenant: "other" }, one);
  await publishAt(t, 1, { id: "a1", tenant: "early" }, one);
  await publishAt(t, 3, { id: "b1", tenant: "late" }, one);
  await t.until(5);
  t.faults.fail(writes("afterRoundId"));
  await publishAt(t, 5, { id: "c1", tenant: "early" }, two);
  await publishAt(t, 6, { id: "d1", tenant: "early" }, two);
  await t.until(200);
  expect(t.handled()).toEqual(["x1", "a1", "b1", "c1", "d1"]);
  await t.expectSettled();
});

describe("two tenants with a backlog, in jobs that share a bucket,", () => {
  /** The tenants in the order of their starts, once the limit has been used up and both wait. */
  async function startsOf(limit, backlogs, { skip, count }) {
    const t = await timelineOf({ x: { tenant, ...limit }, y: { tenant, ...limit } }, takes("10s"));
    for (const [index, [name, jobName]] of backlogs.entries()) {
      const events = eventsFor(name, skip + count).map((event) => ({ ...event, id: jobName + event.id }));
      await t.until(2 * index);
      await publishAll(t, events, t.jobs[jobName === "x" ? 0 : 1]);
    }
    while (t.calls.length < skip + count) await t.travel("10s");
    const tenants = t.calls.map(({ input }) => input.tenant);
    return tenants.slice(skip, skip + count).join("");
  }

  test.each([
    ["a slow rate", { rateLimit: { limit: 6, per: "1m", bucket: "pool" } }],
    ["a fast rate", { rateLimit: { limit: 6, per: "2s", bucket: "pool" } }],
    ["slots", { concurrency: { limit: 6, bucket: "pool" } }],
  ])("get even shares of %s whose capacity comes back all at once", async (_name, limit) => {
    const starts = await startsOf(limit, ["Ax", "By"], { skip: 24, count: 12 });
    expect(starts.match(/B/g)).toHaveLength(6);
  });

  test("get even shares of such a rate although one of them waits in both jobs", async () => {
    const limit = { rateLimit: { limit: 6, per: "1m", bucket: "pool" } };
    const starts = await startsOf(limit, ["Ax", "Ay", "Bx"], { skip: 12, count: 12 });
    expect(starts.match(/B/g)).toHaveLength(6);
  });

  test("alternate although one of them waits in both jobs", async () => {
    const limit = { rateLimit: { limit: 1, per: "10s", bucket: "pool" } };
    expect(await startsOf(limit, ["Ax", "Ay", "Bx"], { skip: 2, count: 8 })).toBe("BABABABA");
  });
});

describe("priority", () => {
  const priority = ({ headStart = "0s" }) => headStart;
  const rateLimit = { limit: 1, per: "10s" };

  test.each([
    ["other tenants", { tenant }, eventsForTenants(6, 1)],
    ["its own tenant", { tenant }, eventsFor("pro", 6)],
    ["a job with no tenants", {}, eventsFor("pro", 6)],
  ])("puts a run ahead of the backlog of %s", async (_name, options, backlog) => {
    const t = await timeline({ ...options, priority, rateLimit });
    await publishAll(t, backlog);
    await publishAt(t, 12, { id: "urgent1", tenant: "pro", headStart: "10m" });
    await t.until(100);
    expect([t.handled().indexOf("urgent1"), t.calls.length, busiestSpan(t.calls, 10)]).toEqual([2, 7, 1]);
    await t.expectSettled();
  });

  test("uses up its tenant's turn, also for a run whose place is in a page of the index", async () => {
    const t = await timeline({ tenant, priority, rateLimit });
    const others = eventsForTenants(60, 1);
    await publishAll(t, others.slice(0, 30));
    await publishAt(t, 1, { id: "plain1", tenant: "pro" });
    await t.until(2);
    await publishAll(t, others.slice(30));
    await publishAt(t, 12, { id: "urgent1", tenant: "pro", headStart: "10m" });
    await t.until(700);
    expect(t.handled().indexOf("plain1")).toBe(61);
  });

  test("is only a head start, so a stream of urgent runs starves nobody", async () => {
    const t = await timeline({ tenant, priority, rateLimit });
    await publishAll(t, eventsFor("pro", 2, { headStart: "30s" }));
    await publishAt(t, 1, { id: "plain1", tenant: "free" });
    for (let atS = 5; atS <= 100; atS += 5)
      await publishAt(t, atS, { id: `u${atS}_`, tenant: "pro", headStart: "30s" });
    expect(startOf(t, "plain1")).toBeGreaterThanOrEqual(30);
    expect(startOf(t, "plain1")).toBeLessThanOrEqual(65);
  });
});

test.each([
  ["concurrency", {}],
  ["rateLimit", { per: "10s" }],
])("two jobs do not wait for each other at two buckets of %s, after a turn in only one", async (option, span) => {
  const [p, q] = ["p", "q"].map((bucket) => ({ limit: 1, bucket, ...span }));
  const needsBoth = { tenant, [option]: [p, q] };
  const t = await timelineOf({ x: needsBoth, y: needsBoth, z: { tenant, [option]: p } }, takes("10s"));
  const [x, y, z] = t.jobs;
  await publishAt(t, 0, { id: "running1", tenant: "r" }, z);
  // The turn of "a" in the job z puts its run in x behind that of "b", which only the row of "p" can know.
  await publishAt(t, 2, { id: "first1", tenant: "a" }, z);
  await publishAt(t, 4, { id: "third1", tenant: "a" }, x);
  await publishAt(t, 6, { id: "second1", tenant: "b" }, y);
  await t.until(200);
  expectRan(t, "z:running1@0 z:first1@10 y:second1@20 x:third1@30");
  await t.expectSettled();
});

test("runs that wait an hour behind another job's run cost no message meanwhile", async () => {
  const hourly = (bucket) => ({ limit: 1, per: "1h", bucket, by: tenant });
  const t = await timelineOf({
    first: { tenant, rateLimit: hourly("p") },
    both: { tenant, rateLimit: [hourly("p"), hourly("q")] },
    second: { tenant, rateLimit: hourly("q") },
  });
  for (const [index, job] of t.jobs.entries()) await publishAt(t, 2 * index, { id: `${job.name}1`, tenant: "a" }, job);
  await t.until(100);
  const sentBefore = t.sent().length;
  await t.until(800);
  expect([t.handled(), t.sent().length - sentBefore]).toEqual([["first1"], 0]);
});

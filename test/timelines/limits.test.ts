import { defineJob, publish, publishMany } from "debounce-for";
import { cancel } from "debounce-for/admin";
import { handle } from "debounce-for/consumer";
import { startTestApp } from "debounce-for/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { busiestSpan, distinct, fails, key, takes, timeline, timelineOf, times, version } from "../support/timeline.js";
import { by, callsOf, eventsOf, expectRan, mostAtOnce, publishAll, startOf } from "./steps.js";

const oneAMinute = { limit: 1, per: "1m" };
const debounce = { window: "1s" };
const cost = version;

describe("a rate limit", () => {
  test("gives away the places of cancelled events", async () => {
    const t = await timeline({ debounce, rateLimit: oneAMinute });
    await publishAll(t, distinct(12));
    await t.until(10);
    for (const event of distinct(12)) await cancel(t.job, key(event));
    await t.play("z1@11", 2000);
    expect([t.calls.length, startOf(t, "z1") <= 65]).toEqual([2, true]);
  });

  test("keeps no room for a cancelled event from another job of its bucket", async () => {
    const options = { debounce, rateLimit: { limit: 10, per: "10m", cost, bucket: "api" } };
    const t = await timelineOf({ x: options, y: options });
    await t.play("x:a8@0 x:b8@2", 10);
    await cancel(t.job, "b");
    await t.play("y:c1@11", 1000);
    expectRan(t, "x:a8@1 y:c1@12");
  });

  test("of 1 in 100 ms starts at least 9 runs a second", async () => {
    const t = await timeline({ rateLimit: { limit: 1, per: "100ms" } });
    await publishAll(t, distinct(55));
    await t.until(60);
    expect([t.calls.length, busiestSpan(t.calls, 0.1)]).toEqual([55, 1]);
    expect(t.calls.at(-1).at - t.calls[0].at).toBeLessThanOrEqual(54 / 9);
  });

  test("costs a few messages for each event, however long it waits", async () => {
    const t = await timeline({ rateLimit: { limit: 1, per: "10m" } });
    await publishAll(t, distinct(40));
    await t.until(41 * 600);
    expect([t.calls.length, busiestSpan(t.calls, 600)]).toEqual([40, 1]);
    expect(t.usage().messagesSent).toBeLessThanOrEqual(4 * 40);
    expect(t.usage().tableWrites).toBeLessThanOrEqual(10 * 40);
    await t.expectSettled();
  });

  test("takes each run's cost, and lets no cheap run pass a dear one", async () => {
    const t = await timeline({ rateLimit: { limit: 100, per: "1m", cost } });
    await t.play("a40@0 b40@0 c100@1 d1@2", 300);
    expect(t.calls.map(({ ids, at }) => `${ids}@${Math.floor(at / 60)}`).toSorted()).toEqual([
      "a40@0",
      "b40@0",
      "c100@1",
      "d1@2",
    ]);
  });

  test("takes the cost of the event that runs, not of one that it replaced at the limit", async () => {
    const t = await timeline({ debounce, rateLimit: { limit: 10, per: "1m", cost } });
    await t.play("a10@0 b1@5 c1@6 b10@20", 300);
    expect(t.handled().toSorted()).toEqual(["a10", "b10", "c1"]);
    expect(busiestSpan(t.calls, 60)).toBe(1);
  });
});

describe.each([
  ["a rate limit", { rateLimit: { limit: 1, per: "20s" } }, { rateLimit: { limit: 20, per: "20s" } }],
  ["concurrency", { concurrency: { limit: 1 } }, { concurrency: { limit: 20 } }],
])("what waits for %s", (_name, limit, raised) => {
  test.each([
    ["starts in the order of arrival", {}, "e1@0 d1@2 c1@4 b1@6 a1@8", "e1 d1 c1 b1 a1"],
    ["is replaced by a newer event", { debounce }, "a1@0 b1@2 b2@10 b3@12", "a1 b3"],
    ["still turns duplicates away", { unique: { until: "started" } }, "a1@0 b1@2 b2@10", "a1 b1"],
    ["gathers in its batch", { batch: { ...debounce, maxSize: 5 } }, "a1@0 b1@2 b2@10", "a1 b2"],
  ])("%s", async (_title, policy, script, handled) => {
    const t = await timeline({ ...policy, ...limit }, takes("20s"));
    await t.play(script, 200);
    expect([t.handled().join(" "), mostAtOnce(t.calls)]).toEqual([handled, 1]);
    await t.expectSettled();
  });

  test.each([
    ["raised", raised],
    ["removed", {}],
  ])("goes ahead once the limit is %s", async (_title, after) => {
    const deploy = (options) => handle(defineJob({ name: "job", key, debounce, ...options }), () => app.sleep("20s"));
    let consumer = deploy(limit);
    const { job } = consumer;
    const app = await startTestApp([Object.assign((event, context) => consumer(event, context), { job })]);
    onTestFinished(app.stop);
    await publishMany(job, distinct(12));
    await app.travel("10s");
    consumer = deploy(after);
    await app.travel("60s");
    expect(app.counters(job).succeeded).toBe(12);
  });
});

describe("tenants", () => {
  test.each([{}, { debounce }, { unique: { until: "finished" } }])("have a rate each, under %o", async (policy) => {
    const t = await timeline({ ...policy, rateLimit: { limit: 2, per: "1m", by } });
    await publishAll(t, eventsOf("a", 6));
    await t.play("b1@5", 130);
    expect([t.calls.length, busiestSpan(callsOf(t, "a"), 60), startOf(t, "b1") <= 8]).toEqual([7, 2, true]);
    await t.expectSettled();
  });

  test("keep their quota across jobs that name one bucket", async () => {
    const options = { rateLimit: { ...oneAMinute, by, bucket: "api" } };
    const t = await timelineOf({ x: options, y: options });
    await t.play("x:a1@0 y:ab1@1 y:b1@2", 200);
    expectRan(t, "x:a1@0 y:b1@2 y:ab1@60");
  });

  test("are told apart whatever their names hold", async () => {
    const names = ["a", "a#", "a#state", "*", "A", "é", "\ud800", "\ud801", "x".repeat(3000), `${"x".repeat(3000)}y`];
    const t = await timeline({ rateLimit: { ...oneAMinute, by: ({ tenant }) => tenant } });
    for (const tenant of names) await publish(t.job, { id: "a1", tenant });
    await t.until(10);
    expect(t.calls).toHaveLength(names.length);
  });

  test.each([
    ["rate", { rateLimit: [1, 100].map((limit, index) => ({ limit, per: "10s", ...(index && { by }) })) }],
    ["concurrency", { concurrency: { limit: 1 }, rateLimit: { limit: 100, per: "10s", by } }],
  ])("take turns at a shared %s limit, so a quiet one waits one round", async (_name, options) => {
    const t = await timeline(options, takes("10s"));
    await publishAll(t, [...eventsOf("a", 8), ...eventsOf("b", 8), ...eventsOf("c", 8)]);
    await t.play("q1@25", 400);
    expect([t.calls.length, mostAtOnce(t.calls)]).toEqual([25, 1]);
    expect(startOf(t, "q1")).toBeLessThanOrEqual(70);
  });

  test("that are at their own limit keep nobody from a shared one", async () => {
    const rateLimit = [
      { limit: 1, per: "1s" },
      { limit: 1, per: "1h", by },
    ];
    const t = await timeline({ rateLimit });
    await publishAll(t, eventsOf("a", 5));
    await t.play("b1@10", 20);
    expect([t.calls.length, startOf(t, "b1") <= 12]).toEqual([2, true]);
  });

  test("have batches whose cost is their events' sum, cut to fit the limit", async () => {
    const batch = { ...debounce, maxSize: 10, groupBy: by };
    const t = await timeline({ batch, rateLimit: { limit: 10, per: "1m", by, cost } });
    await publishAll(t, [...eventsOf("a", 5, 4), ...eventsOf("b", 5, 2)]);
    await t.until(130);
    const sizes = (tenant) => callsOf(t, tenant).map(({ ids }) => ids.length);
    expect([sizes("a"), sizes("b"), busiestSpan(callsOf(t, "a"), 60)]).toEqual([[2, 2, 1], [5], 1]);
    await t.expectSettled();
  });
});

describe("concurrency", () => {
  test.each([
    ["for the job", {}, 3, 33],
    ["for each tenant", { by }, 4, 3],
  ])("is limited %s, and a slot is used as soon as it is free", async (_name, scope, atOnce, otherByS) => {
    const t = await timeline({ concurrency: { limit: 3, ...scope } }, takes("10s"));
    await publishAll(t, eventsOf("a", 9));
    await t.play("b1@1", 60);
    expect([t.calls.length, mostAtOnce(callsOf(t, "a")), mostAtOnce(t.calls)]).toEqual([10, 3, atOnce]);
    expect(callsOf(t, "a").at(-1).at).toBeLessThanOrEqual(24);
    expect(startOf(t, "b1")).toBeLessThanOrEqual(otherByS);
    await t.expectSettled();
  });

  test("is shared by jobs that name one bucket", async () => {
    const options = { concurrency: { limit: 1, bucket: "ingestion" } };
    const t = await timelineOf({ x: options, y: options }, takes("10s"));
    await t.play("x:a1@0 y:b1@1 x:c1@2", 100);
    expectRan(t, "x:a1@0 y:b1@10 x:c1@20");
  });

  test("holds no slot for a run that waits to be retried", async () => {
    const t = await timeline({ concurrency: { limit: 1 }, retry: { backoff: "1m" } }, fails("a1", 1));
    await t.play("a1@0 b1@1", 100);
    expectRan(t, "a1@0! b1@1 a1@60");
  });

  test("frees a dead holder's slot, but not while it may be alive", async () => {
    const options = { concurrency: { limit: 1 }, retry: { backoff: "1h" } };
    const t = await timeline(options, (_event, _run, t) => t.calls.length === 1 && t.crash());
    await t.play("a1@0 b1@1", 5000);
    expect(startOf(t, "b1")).toBeGreaterThanOrEqual(45);
    expect(startOf(t, "b1")).toBeLessThanOrEqual(85);
    await t.expectSettled();
  });

  test("and a rate limit both hold", async () => {
    const t = await timeline({ concurrency: { limit: 2 }, rateLimit: { limit: 3, per: "1m" } }, takes("10s"));
    await publishAll(t, distinct(9));
    await t.until(160);
    expect([t.calls.length, mostAtOnce(t.calls), busiestSpan(t.calls, 60)]).toEqual([9, 2, 3]);
  });
});

describe("retryAfter with all", () => {
  const tooMany =
    (options) =>
    ({ id }, run, t) =>
      id === "a1" && t.seconds() < 1 && run.retryAfter("2m", options);
  const rate = { limit: 100, per: "1m" };

  test.each([
    ["holds the job's line", { rateLimit: rate }, { all: true }, [120, 120, 120]],
    ["holds the runs that wait for a slot", { concurrency: { limit: 5 } }, { all: true }, [120, 120, 120]],
    ["holds only the tenant's line", { rateLimit: { ...rate, by } }, { all: true }, [120, 120, 10]],
    ["…also beside a shared limit", { rateLimit: [rate, { ...rate, by }] }, { all: true }, [120, 120, 10]],
    ["is off by default", { rateLimit: rate }, undefined, [120, 10, 10]],
  ])("%s, and spends no attempt", async (_name, limits, options, starts) => {
    const t = await timeline({ ...limits, retry: { attempts: 1 } }, tooMany(options));
    await t.play("a1@0 ab1@10 b1@10", 300);
    const lastStart = (id) => 10 * Math.floor(t.calls.findLast(({ ids }) => ids[0] === id).at / 10);
    expect([["a1", "ab1", "b1"].map(lastStart), t.calls.length, t.dead()]).toEqual([starts, 4, []]);
  });

  test("holds the other jobs of a bucket, and what waited already", async () => {
    const options = { rateLimit: { limit: 1, per: "10s", bucket: "api" } };
    const t = await timelineOf({ x: options, y: options }, tooMany({ all: true }));
    await t.play(`x:a1@0 ${times(3, (index) => `y:b${index}@0`).join(" ")}`, 119);
    expect(t.ran()).toBe("x:a1@0");
    await t.until(170);
    expect([t.calls.length, busiestSpan(t.calls, 10)]).toEqual([5, 1]);
  });
});

import { publishMany } from "debounce-for";
import { describe, expect, test } from "vitest";
import { busiestSpan, distinct, fails, overlaps, stream, takes, timeline, timelineOf } from "../support/timeline.js";

const once = { retry: { attempts: 1 } };
const startOf = (t, id) => t.calls.find(({ ids }) => ids.includes(id)).at;

test.each([
  { limit: 1, perS: 60, count: 8 },
  { limit: 3, perS: 3600, count: 9 },
  { limit: 8, perS: 1, count: 64 },
  { limit: 40, perS: 60, count: 100 },
])("a backlog of $count clears at $limit in $perS s, scheduled and not polled", async ({ limit, perS, count }) => {
  const t = await timeline({ rateLimit: { limit, per: `${perS}s` }, ...once });
  t.pause();
  await publishMany(t.job, distinct(count));
  await t.play("resume@5000", 5000 + (2 * perS * count) / limit);

  expect(new Set(t.handled()).size).toBe(count);
  expect(busiestSpan(t.calls, perS)).toBe(limit);
  expect(t.calls.at(-1).at - 5000).toBeLessThanOrEqual((1.1 * perS * count) / limit);
  const hopsPerEvent = 3 + (perS * count) / limit / 900 / 2;
  expect(t.usage().messagesSent).toBeLessThanOrEqual(count * hopsPerEvent);
  await t.expectSettled();
});

test("the limit holds when runs with a reservation all come late", async () => {
  const t = await timeline({ rateLimit: { limit: 3, per: "10s" }, ...once });
  await publishMany(t.job, distinct(18));
  await t.play("pause@15 resume@1000", 1200);
  expect([t.calls.length, busiestSpan(t.calls, 10)]).toEqual([18, 3]);
});

test("the span slides: it does not start over at a boundary", async () => {
  const t = await timeline({ rateLimit: { limit: 2, per: "1m" } });
  await t.play("a1@0 a2@59 a3@62 a4@62", 300);
  expect(t.calls.map(({ at }) => Math.round(at / 10))).toEqual([0, 6, 6, 12]);
  expect(busiestSpan(t.calls, 60)).toBe(2);
});

test("traffic below the limit never waits", async () => {
  const t = await timeline({ rateLimit: { limit: 48, per: "40s" } });
  await t.play(stream(70, 1), 200);
  expect(t.ran()).toBe(stream(70, 1));
});

test("a rate limit alone lets runs of one key overlap", async () => {
  const t = await timeline({ rateLimit: { limit: 5, per: "1m" } }, takes("20s"));
  await t.play("a1@0 a2@1", 100);
  expect(t.ran()).toBe("a1@0 a2@1");
});

test("a retry counts against the limit", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "1m" }, retry: { backoff: "1s" } }, fails("a1", 2));
  await t.play("a1@0", 300);
  expect([t.calls.map(({ run }) => run.attempt), busiestSpan(t.calls, 60)]).toEqual([[1, 2, 3], 1]);
});

test("perKey counts each key on its own", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "1m", perKey: true } });
  await t.play("a1@0 a2@1 b1@2", 300);
  expect(t.ran()).toBe("a1@0 b1@2 a2@61");
});

test.each([
  ["jobs that name one bucket share it", { bucket: "api" }, "x:a1@0 y:b1@61 y:a2@122"],
  ["…key by key, with perKey", { bucket: "api", perKey: true }, "x:a1@0 y:b1@1 y:a2@61"],
  ["other jobs have a limit each", {}, "x:a1@0 y:b1@1 y:a2@62"],
])("%s", async (_name, sharing, ran) => {
  const options = { rateLimit: { limit: 1, per: "1m", ...sharing } };
  const t = await timelineOf({ x: options, y: options });
  await t.play("x:a1@0 y:b1@1 y:a2@2", 300);
  expect(t.ran()).toBe(ran);
});

describe("several limits", () => {
  test("all hold at once", async () => {
    const rateLimit = [
      { limit: 3, per: "5s" },
      { limit: 10, per: "1m" },
      { limit: 2, per: "30s", perKey: true },
    ];
    const t = await timeline({ rateLimit, ...once });
    await publishMany(
      t.job,
      distinct(40).map((_, index) => ({ id: `${"abcd"[index % 4]}${index}` })),
    );
    await t.until(600);
    const ofKey = (key) => t.calls.filter(({ run }) => run.key === key);
    expect([t.calls.length, busiestSpan(t.calls, 5), busiestSpan(t.calls, 60)]).toEqual([40, 3, 10]);
    expect(Math.max(...[..."abcd"].map((key) => busiestSpan(ofKey(key), 30)))).toBeLessThanOrEqual(2);
    expect(t.calls.at(-1).at).toBeLessThanOrEqual(300);
    expect(t.usage().messagesSent).toBeLessThanOrEqual(6 * 40);
  });

  test("a key at its own limit takes nothing from the job's", async () => {
    const rateLimit = [
      { limit: 2, per: "1m" },
      { limit: 1, per: "1h", perKey: true },
    ];
    const t = await timeline({ rateLimit });
    await t.play(`${stream(6, 1)} b1@10`, 20);
    expect(t.ran()).toBe("a1@0 b1@10");
  });

  test("…nor does it fill the job's line with places that it cannot use", async () => {
    const rateLimit = [
      { limit: 2, per: "1m" },
      { limit: 1, per: "1h", perKey: true },
    ];
    const t = await timeline({ rateLimit });
    // The job's limit is spent when the flood of one key comes, and has been idle for a minute when "b" does.
    await t.play(`x1@0 y1@0 ${stream(20, 0.01)} b1@130`, 1000);
    expect(startOf(t, "b1"), t.ran()).toBe(130);
  });

  test("a run that a later limit blocks gives back what it took from an earlier one", async () => {
    const shared = { limit: 2, per: "1h", bucket: "api" };
    const t = await timelineOf({ x: { rateLimit: [shared, { limit: 1, per: "1m" }] }, y: { rateLimit: shared } });
    await t.play("x:a1@0 x:b1@1 y:b2@2", 5000);
    expect(startOf(t, "b2")).toBe(2);
    expect(startOf(t, "b1")).toBeGreaterThanOrEqual(3600);
  });
});

describe("beside a policy", () => {
  const rateLimit = { limit: 1, per: "1m" };

  test("a debounced key goes on debouncing while it waits, and keeps its place", async () => {
    const t = await timeline({ debounce: { window: "2s" }, rateLimit, ...once });
    await t.play("a1@0 b1@1 c1@2 b2@20 b3@30", 300);
    expect(t.ran()).toBe("a1@2 b3@63 c1@124");
    await t.expectSettled();
  });

  test("a batch counts as one start", async () => {
    const t = await timeline({ batch: { window: "2s", maxSize: 10 }, rateLimit, ...once });
    await publishMany(t.job, distinct(25));
    await t.until(300);
    expect([t.calls.map(({ ids }) => ids.length), busiestSpan(t.calls, 60)]).toEqual([[10, 10, 5], 1]);
    await t.expectSettled();
  });

  test("perKey counts a batch's groups", async () => {
    const batch = { window: "0s", maxSize: 10, groupBy: ({ id }) => id[0] };
    const t = await timeline({ batch, rateLimit: { ...rateLimit, perKey: true } });
    await t.play("ax1@0 ay1@1 bx1@2 az1@3", 300);
    expect(t.ran()).toBe("ax1@0 bx1@2 ay1+az1@61");
  });

  test("withoutOverlapping keeps both promises", async () => {
    const options = { withoutOverlapping: true, rateLimit: { limit: 2, per: "1m" }, ...once };
    const t = await timeline(options, takes("10s"));
    await t.play(stream(7, 0), 400);
    expect([t.calls.length, overlaps(t.calls), busiestSpan(t.calls, 60)]).toEqual([7, [], 2]);
    await t.expectSettled();
  });
});

import { flush, inspect, pause, resume } from "debounce-for/admin";
import { expect, test } from "vitest";
import { busiestSpan, distinct, takes, timeline, timelineOf } from "../support/timeline.js";
import { expectRan, keepAll, publishAll, sumOf } from "../timelines/steps.js";
import { POLICIES, rig } from "./rig.js";

const debounce = { window: "5s" };

test.each([
  ["debounce", { debounce }, ["a2", "b1"]],
  ["unique", { unique: { until: "finished" } }, ["a1", "b1"]],
  ["batch", { batch: { ...debounce, maxSize: 2 } }, ["a2", "b1"]],
  ["a batch that keeps all", keepAll(), ["a1", "a2", "b1"]],
  ["withoutOverlapping", { withoutOverlapping: true }, ["a1", "a2", "b1"]],
  ["no policy", {}, ["a1", "a2", "b1"]],
])("%s: events gather during a pause of a day, and run after it", async (_name, options, handled) => {
  const t = await timeline(options);
  await pause(t.job);
  await t.play("a1@0 a2@100 b1@200", 86_400);
  expect([t.ran(), t.logs()]).toEqual(["", []]);
  expect((await inspect(t.job, options.batch?.keep ? undefined : "b")).waiting[0].reason).toBe("paused");

  await resume(t.job);
  await t.travel("30s");
  expect(t.handled().toSorted()).toEqual(handled);
  expect(["FailingRuns", "OverdueRows", "StuckMessages", "Retried"].map((name) => sumOf(t, name))).toEqual([
    0, 0, 0, 0,
  ]);
  await t.expectSettled();
});

test("a pause lets a run end, holds what waited and what is flushed, and leaves other jobs alone", async () => {
  const t = await timelineOf({ x: { debounce }, y: { debounce } }, takes("20s"));
  await t.play("x:a1@0 x:b1@4", 6);
  await pause(t.job);
  await flush(t.job, "b");
  await t.play("y:c1@10", 100);
  expect(t.counters().succeeded).toBe(1);
  await resume(t.job);
  await t.until(200);
  expectRan(t, "x:a1@5 y:c1@15 x:b1@100");
});

test("a wait queue at a limit stops, keeps no other job of its bucket waiting, and resumes within the limit", async () => {
  const options = { rateLimit: { limit: 2, per: "10s", bucket: "api" } };
  const t = await timelineOf({ x: options, y: options });
  await publishAll(t, distinct(8));
  await t.until(5);
  await pause(t.job);
  await t.play("y:z1@6", 100);
  expect(t.calls.map(({ job }) => job)).toEqual(["x", "x", "y"]);
  await resume(t.job);
  await t.until(140);
  expect([t.calls.length, busiestSpan(t.calls, 10)]).toEqual([9, 2]);
});

test("status shows a pause and nothing overdue, and either command can be repeated", async () => {
  const app = await rig(POLICIES.debounce);
  await app.resume();
  await app.publish({ id: "a", n: 1 });
  await app.pause();
  await app.pause();
  await app.travel("20m");
  expect(await app.status()).toMatchObject([{ paused: true, waiting: 1, overdue: 0 }]);
  await app.resume();
  await app.resume();
  await app.settle();
  expect([app.runs, await app.status()]).toMatchObject([[1], [{ paused: false, waiting: 0 }]]);
});

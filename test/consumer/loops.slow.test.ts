import { publish } from "debounce-for";
import { expect, test } from "vitest";
import { timeline } from "../support/timeline.js";
import { sumOf } from "../timelines/steps.js";

/** Publishes its own job again, until it has run `hops` times. */
const again = (hops, timing) => (event, _run, t) => t.calls.length < hops && publish(t.job, event, timing);

test("a handler that always publishes its own job with no wait is slowed down, and counted", async () => {
  const t = await timeline({ debounce: { window: "0s" } }, again(1500));
  await t.play("a1@0", 60);
  const hops = t.calls.length;
  expect(t.calls[50].at).toBe(0);
  expect(hops).toBeLessThan(1500);
  expect(sumOf(t, "LoopingRuns")).toBeGreaterThan(0);

  await t.travel("20m");
  expect([t.calls.length > hops, t.dead()]).toEqual([true, []]);
});

test("a job that reschedules itself with a delay is left alone", async () => {
  const t = await timeline({ debounce: { window: "0s" } }, again(1100, { delay: "1m" }));
  await t.play("a1@0", 1100 * 60);
  expect([t.calls.length, t.calls.at(-1).at, sumOf(t, "LoopingRuns")]).toEqual([1100, 1099 * 60, 0]);
});

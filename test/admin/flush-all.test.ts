import { flushAll } from "debounce-for/admin";
import { describe, expect, test } from "vitest";
import { isWrite } from "../support/faults.js";
import { START_MS, timeline } from "../support/timeline.js";
import { expectRan, keepAll, play } from "../timelines/steps.js";

const window = "20s";
const debounce = { debounce: { window } };
const POLICIES = {
  debounce,
  unique: { unique: { until: "finished" } },
  batch: { batch: { window, maxSize: 5 } },
  "keep all": keepAll({ window }),
  withoutOverlapping: { withoutOverlapping: true },
  "no policy": {},
};
const retry = { backoff: "2h" };
const failsOnce = (_input, _run, t) => t.calls.length === 1 && Promise.reject(new Error("Down"));
const waitsOnce = (duration) => (_input, run, t) => t.calls.length === 1 && run.retryAfter(duration);

describe.each(Object.entries(POLICIES))("%s", (_name, options) => {
  test.each([
    ["a backoff", failsOnce],
    ["a retryAfter", waitsOnce("2h")],
  ])("it ends %s", async (_what, handler) => {
    const t = await timeline({ ...options, retry }, handler);
    await t.play("a1@0", 100);
    expect(await flushAll(t.job)).toEqual({ flushed: 1, running: false });
    await t.until(10_000);
    expect(t.calls.slice(1).map(({ at, run }) => [at, (run.dueAt - START_MS) / 1000])).toEqual([[100, 100]]);
    await t.expectSettled();
  });

  test("it leaves a delay alone", async () => {
    const t = await timeline(options);
    await play(t, "a1@0,delay=48h", 100);
    expect(await flushAll(t.job)).toEqual({ flushed: 0, running: false });
    await t.until(1000);
    expect(t.ran()).toBe("");
  });
});

// biome-ignore format: a table
test.each([
  ["a delay that follows a retryAfter which has ended", debounce, waitsOnce("30s"), "a1@0 a2@22,delay=48h", 7200, "a1@20 a2@172822", 0],
  ["a delay that follows a retryAfter which has not", debounce, waitsOnce("5h"), "a1@0 a2@22,delay=48h", 7200, "a1@20 a2@172822", 0],
  ["a newer event's window", debounce, waitsOnce("5h"), "a1@0 a2@95", 100, "a1@20 a2@115", 0],
  ["the delay of another event of the key", { withoutOverlapping: true }, failsOnce, "a1@0 a2@1,at=500", 100, "a1@0! a1@100 a2@500", 1],
])("it keeps %s", async (_name, options, handler, script, flushS, ran, flushed) => {
  const t = await timeline({ ...options, retry }, handler);
  await play(t, script, flushS);
  expect(await flushAll(t.job)).toMatchObject({ flushed });
  await t.until(200_000);
  expectRan(t, ran);
});

test("it keeps the delay of an event that replaces the failed one after the scan", async () => {
  const t = await timeline({ ...debounce, retry }, failsOnce);
  await t.play("a1@0", 100);
  t.faults.on(isWrite, (send) => play(t, "a2@100,at=500").then(() => send()));
  expect(await flushAll(t.job)).toMatchObject({ flushed: 0 });
  await t.until(1000);
  expectRan(t, "a1@20! a2@500");
});

import { defineJob, publish } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { replay } from "debounce-for/replay";
import { startTestApp } from "debounce-for/testing";
import { expect, test, vi } from "vitest";
import { currentRuntime } from "../../lib/aws/runtime.js";
import { METRICS_LINE_BYTES, ROW_BYTES } from "../../lib/replay/usage.js";
import { parseDuration } from "../../lib/support/duration.js";
import { randomFrom, START_MS } from "./traffic.js";

/** Three keys: one with gaps on both sides of the window, one that is never quiet, and one with lone events. */
function traffic(seed, windowMs, stepMs = 1) {
  const random = randomFrom(seed);
  const stream = (key, length, gapMs) => {
    let time = START_MS;
    return Array.from({ length }, () => {
      time += stepMs * Math.floor(gapMs() / stepMs);
      return { key, time };
    });
  };
  return [
    ...stream("bursts", 25, () => 2 * Math.max(windowMs, 1000) * random() ** 2),
    ...stream("steady", 20, () => windowMs * (0.5 + 0.49 * random())),
    ...stream("lone", 3, () => (3 + random()) * Math.max(windowMs, 1000)),
  ].sort((a, b) => a.time - b.time);
}

/** Publishes the events at their times, and measures what the real producer and consumer do. */
async function inTestApp(events, debounce, { isOneProcess = false, watch = (_runtime) => {} } = {}) {
  const job = defineJob({ name: "reindex-product", key: (event) => event.key, debounce });
  const runs = [];
  const handler = handle(job, async ({ key, index }) => void runs.push({ key, index, atMs: app.now() }));
  const app = await startTestApp([handler], { now: START_MS });
  try {
    watch(currentRuntime());
    for (const [index, { key, time }] of events.entries()) {
      await app.travel(`${time - app.now()}ms`);
      if (!isOneProcess) currentRuntime().memory.timers.clear();
      await publish(job, { key, index });
    }
    await app.travel("2h");
    const delaysMs = events
      .map(({ key, time }, index) => runs.find((run) => run.key === key && run.index >= index).atMs - time)
      .sort((a, b) => a - b);
    const rank = (share) => delaysMs[Math.ceil(share * delaysMs.length) - 1];
    return { runs, delayMs: { median: rank(0.5), p99: rank(0.99), worst: rank(1) }, requests: app.usage() };
  } finally {
    await app.stop();
  }
}

test.each([
  ["rounding to whole seconds", 1, { window: "300ms" }],
  ["no window", 2, { window: "0s" }],
  ["maxWait", 3, { window: "5s", maxWait: "12s" }],
  ["maxWait equal to the window", 4, { window: "10s", maxWait: "10s" }],
  ["the default maxWait", 5, { window: "30s" }],
  ["marks that expire", 6, { window: "45s", maxWait: "never" }],
  ["hops of 900 s", 7, { window: "35m", maxWait: "90m" }],
])("replay and the test app agree on runs, delays and requests: %s", async (_, seed, debounce) => {
  const events = traffic(seed, parseDuration(debounce.window, "window"));
  const real = await inTestApp(events, debounce);
  const { settings, busiestKeys } = await replay(events, debounce);
  const [{ runs, delayMs, requests }] = settings;

  expect({ runs, delayMs }).toEqual({ runs: real.runs.length, delayMs: real.delayMs });
  for (const { key, runs, timeline } of busiestKeys) {
    const realTimesMs = real.runs.filter((run) => run.key === key).map((run) => run.atMs);
    expect(runs).toEqual([realTimesMs.length]);
    expect(realTimesMs).toEqual(expect.arrayContaining(timeline.waits[0].map((wait) => wait.runAtMs)));
  }
  expect(requests).toEqual({ ...real.requests, tableReads: requests.messagesSent });
  // Timers of one key that arrive in one batch share a read.
  expect(real.requests.tableReads).toBeLessThanOrEqual(requests.tableReads);
  expect(real.requests.tableReads).toBeGreaterThan(0.75 * requests.tableReads);
});

test("one long-lived publisher gets the same runs for fewer requests than replay counts", async () => {
  const debounce = { window: "10s", maxWait: "1m" };
  const events = traffic(8, 10_000, 1000);
  const real = await inTestApp(events, debounce, { isOneProcess: true });
  const [{ runs, delayMs, requests }] = (await replay(events, debounce)).settings;

  expect({ runs, delayMs }).toEqual({ runs: real.runs.length, delayMs: real.delayMs });
  expect(real.requests.messagesSent).toBeLessThan(requests.messagesSent);
  expect(real.requests.tableWrites).toBeLessThan(requests.tableWrites);
});

test("the sizes that the cost assumes are those of real rows and log lines", async () => {
  const lines = { publish: [], run: [] };
  const rows = [];
  function watch(runtime) {
    vi.spyOn(runtime, "log").mockImplementation((entry) => {
      lines["Published" in entry ? "publish" : "run"].push(JSON.stringify(entry).length);
    });
    runtime.dynamo.middlewareStack.add((next) => async (args) => {
      const result = await next(args);
      const { event: _, ...row } = result.output.Attributes ?? {};
      // DynamoDB counts names and strings by the byte, and a number as a byte for two digits and one more.
      const sizes = Object.entries(row).map(([name, { S, N = "" }]) => name.length + (S?.length ?? N.length / 2 + 1));
      rows.push(sizes.reduce((a, b) => a + b, 0));
      return result;
    });
  }
  const events = [0, 1000, 2000].map((ms) => ({ key: "product-1234", time: START_MS + ms }));
  await inTestApp(events, { window: "5s" }, { watch });

  expect([lines.publish.length, lines.run.length]).toEqual([3, 1]);
  expect(Math.abs(METRICS_LINE_BYTES.publish / lines.publish[0] - 1)).toBeLessThan(0.15);
  expect(Math.abs(METRICS_LINE_BYTES.run / lines.run[0] - 1)).toBeLessThan(0.15);
  expect(Math.abs(ROW_BYTES / Math.max(...rows) - 1)).toBeLessThan(0.15);
});

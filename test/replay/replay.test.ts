import { replay } from "debounce-for/replay";
import { expect, test } from "vitest";
import { dollars, percent, span } from "../../lib/replay/format.js";
import { edits, START_MS } from "./traffic.js";

const at = (seconds, key = "a") => seconds.map((second) => ({ time: START_MS + 1000 * second, key }));
const first = async (events, options) => (await replay(events, options)).settings[0];

test("a burst runs once, a window after its last event, and keys do not mix", async () => {
  expect(await first([...at([10, 0, 4]), ...at([5], "b")], { window: "30s" })).toMatchObject({
    window: "30s",
    maxWait: "5m",
    runs: 2,
    saved: 0.5,
    delayMs: { median: 30_000, p99: 40_000, worst: 40_000 },
  });
});

test("the 99th percentile leaves out the worst hundredth", async () => {
  const lone = Array.from({ length: 98 }, (_, key) => ({ time: START_MS, key }));
  const { delayMs } = await first([...lone, ...at([0, 9])], { window: "10s" });
  expect(delayMs).toEqual({ median: 10_000, p99: 10_000, worst: 19_000 });
});

test("SQS rounds a delay up to a second, and needs a hop for every 900", async () => {
  expect((await first(at([0]), { window: "300ms" })).delayMs.worst).toBe(1000);
  expect((await first(at([0]), { window: "1h" })).requests).toEqual({ messagesSent: 4, tableReads: 5, tableWrites: 3 });
});

test("an event at the very end of the window starts a new burst", async () => {
  expect((await first(at([0, 5]), { window: "5s" })).runs).toBe(2);
  expect((await first(at([0, 4.999]), { window: "5s" })).runs).toBe(1);
});

test("a lone event is billed three writes, two reads, a message and an invocation", async () => {
  const { usage, dollars } = await first(at([0]), { window: "5s" });
  expect(usage).toMatchObject({ writeUnits: 3, readUnits: 2, sqsRequests: 3, invocations: 1 });
  expect(dollars.dynamodb * 1e6).toBeCloseTo(3 * 0.625 + 2 * 0.125);
  expect(dollars.total * 1e6).toBeCloseTo(4.17, 1);
  expect((await first(at([0]), { payloadBytes: 4096 })).usage).toMatchObject({ writeUnits: 15, readUnits: 4 });
});

test("each window is tried with each maxWait, and the default windows fit the maxWait", async () => {
  const names = async (options) => (await replay(at([0]), options)).settings.map((s) => `${s.window}/${s.maxWait}`);
  expect(await names({ window: ["1m", "5s"], maxWait: ["2m", "never"] })).toEqual([
    "5s/2m",
    "1m/2m",
    "5s/never",
    "1m/never",
  ]);
  expect(await names({})).toEqual(["1s/5m", "5s/5m", "30s/5m", "2m/20m"]);
  expect(await names({ maxWait: "10s" })).toEqual(["1s/10s", "5s/10s"]);
});

test.each([
  [{ window: "30" }, /^window is "30", which is not a duration/],
  [{ window: "2m", maxWait: "1m" }, /^maxWait is "1m", which is below the window/],
  [{ window: "2d" }, /up to "24h"/],
  [{ window: [] }, /0 settings/],
  [{ window: Array.from({ length: 31 }, (_, n) => `${n}s`) }, /31 settings/],
  [{ windows: ["5s"] }, /"windows" is not an option/],
  [{ payloadBytes: -1 }, /payloadBytes is -1/],
])("bad options are refused before the log is opened: %j", async (options, message) => {
  await expect(replay("no-such-file.csv", options)).rejects.toThrow(message);
});

test("events may come from a generator, with dates, and a bad one is named", async () => {
  async function* events(key) {
    yield { time: new Date(START_MS), key: 7 };
    yield { time: "2026-03-14T09:00:01Z", key };
  }
  expect(await replay(events("7"))).toMatchObject({ events: 2, keys: 1, fromMs: START_MS, toMs: START_MS + 1000 });
  await expect(replay(events(undefined))).rejects.toThrow("Event 2: it has no key");
  await expect(replay(undefined)).rejects.toThrow("replay got undefined as a log");
});

test("the order of the rows makes no difference", async () => {
  const events = [...edits(2000, 300)];
  expect(await replay(events.toReversed())).toEqual(await replay(events));
});

test("the busiest five keys come with their busiest stretch", async () => {
  const others = [..."bcdefg"].flatMap((key) => at(key === "g" ? [0, 1] : [0], key));
  const { busiestKeys } = await replay([...others, ...at([0, 1000, 1001, 1002])], { window: "5s" });
  expect(busiestKeys.map(({ key }) => key)).toEqual([..."agbcd"]);
  const [{ runs, timeline }] = busiestKeys;
  expect(runs).toEqual([2]);
  expect(timeline.events.filter(Boolean)).toEqual([1, 1, 1]);
  expect(timeline.waits).toEqual([[{ sinceMs: START_MS + 1_000_000, runAtMs: START_MS + 1_007_000 }]]);
});

test("rounded times and keys that never repeat get a warning", async () => {
  const warnings = async (events, window) => (await replay(events, { window })).warnings.join();
  const minutes = at(Array.from({ length: 30 }, (_, n) => 60 * n));
  expect(await warnings(minutes, "30s")).toMatch("whole minute");
  expect(await warnings(minutes, "10m")).toBe("");
  expect(
    await warnings(
      minutes.map(({ time }, key) => ({ time, key })),
      "10m",
    ),
  ).toMatch("No key comes twice");
});

test("figures round without overstating", () => {
  const spans = [999, 4249, 59_960, 125_000, 3_599_600, 12_000_000, 90_000_000].map(span);
  expect(spans).toEqual(["999ms", "4.2s", "1m", "2m 5s", "1h", "3h 20m", "1d 1h"]);
  expect([0.99999, 0.29, 0].map(percent)).toEqual(["99.9%", "29.0%", "0.0%"]);
  expect([0.0000404, 1234.5].map(dollars)).toEqual(["$0.0000404", "$1,234.50"]);
});

import { setTimeout as realSleep } from "node:timers/promises";
import { defineJob, defineSource, publish } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { startTestApp } from "debounce-for/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { records, s3Record, urlRequest } from "../sources/events.js";
import { errorOf, refusal } from "../support/errors.js";

const job = defineJob({ name: "index", key: ({ id }) => id, debounce: { window: "5s" }, retry: { attempts: 1 } });

async function start(handler = () => {}, options = {}) {
  const app = await startTestApp([handle(job, handler)], { now: 0, ...options });
  onTestFinished(app.stop);
  return app;
}

test("time moves only in travel, and journeys add up", async () => {
  const starts = [];
  const app = await start(() => starts.push(app.now()));
  await publish(job, { id: "a" });
  await app.travel("4999ms");
  expect([app.now(), starts]).toEqual([4999, []]);
  await Promise.all([app.travel("1ms"), app.travel("1h")]);
  expect([app.now(), starts]).toEqual([3_605_000, [5000]]);
});

test("travel returns while a handler sleeps, and a pause does not stop that run", async () => {
  const app = await start(() => app.sleep("20s"));
  await publish(job, { id: "a" });
  await app.travel("10s");
  expect(app.counters(job).succeeded).toBe(0);
  app.pause();
  await app.travel("15s");
  expect(app.counters(job).succeeded).toBe(1);
});

test("the clock stands still for a handler's real I/O, also between sleeps", async () => {
  const seen = [];
  const handler = async () => {
    for (const _ of [1, 2]) {
      await realSleep(20);
      seen.push(app.now());
      await app.sleep("1s");
    }
  };
  const app = await start(handler, { patience: "1m" });
  await publish(job, { id: "a" });
  await app.travel("1m");
  expect(seen).toEqual([5000, 6000]);
});

test("a handler that never ends is left behind, and times out", async () => {
  const app = await start(() => new Promise(() => {}), { patience: "20ms" });
  await publish(job, { id: "a" });
  await app.travel("1m");
  expect(app.deadLetters(job)).toMatchObject([{ error: { message: expect.stringMatching(/past its timeout/) } }]);
});

test("a failed run is in the logs, and no metric is", async () => {
  const app = await start(() => Promise.reject(new Error("down")));
  await publish(job, { id: "a" });
  await app.travel("5s");
  expect(app.logs()).toMatchObject([{ level: "ERROR", message: "A run failed", error: { message: "down" } }]);
});

test("usage is a snapshot, and counts a write whose condition failed", async () => {
  const once = defineJob({ name: "once", unique: { until: "finished" } });
  const app = await startTestApp([handle(once, () => {})]);
  onTestFinished(app.stop);
  await publish(once, {}, { delay: "5s" });
  const before = app.usage();
  await publish(once, {});
  expect([before.tableWrites, app.usage().tableWrites]).toEqual([1, 2]);
});

test("stop frees publish, even with a run under way, and the next app starts empty", async () => {
  const first = await start(() => first.sleep("20s"));
  await publish(job, { id: "a" });
  await first.travel("6s");
  expect(await errorOf(start)).toEqual(refusal("INVALID_ARGUMENT", /Another test app.*Stop it first/));
  await first.stop();
  expect((await errorOf(() => publish(job, { id: "a" }))).code).toBe("NOT_WIRED");
  expect(await errorOf(() => first.travel("1s"))).toEqual(refusal("INVALID_ARGUMENT", /has stopped/));

  const second = await start();
  await second.travel("1h");
  expect(second.counters(job)).toMatchObject({ published: 0, succeeded: 0 });
});

test("it works beside a test's fake Date", async () => {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2020, 0, 1) });
  onTestFinished(() => void vi.useRealTimers());
  const app = await start(undefined, { now: undefined });
  await publish(job, { id: "a" });
  await app.travel("5s");
  expect([app.now(), app.counters(job).succeeded]).toEqual([Date.UTC(2020, 0, 1) + 5000, 1]);
});

const uploads = defineSource({ name: "uploads", from: "s3", on: ({ key }) => publish(job, { id: key }) });
const hook = defineSource({
  name: "hook",
  from: "webhook",
  verify: ({ headers, secret }) => headers["x-token"] === secret,
  on: ({ body }) => publish(job, body),
});

test("deliver gives a Lambda event to a source, and returns its reply", async () => {
  const ids = [];
  const app = await start(({ id }) => ids.push(id));
  await app.deliver(uploads, records(s3Record("a")));
  const request = urlRequest('{"id":"b"}', { "x-token": "right" });
  expect(await app.deliver(hook, request, { secret: "wrong" })).toMatchObject({ statusCode: 401 });
  expect(await app.deliver(hook, request, { secret: "right" })).toMatchObject({ statusCode: 200 });
  await app.travel("5s");
  expect(ids.sort()).toEqual(["a", "b"]);
});

const other = defineJob({ name: "other", debounce: { window: "5s" } });

// biome-ignore format: a table
test.each([
  ["travel by a bare number", (app) => app.travel(5000), "INVALID_DURATION", /travel is 5000.*with a unit/],
  ["the counters of another job", (app) => app.counters(other), "UNKNOWN_JOB", /no job "other".*one of: index/],
  ["an option of pause", (app) => app.pause({ tenant: "a" }), "INVALID_ARGUMENT", /"tenant" is not an option/],
  ["a job as a source", (app) => app.deliver(job, {}), "INVALID_ARGUMENT", /what defineSource returned/],
  ["a webhook with no secret", (app) => app.deliver(hook, {}), "INVALID_ARGUMENT", /\{ secret \}/],
  ["a publish of another job", () => publish(other, {}), "NOT_WIRED", /pass the job's handler to startTestApp/],
])("it refuses %s", async (_name, call, code, message) => {
  const app = await start();
  expect(await errorOf(() => call(app))).toEqual(refusal(code, message));
});

const handler = handle(job, () => {});

// biome-ignore format: a table
test.each([
  ["jobs in place of handlers", [[job]], "INVALID_ARGUMENT", /needs a list of what handle\(job, fn\) returns/],
  ["a handler with no list", [handler], "INVALID_ARGUMENT", /needs a list/],
  ["one job twice", [[handler, handler]], "DUPLICATE_JOB", /Two jobs are named "index"/],
  ["a Date as its time", [[handler], { now: new Date(0) }], "INVALID_ARGUMENT", /now.*milliseconds/],
])("it does not start with %s", async (_name, args, code, message) => {
  expect(await errorOf(async () => (await startTestApp(...args)).stop())).toEqual(refusal(code, message));
});

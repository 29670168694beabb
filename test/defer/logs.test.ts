import { defineJob, publish, publishMany } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { concurrency, defer, withDefer } from "debounce-for/defer";
import { startTestApp } from "debounce-for/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";

const schema = z.object({ card: z.string().refine(() => false, { error: ({ input }) => `${input} is no card` }) });
const charge = defineJob({ name: "charge", schema, debounce: { window: "1s" } });
const order = defineJob({ name: "order", debounce: { window: "1s" } });
const refused = () => publish(charge, { card: "hunter2" });
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;

async function start(onOrder = () => {}) {
  const app = await startTestApp([handle(charge, () => {}), handle(order, onOrder)], { now: 0 });
  const lines = [];
  const spy = vi.spyOn(console, "error").mockImplementation((line) => lines.push(JSON.parse(line)));
  onTestFinished(() => {
    spy.mockRestore();
    return app.stop();
  });
  return { app, lines };
}

test.each([
  ["a deferred publish", () => defer(refused)],
  [
    "a callback that wraps the error",
    () => defer(() => refused().catch((cause) => Promise.reject(new Error(cause.message, { cause })))),
  ],
  ["deferred tasks", () => concurrency.defer([refused, refused])],
])("of a value that a schema refused, only the code is logged: %s", async (_, handler) => {
  const { lines } = await start();
  await expect(refused()).rejects.toThrow("hunter2");
  await withDefer(handler)();
  expect(lines).not.toEqual([]);
  expect(JSON.stringify(lines)).not.toContain("hunter2");
  for (const { level, timestamp, error } of lines) {
    expect([level, timestamp, error]).toEqual(["ERROR", expect.stringMatching(RFC_3339), { code: "INVALID_PAYLOAD" }]);
  }
});

test("the error of a deferred publishMany has the code of a refusal, and not the value", async () => {
  const { lines } = await start();
  await withDefer(() => defer(() => publishMany(charge, [{ card: "hunter2" }])))();
  expect(lines).toMatchObject([{ error: { message: expect.stringMatching(/index 0: INVALID_PAYLOAD$/) } }]);
  expect(JSON.stringify(lines)).not.toContain("hunter2");
});

test("a job's deferred callback is logged likewise, at the time of its failure", async () => {
  const { app } = await start(() => defer(refused));
  await publish(order, {});
  await app.travel("2s");
  expect(app.logs()).toEqual([
    {
      timestamp: "1970-01-01T00:00:01.000Z",
      level: "ERROR",
      message: "A deferred callback failed",
      callback: "refused",
      error: { code: "INVALID_PAYLOAD" },
    },
  ]);
});

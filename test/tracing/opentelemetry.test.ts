import { context, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { AlwaysOffSampler } from "@opentelemetry/sdk-trace-node";
import { publish, publishAfterCommit, publishMany } from "debounce-for";
import { build } from "esbuild";
import { expect, onTestFinished, test, vi } from "vitest";
import { timeline } from "../support/timeline.js";
import { startSdk } from "./sdk.js";

const debounce = { window: "5s" };

test("runs that share an invocation each link to their own publish, and are the parents of their handlers' spans", async () => {
  const sdk = startSdk();
  const t = await timeline({ debounce }, async ({ id }, _run, t) => {
    await t.sleep("1s");
    await sdk.inSpan(`work ${id}`, async () => {});
  });
  for (const id of ["a1", "a2", "b1"]) await sdk.inSpan(`request ${id}`, () => t.publish(id));
  await t.until(10);

  expect(sdk.links()).toEqual({ a: ["request a2"], b: ["request b1"] });
  const run = sdk.runs().find(({ attributes }) => attributes["debounce_for.key"] === "a");
  expect(run).toMatchObject({
    name: "process job",
    kind: SpanKind.CONSUMER,
    attributes: { "debounce_for.events": 2, "debounce_for.outcome": "succeeded" },
  });
  expect(sdk.spans().find(({ name }) => name === "work a2").parentSpanContext).toEqual(run.spanContext());
});

test("publishMany and publishAfterCommit keep the span of the call, and not that of the write", async () => {
  const sdk = startSdk();
  const t = await timeline({ debounce });
  await sdk.inSpan("import", () => publishMany(t.job, [{ id: "a1" }, { id: "b1" }]));
  await sdk.inSpan("commit", () => publishAfterCommit(() => sdk.inSpan("edit", () => publish(t.job, { id: "c1" }))));
  await t.until(10);
  expect(sdk.links()).toEqual({ a: ["import"], b: ["import"], c: ["edit"] });
});

test("a batch links to its 128 newest publishes", async () => {
  const sdk = startSdk();
  const t = await timeline({ key: undefined, batch: { ...debounce, keep: "all", maxSize: 200 } });
  await publishAfterCommit(async () => {
    for (let n = 0; n < 130; n++) await sdk.inSpan(`${n}`, () => publish(t.job, { id: n }));
  });
  await t.until(10);
  expect(sdk.links()).toEqual({ "": Array.from({ length: 128 }, (_, n) => `${129 - n}`) });
});

test("a throw and a timeout are errors, a retryAfter is none, and no span holds an error's text", async () => {
  const sdk = startSdk();
  const handlers = {
    a1: () => Promise.reject(new Error("hunter2")),
    b1: (run, t) => t.sleep("1m", run.signal),
    c1: (run) => run.retryAfter("1h"),
  };
  const t = await timeline({ debounce, timeout: "1s", retry: { attempts: 1 } }, ({ id }, run, t) =>
    handlers[id](run, t),
  );
  await t.play("a1@0 b1@10 c1@20", 30);
  expect(
    sdk.runs().map(({ status, events, attributes }) => [status, events, attributes["debounce_for.outcome"]]),
  ).toEqual([
    [{ code: SpanStatusCode.ERROR }, [], "failed"],
    [{ code: SpanStatusCode.ERROR }, [], "failed"],
    [{ code: SpanStatusCode.UNSET }, [], "retry-after"],
  ]);
});

test("a publish with no span, or with one that is not sampled, stores nothing", async () => {
  const sdk = startSdk({ sampler: new AlwaysOffSampler() });
  const t = await timeline({ debounce });
  await t.publish("a1");
  await sdk.inSpan("request", () => t.publish("b1"));
  expect((await t.rows()).map((row) => "trace" in row)).toEqual([false, false]);
});

test.each(["onStart", "onEnd", "active", "with"])(
  "a tracer whose %s throws fails no publish and no run",
  async (step) => {
    const broken = vi.fn(() => {
      throw new Error("Broken");
    });
    const processor = { onStart() {}, onEnd() {} };
    startSdk({ processors: [processor] });
    const spy = vi.spyOn(step in processor ? processor : context, step).mockImplementation(broken);
    onTestFinished(() => spy.mockRestore());
    const t = await timeline({ debounce });
    await t.play("a1@0", 60);
    expect(broken).toHaveBeenCalled();
    expect(t.ran()).toBe("a1@5");
    await t.expectSettled();
  },
);

test("only its own entry imports OpenTelemetry, and a publisher holds no code for runs", async () => {
  const inputsOf = async (...entries) => {
    const entryPoints = entries.map((entry) => `lib/${entry}index.ts`);
    const options = {
      bundle: true,
      platform: "node",
      packages: "external",
      outdir: "out",
      write: false,
      metafile: true,
    };
    return JSON.stringify((await build({ entryPoints, ...options })).metafile.inputs);
  };
  expect(await inputsOf("opentelemetry/")).toContain("@opentelemetry/api");
  expect(await inputsOf("", "consumer/", "producer/", "outbox/", "admin/", "testing/")).not.toContain("opentelemetry");
  expect(await inputsOf("")).not.toMatch(/x-ray|run-span/);
});

import { flush, inspect } from "debounce-for/admin";
import { describe, expect, test } from "vitest";
import { errorOf, refusal } from "../support/errors.js";
import { fails, START_MS, takes, timeline } from "../support/timeline.js";
import { by, expectRan, keepAll, play } from "../timelines/steps.js";
import { POLICIES, rig } from "./rig.js";

const debounce = { window: "5s" };
const firstOf = async (t, key, options) => (await inspect(t.job, key, options)).waiting[0];

describe("inspect", () => {
  test.each([
    ["delay", { debounce }, "a1@0,delay=48h", 172_800],
    ["delay", {}, "a1@0,at=500", 500],
    ["window", { debounce }, "a1@0,window=1m", 60],
    ["window", { debounce: { window: "1m", leading: true } }, "a1@0 a2@5", 65],
  ])("gives the reason %s under %j after %s", async (reason, options, script, untilS) => {
    const t = await timeline(options);
    await play(t, script, 10);
    expect(await firstOf(t, "a")).toMatchObject({ reason, untilMs: START_MS + 1000 * untilS });
  });

  test("says that a key waits for a slot", async () => {
    const t = await timeline({ concurrency: { limit: 1 } }, takes("20s"));
    await play(t, "a1@0 b1@1", 10);
    expect(await firstOf(t, "b")).toMatchObject({ reason: "concurrency", limit: expect.anything() });
  });

  test("says which of two rate limits holds a key", async () => {
    const rateLimit = [
      { limit: 2, per: "1m" },
      { limit: 1, per: "1h", by },
    ];
    const t = await timeline({ rateLimit });
    await play(t, "a1@0 ab1@1 b1@5 c1@8", 15);
    const [own, shared] = [await firstOf(t, "ab"), await firstOf(t, "c")];
    expect([own, shared]).toMatchObject(Array(2).fill({ reason: "rateLimit", limit: expect.anything() }));
    expect(own.limit).not.toEqual(shared.limit);
  });

  test("asks for the group of a batch's key", async () => {
    const t = await timeline({ batch: { ...debounce, maxSize: 5, groupBy: by } });
    await play(t, "ab1@0");
    expect(await errorOf(() => inspect(t.job, "ab"))).toEqual(refusal("INVALID_ARGUMENT", /group/));
    expect(await firstOf(t, "ab", { group: "a" })).toMatchObject({ reason: "window" });
  });

  test.each([{ debounce }, { batch: { ...debounce, maxSize: 5 } }, { withoutOverlapping: true }])(
    "shows the last error of a key that is retried, under %j",
    async (options) => {
      const retry = { backoff: "1m" };
      const t = await timeline({ ...options, retry }, (input, run) => fails("a1")([input].flat()[0], run));
      await play(t, "a1@0", 100);
      const lastError = { message: "a1 failed on attempt 2" };
      expect(await firstOf(t, "a")).toMatchObject({ reason: "retry", attempts: 2, lastError });
    },
  );

  test("says that an urgent event of a conversation waits for the retry of the one before it", async () => {
    const t = await timeline({ ...keepAll(), retry: { backoff: "10m" } }, () => Promise.reject("Down"));
    await play(t, "a1@0 a2@10,window=0s");
    const [failed, urgent] = (await inspect(t.job)).waiting;
    expect(urgent).toMatchObject({ reason: "retry", untilMs: failed.untilMs });
  });

  test("lists a conversation in order", async () => {
    const t = await timeline(keepAll({ groupBy: by }));
    await play(t, "a3@0 a1@0 b1@0 a2@0");
    const { waiting } = await inspect(t.job, undefined, { group: "a", payloads: true });
    expect(waiting.map(({ payload }) => payload.id)).toEqual(["a3", "a1", "a2"]);
  });
});

describe("flush", () => {
  test.each([
    ["ends a delay", { debounce }, "a1@0,delay=48h", "a", "a1@10"],
    ["…with no policy", {}, "a1@0,delay=48h", "a", "a1@10"],
    ["…without overlapping", { withoutOverlapping: true }, "a1@0,delay=48h", "a", "a1@10"],
    [
      "ends the window after a leading run",
      { debounce: { window: "1m", leading: true } },
      "a1@0 a2@5",
      "a",
      "a1@0 a2@10",
    ],
    ["runs a conversation", keepAll({ window: "1m" }), "a1@0 a2@1", undefined, "a1+a2@10"],
    ["takes no slot that is in use", { concurrency: { limit: 1 } }, "a1@0 b1@1", "b", "a1@0 b1@20", takes("20s")],
  ])("%s", async (_name, options, script, key, ran, handler = undefined) => {
    const t = await timeline(options, handler);
    await play(t, script, 10);
    await flush(t.job, key);
    await t.until(2000);
    expectRan(t, ran);
    await t.expectSettled();
  });
});

test("status counts a delayed event and the runs parked at a limit as waiting, not overdue", async () => {
  const app = await rig({ rateLimit: { limit: 1, per: "1h", by: () => "shop" } });
  await app.publish({ id: "a", n: 1 }, { delay: "48h" });
  for (const id of "bcd") await app.publish({ id, n: 2 });
  await app.travel("10m");
  expect(await app.status()).toMatchObject([{ waiting: 3, overdue: 0, running: 0 }]);
});

describe("redrive", () => {
  const event = { id: "a", n: 1 };

  test.each([
    ["no policy", {}],
    ["leading", { debounce: { window: "30s", leading: true } }],
    ["a unique period that has not ended", { unique: { until: "expired", for: "1h" } }],
    ["a batch that keeps all", keepAll()],
    ["a tenant's limits", { rateLimit: { limit: 5, per: "1m", by, cost: () => 5 }, concurrency: { limit: 1, by } }],
    ["a version of 40 digits", { ...POLICIES.debounce, version: ({ n }) => 10n ** 39n + BigInt(n) }],
  ])("runs an event again under %s", async (_name, options) => {
    const app = await rig(options);
    await app.kill(event);
    expect((await app.redrive()).letters).toMatchObject([{ outcome: "redriven" }]);
    await app.settle();
    expect(app.runs).toEqual([1]);
  });

  test("does not wait out an event's delay again, and gives a large payload back whole", async () => {
    const app = await rig(POLICIES.debounce);
    const large = { ...event, text: "Crème brûlée 🍮 ".repeat(2000) };
    await app.publish(large, { delay: "1h" });
    await app.travel("3590s");
    await app.kill();
    expect((await app.redrive({ payloads: true })).letters).toMatchObject([{ payload: large }]);
    const inputs = [];
    app.onRun = (input) => inputs.push(input);
    await app.travel("1m");
    expect(inputs).toEqual([large]);
  });
});

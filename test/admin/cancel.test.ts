import { cancel } from "debounce-for";
import { describe, expect, test } from "vitest";
import { timeline } from "../support/timeline.js";
import { atEachRequest, POLICIES, publishAndDie, rig } from "./rig.js";

const KINDS = Object.keys(POLICIES);

test.each(KINDS)("%s: the key's event never runs, and other keys' and later events do", async (kind) => {
  const app = await rig(POLICIES[kind]);
  await app.publish({ id: "a", n: 1 });
  await app.publish({ id: "b", n: 2 });
  expect(await app.cancel("a")).toEqual({ cancelled: 1, replaced: 0, running: false });
  expect(await app.cancel("a")).toEqual({ cancelled: 0, replaced: 0, running: false });
  expect(await app.publish({ id: "a", n: 3 })).toMatchObject({ accepted: true });
  await app.settle();
  expect(app.runs.sort()).toEqual([2, 3]);
  expect(app.counters()).toMatchObject({ published: 3, succeeded: 2, debounced: 0, duplicates: 0 });
});

test.each(KINDS)("%s: no row stays for ever, even if the timers were purged", async (kind) => {
  const app = await rig(POLICIES[kind]);
  await app.publish({ id: "a", n: 1 });
  await app.newProcess().publish({ id: "a", n: 2 });
  await app.purge();
  await app.cancel("a");
  await app.settle();
  expect(app.runs).toEqual([]);
});

test("it drops an item whose head was never notified", async () => {
  const app = await rig(POLICIES.batch);
  await publishAndDie(app, { id: "a", n: 1 });
  expect(await app.cancel("a")).toMatchObject({ cancelled: 1 });
  expect(await app.rows()).toEqual([]);
});

test("the next event has a whole window, and an older version is still dropped", async () => {
  const app = await rig({ debounce: { window: "30s", maxWait: "30s" }, version: (event) => event.n });
  await app.publish({ id: "a", n: 5 });
  await app.travel("20s");
  await app.cancel("a");
  expect(await app.publish({ id: "a", n: 4 })).toMatchObject({ outcome: "outdated" });
  await app.publish({ id: "a", n: 6 });
  await app.travel("29s");
  expect(app.runs).toEqual([]);
});

test("a whole set is dropped only on request, and cancelled items do not fill a batch", async () => {
  const app = await rig({ batch: { window: "30s", maxSize: 3, groupBy: (event) => event.shop } });
  for (const [n, shop] of ["x", "x", "y"].entries()) await app.publish({ id: n, n, shop });
  await expect(app.cancel(undefined, { group: "x" })).rejects.toThrow("--all");
  expect(await app.cancel(undefined, { group: "x", all: true })).toMatchObject({ cancelled: 2 });
  await app.publish({ id: 3, n: 3, shop: "x" });
  await app.travel("1s");
  expect(app.runs).toEqual([]);
  await app.settle();
  expect(app.runs.sort()).toEqual([2, 3]);
});

describe.each(KINDS)("%s: during a run", (kind) => {
  test.each([1, 3])("a failure is neither retried nor dead-lettered (%i attempts)", async (attempts) => {
    const app = await rig({ ...POLICIES[kind], retry: { attempts } });
    await app.publish({ id: "a", n: 1 });
    expect(await app.duringRun(() => app.cancel("a"), { fails: true })).toMatchObject({ cancelled: 1, running: true });
    await app.settle();
    expect(app.runs).toEqual([1]);
    expect(await app.take(app.deadUrl)).toEqual([]);
  });

  // A rate limit alone lets runs overlap.
  if (kind === "each") return;
  test("the next event does not overlap it", async () => {
    const app = await rig(POLICIES[kind]);
    await app.publish({ id: "a", n: 1 });
    await app.duringRun(async () => {
      await app.cancel("a");
      await app.publish({ id: "a", n: 2 });
      await app.travel("31s");
      expect(app.runs).toEqual([1]);
    });
    await app.settle();
    expect(app.runs).toEqual([1, 2]);
  });
});

describe.each(KINDS)("%s: racing", (kind) => {
  test("with a publish, only an event that it has seen is dropped", () =>
    atEachRequest(async (at) => {
      const app = await rig(POLICIES[kind]);
      await app.publish({ id: "a", n: 1 });
      let survives = false;
      const interrupt = async (index) => {
        const { accepted } = await app.publish({ id: "a", n: 2 });
        survives = accepted && index > 0;
      };
      const operator = app.newProcess(at(interrupt));
      const { cancelled, replaced } = await operator.cancel("a");
      await app.settle();
      expect(app.runs).toEqual(survives ? [2] : []);
      expect(cancelled + replaced).toBeGreaterThan(0);
      if (replaced > 0) expect({ cancelled, survives }).toEqual({ cancelled: 0, survives: true });
    }));

  test("with the event's run, it says truly which came first", () =>
    atEachRequest(async (at) => {
      const app = await rig(POLICIES[kind]);
      await app.publish({ id: "a", n: 1 });
      const { cancelled } = await app.newProcess(at(() => app.travel("30s"))).cancel("a");
      await app.settle();
      expect(app.runs).toEqual(cancelled === 1 ? [] : [1]);
    }));
});

test("a claim between its read and its write keeps its lease", async () => {
  const app = await rig(POLICIES.debounce);
  await app.publish({ id: "a", n: 1 });
  let finish;
  let travelling;
  const before = (name) => {
    if (name !== "UpdateItem" || travelling) return;
    return new Promise((started) => {
      app.onRun = () =>
        new Promise((resolve) => {
          finish = resolve;
          started();
        });
      travelling = app.travel("30s");
    });
  };
  expect(await app.newProcess({ before }).cancel("a")).toEqual({ cancelled: 1, replaced: 0, running: true });
  expect(await app.rows()).toMatchObject([{ lease: expect.any(String), lastAtMs: expect.any(Number) }]);
  finish();
  await travelling;
  await app.settle();
});

test("a write that the SDK repeats is known for its own", async () => {
  const app = await rig(POLICIES.debounce);
  await app.publish({ id: "a", n: 1 });
  const operator = app.newProcess({ after: (name, again) => (name === "UpdateItem" ? again() : undefined) });
  expect(await operator.cancel("a")).toEqual({ cancelled: 1, replaced: 0, running: false });
});

test("serial: an event is found although its failure moves it to another row meanwhile", () =>
  atEachRequest(async (at) => {
    const app = await rig({ ...POLICIES.serial, retry: { attempts: 2, backoff: "1m" } });
    await app.publish({ id: "a", n: 1 });
    expect(await app.newProcess(at(() => app.kill())).cancel("a")).toMatchObject({ cancelled: 1, replaced: 0 });
    await app.settle();
    expect(app.runs).toEqual([]);
  }));

test("leading: a run whose event is cancelled still ends the quiet, also if it calls retryAfter", async () => {
  const t = await timeline({ debounce: { window: "20s", leading: true } }, async ({ id }, run, t) => {
    if (id !== "a1") return;
    await cancel(t.job, "a");
    run.retryAfter("1s");
  });
  await t.play("a1@0 a2@12", 60);
  expect(t.ran()).toBe("a1@0 a2@32");
});

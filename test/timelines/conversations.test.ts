import { publish } from "debounce-for";
import { describe, expect, test } from "vitest";
import { inNewProcess } from "../support/faults.js";
import { overlaps, stream, takes, timeline, times } from "../support/timeline.js";
import { by, expectRan, keepAll, publishAll, startOf } from "./steps.js";

const numbered = (count) => times(count, (index) => `a${index + 1}`);

describe("a batch that keeps every event", () => {
  test.each([
    ["one by one", (t) => t.play(stream(12, 0))],
    [
      "as a list",
      (t) =>
        publishAll(
          t,
          numbered(12).map((id) => ({ id })),
        ),
    ],
    [
      "by clocks that are each further behind",
      async (t) => {
        for (const [index, id] of numbered(12).entries()) {
          await inNewProcess(() => publish(t.job, { id }), { aheadMs: -500 * index });
        }
      },
    ],
  ])("hands over a backlog in order, published %s", async (_name, fill) => {
    const t = await timeline(keepAll());
    t.pause();
    await fill(t);
    await t.play("resume@100", 200);
    expect([t.handled(), t.calls.map(({ ids }) => ids.length)]).toEqual([numbered(12), [5, 5, 2]]);
    expect(t.counters()).toMatchObject({ published: 12, succeeded: 12, debounced: 0 });
    await t.expectSettled();
  });

  test("keeps equal events, and those that come during a run", async () => {
    const t = await timeline(keepAll(), takes("10s"));
    await t.play("a1@0 a1@1 a3@6 a2@7", 100);
    expect([t.handled(), overlaps(t.calls)]).toEqual([["a1", "a1", "a3", "a2"], []]);
  });

  test("has later events wait behind a failing one, but not those of another group", async () => {
    const options = { ...keepAll({ groupBy: by }), retry: { backoff: "30s" } };
    const t = await timeline(options, (_events, _run, t) => t.calls.length === 1 && Promise.reject(new Error("Down")));
    await t.play("a1@0 a2@8 b1@9", 200);
    expect([t.handled(), startOf(t, "a2") >= 33]).toEqual([["b1", "a1", "a2"], true]);
  });

  test("goes on in order once a bad event is dead-lettered", async () => {
    const t = await timeline(keepAll(), (events) => {
      if (events.some(({ id }) => id === "a3")) throw new Error("Bad event");
    });
    await t.play(stream(7, 0), 86_400);
    expect([t.handled(), t.dead()]).toEqual([["a1", "a2", "a4", "a5", "a6", "a7"], ["a3"]]);
    await t.expectSettled();
  });

  test("keeps its order through a crash", async () => {
    const t = await timeline(keepAll(), (_events, _run, t) => t.calls.length === 1 && t.crash());
    await t.play("a1@0 a2@1 a3@10", 2000);
    expect(t.calls.slice(1).flatMap(({ ids }) => ids)).toEqual(numbered(3));
  });
});

describe("abortOnNewer", () => {
  const aborting = { abortOnNewer: true, retry: { attempts: 1 } };
  const debounce = { ...aborting, debounce: { window: "2s" } };
  const heeds = (_event, run, t) => t.sleep("10s", run.signal);
  const returns = (event, run, t) => heeds(event, run, t).catch(() => {});

  test.each([
    ["a debounced run gives way", debounce, heeds, "a1@0 a2@5", "a1@2! a2@7"],
    ["another key aborts nothing", debounce, heeds, "a1@0 b1@5", "a1@2 b1@7"],
    ["a run that ignores it is not overlapped", debounce, takes("10s"), "a1@0 a2@5", "a1@2 a2@12"],
    [
      "a batch runs again whole",
      { ...aborting, batch: { window: "2s", maxSize: 5 } },
      heeds,
      "a1@0 b1@5",
      "a1@2! a1+b1@7",
    ],
    ["so does one that keeps all", { ...aborting, ...keepAll() }, heeds, "a1@0 a2@5", "a1@3! a1+a2@8"],
    [
      "a full one is not aborted, since the newer event could not join it",
      { ...aborting, ...keepAll({ maxSize: 2 }) },
      heeds,
      "a1@0 a2@0 a3@5",
      "a1+a2@0 a3@10",
    ],
    ["a batch that returns has succeeded", { ...aborting, ...keepAll() }, returns, "a1@0 a2@5", "a1@3 a2@8"],
    [
      "a run that starts past maxWait is not aborted",
      { ...aborting, debounce: { window: "2s", maxWait: "10s" } },
      heeds,
      "a1@0 a2@5 a3@10.5 a4@15",
      "a1@2! a2@7! a3@10.5 a4@20.5",
    ],
  ])("%s, and no attempt is spent", async (_name, options, handler, script, ran) => {
    const t = await timeline(options, handler);
    await t.play(script, 100);
    expectRan(t, ran);
    expect([overlaps(t.calls), t.dead(), t.counters().retried]).toEqual([[], [], 0]);
    await t.expectSettled();
  });

  test("aborts within about a second", async () => {
    const t = await timeline(debounce, heeds);
    await t.play("a1@0 a2@5.1", 100);
    expect(t.calls[0].end).toBeLessThanOrEqual(6.6);
  });

  test("leaves a failure without a newer event a failure", async () => {
    const t = await timeline(debounce, (event, run, t) => heeds(event, run, t).then(() => Promise.reject("Down")));
    await t.play("a1@0", 100);
    expect(t.dead()).toEqual(["a1"]);
  });

  test("costs a job without it nothing", async () => {
    const t = await timeline({ debounce: { window: "2s" } }, heeds);
    await t.play("a1@0", 100);
    expect(t.usage()).toEqual({ messagesSent: 1, tableReads: 2, tableWrites: 3 });
  });
});

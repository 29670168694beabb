// A head's times can outlive their events, or be cleared while an event still needs them. Neither may move a run.
import { flush, pause, resume } from "debounce-for/admin";
import { describe, expect, test } from "vitest";
import { isWrite, writes } from "../support/faults.js";
import { takes, timeline, times } from "../support/timeline.js";
import { expectRan, isHeadWrite, play } from "./steps.js";

const batch = { window: "30s", maxWait: "5m", maxSize: 3 };
const isClaim = writes("lease");

describe("an event that comes between the read and the claim of a batch's head", () => {
  // biome-ignore format: a table
  test.each([
    ["runs at once if it is urgent", {}, "b1@0,window=0s", "b1@5"],
    ["runs at once if it leads", { leading: true }, "b1@0", "b1@5"],
    ["runs at once if it fills the batch", { maxSize: 1 }, "b1@0", "b1@5"],
    ["waits for a longer window of its own", {}, "b1@0,window=2m", "b1@125"],
  ])("after a cancel has emptied the set, %s", async (_name, options, script, ran) => {
    const t = await timeline({ batch: { ...batch, ...options } });
    t.pause();
    await play(t, "a1@0,at=900 -a@4");
    const stalled = t.faults.stall(isClaim);
    await t.play("resume@5", 5);
    const release = await stalled;
    // No other consumer may get to the head first.
    t.pause();
    await play(t, script);
    release();
    await t.play("resume@6", 1000);
    expectRan(t, ran);
  });

  test("at the time of a cancelled event, stays urgent although another event follows", async () => {
    const t = await timeline({ batch: { ...batch, maxSize: 9 } });
    await play(t, "a1@0,at=20 b1@1 -a@2", 19);
    t.faults.on(isClaim, (send) => play(t, "c1@0,window=0s d1@0").then(() => send()));
    await t.until(1000);
    expectRan(t, "b1+c1+d1@20");
  });
});

describe("a delayed event ends the burst, so the next event gets its whole window", () => {
  const debounce = { window: "30s", maxWait: "2m" };

  test("if it has aborted a run", async () => {
    const t = await timeline({ debounce, abortOnNewer: true }, (_event, run, t) => t.sleep("5s", run.signal));
    await play(t, "a1@0 a2@31.5,delay=48h a3@3600", 4000);
    expectRan(t, "a1@30! a3@3630");
  });

  test("if it came during a run that asks to wait", async () => {
    const waitsOnce = (_event, run, t) => t.sleep("5s").then(() => t.calls.length === 1 && run.retryAfter("10s"));
    const t = await timeline({ debounce }, waitsOnce);
    await play(t, "a1@0 a2@32,delay=48h a3@3600", 4000);
    expectRan(t, "a1@30 a3@3630");
  });

  test("if both came during a run that asks to wait", async () => {
    const waitsOnce = (_event, run, t) => t.sleep("5s").then(() => t.calls.length === 1 && run.retryAfter("1s"));
    const t = await timeline({ debounce: { ...debounce, maxWait: "40s" } }, waitsOnce);
    await play(t, "a1@0 a2@32,delay=48h a3@33", 200);
    expectRan(t, "a1@30 a3@63");
  });

  test("if both came between the read and the claim of a head that was past maxWait", async () => {
    const t = await timeline({ debounce: { ...debounce, maxWait: "40s" } });
    await play(t, "a1@0 a2@20", 39);
    t.faults.on(isClaim, (send) => play(t, "a3@0,delay=48h a4@0").then(() => send()));
    await t.until(200);
    expectRan(t, "a4@70");
  });

  test("if it came as the head was being parked", async () => {
    const t = await timeline({ debounce });
    await pause(t.job);
    t.faults.on(writes("parking"), (send) => play(t, "a2@0,delay=48h").then(() => send()));
    await play(t, "a1@0", 60);
    await resume(t.job);
    await play(t, "a3@3600", 4000);
    expectRan(t, "a3@3630");
  });
});

describe("of the events that come for a batch's key during its run, the earliest time wins", () => {
  const options = { batch: { ...batch, window: "10s", maxSize: 100 } };

  // biome-ignore format: a table
  test.each([
    ["after a cancel, if that is a window", "a1@0 -a@11 a2@12 a3@13,at=9000", "a1@10 a3@22"],
    ["after a cancel, if that is an event's own", "a1@0 -a@11 a2@12,at=100 a3@13,at=9000", "a1@10 a3@100"],
    ["…also over events that come after the run", "a1@0 a2@0 a3@0 -a@11 a4@12,at=100 a5@50,at=9000 a6@60,at=9000", "a3@10 a6@100"],
  ])("%s", async (_name, script, ran) => {
    const t = await timeline(options, takes("5s"));
    await play(t, script, 10_000);
    expectRan(t, ran);
  });

  test("if the write that lowers the item's count is made twice", async () => {
    const t = await timeline(options, takes("5s"));
    await play(t, "a1@0 a2@12,at=100 a3@13,at=9000");
    t.faults.repeat((request) => isWrite(request) && !isHeadWrite(request) && request.UpdateExpression.includes("ADD"));
    await t.until(10_000);
    expectRan(t, "a1@10 a3@100");
    await t.expectSettled();
  });

  test("and run.events counts those since a cancel", async () => {
    const t = await timeline(options, takes("5s"));
    await play(t, "a1@0 a2@0 -a@11 a3@12 a4@13 a5@14", 100);
    expect(t.calls.map(({ run }) => run.events)).toEqual([2, 3]);
  });
});

describe("a cancel of one key does not put off the retry of another, which a delayed event has replaced", () => {
  const failsOnce = (_events, _run, t) => t.sleep("5s").then(() => t.calls.length === 1 && Promise.reject("Down"));

  // biome-ignore format: a table
  test.each([
    ["before the cancel", "j1@0 k1@0 k2@37,delay=1h -j@38"],
    ["after the cancel, while no consumer runs", "j1@0 k1@0 -j@38 k2@38,delay=1h"],
    ["after a cancel during the run", "j1@0 k1@0 -j@32 k2@36,delay=1h", 33],
  ])("%s", async (_name, script, pauseS = 36) => {
    const t = await timeline({ batch }, failsOnce);
    const steps = script.split(" ");
    const isBeforePause = (step) => Number(/@(\d+)/.exec(step)[1]) < pauseS;
    await play(t, steps.filter(isBeforePause).join(" "), pauseS);
    t.pause();
    await play(t, steps.filter((step) => !isBeforePause(step)).join(" "));
    await t.play("resume@40", 4000);
    expectRan(t, "j1+k1@30! k2@45");
  });
});

describe("at the time of a cancelled event, an item whose head is not notified yet", () => {
  async function playWithLateNotification(script, id, atS) {
    const t = await timeline({ batch: { ...batch, maxSize: 9 } });
    await play(t, script, atS);
    const stalled = t.faults.stall(isHeadWrite);
    const publishing = t.publish(id);
    const release = await stalled;
    await t.until(102);
    release();
    await publishing;
    await t.until(1000);
    return t;
  }

  // biome-ignore format: a table
  test.each([
    ["waits for its window", "a1@0,at=100 b1@0,at=900 -a@5", "b1+c1@129"],
    ["…also if the later time was published first", "b1@0,at=900 a1@0,at=100 -a@5", "b1+c1@129"],
    ["…also if the head has been claimed since", "z1@0,at=50 a1@0,at=100 b1@0,at=900 -z@5 -a@60", "b1+c1@129"],
    ["runs if it has replaced an event for that time", "a1@0,at=100 c0@0,at=100 -a@5", "c1@100"],
  ])("%s", async (_name, script, ran) => {
    expectRan(await playWithLateNotification(script, "c1", 99), ran);
  });
});

describe("in a serial set, a flushed event does not wait behind a later delayed one", () => {
  async function flushThenDelay(script, handler) {
    const t = await timeline({ withoutOverlapping: true }, handler);
    await play(t, script, 10);
    t.pause();
    await flush(t.job, "a");
    await play(t, "a9@10,delay=1h");
    return t;
  }

  test("after a crash", async () => {
    const t = await flushThenDelay(
      "a1@0,delay=2h a2@1,delay=2h",
      (_event, _run, t) => t.calls.length === 1 && t.crash(),
    );
    await t.play("resume@10", 8000);
    expectRan(t, "a1@10 a1@65 a2@65 a9@3610");
    await t.expectSettled();
  });

  test("after its result could not be stored", async () => {
    const t = await flushThenDelay("a1@0,delay=2h");
    t.faults.fail(({ command }) => command === "DeleteItem");
    await t.play("resume@10", 8000);
    expectRan(t, "a1@10 a1@15 a9@3610");
  });

  test("and once it has run, reading stops at the first delayed event again", async () => {
    const t = await flushThenDelay("a1@0,delay=2h");
    await t.play("resume@10", 20);
    expect((await t.rows()).filter((row) => "flushedAtMs" in row)).toEqual([]);
  });
});

describe("a batch that had come due and is aborted", () => {
  const asksOnce = (_events, run, t) => (t.calls.length === 1 ? run.retryAfter("10s") : t.sleep("5s", run.signal));

  test("after a retryAfter, waits for the newer event's window", async () => {
    const t = await timeline({ batch, abortOnNewer: true }, asksOnce);
    await play(t, "a1@0 b1@41.5", 200);
    expectRan(t, "a1@30 a1@40! a1+b1@71.5");
  });

  test.each([
    ["was flushed", (t) => flush(t.job)],
    ["had an urgent event", (t) => play(t, "a2@0,window=0s")],
  ])("runs again at once if it %s meanwhile", async (_name, hurry) => {
    const t = await timeline({ batch, abortOnNewer: true }, asksOnce);
    await play(t, "a1@0", 39.5);
    await hurry(t);
    await play(t, "b1@41.2", 200);
    expect(t.calls.map(({ at }) => at < 45)).toEqual([true, true, true]);
  });
});

describe("a batch's retry that an event with its own time aborts", () => {
  const failsOnce = (_events, run, t) => (t.calls.length === 1 ? Promise.reject("Down") : t.sleep("5s", run.signal));
  const timing = { window: "10s", maxWait: "30s", maxSize: 100 };
  const start = () => timeline({ batch: timing, abortOnNewer: true, retry: { backoff: "10s" } }, failsOnce);

  test("runs again at once, also if that event has replaced the failed one", async () => {
    const t = await start();
    await play(t, "a1@0 a2@21.5,at=9000", 10_000);
    expectRan(t, "a1@10! a1@20! a2@22");
  });

  test.each([
    ["other keys", (index) => `k${index}_1`],
    ["its own key", (index) => `a${index + 2}`],
  ])("by events of %s, is aborted for no longer than maxWait", async (_name, idAt) => {
    const t = await start();
    await play(t, `a1@0 ${times(30, (index) => `${idAt(index)}@${21.5 + 2 * index},at=9000`).join(" ")}`, 100);
    expect(t.calls[1].threw).toBe(true);
    expect(t.calls.find(({ threw }) => !threw).at).toBeLessThan(54);
  });
});

test("the time of an event that was taken along does not start the run of those that came during its run", async () => {
  const t = await timeline({ batch }, (_events, _run, t) => t.sleep("10s"));
  await play(t, "a1@0,at=900 b1@1,window=0s c1@5,at=2000 c2@6,at=3000", 4000);
  expectRan(t, "a1+b1@1 c2@2000");
});

test("a retry does not wait for the window of the events that a full batch has left behind", async () => {
  const failsOnce = (events, run) => run.attempt === 1 && events.length > 1 && run.failItem(events[1], new Error());
  const options = { key: undefined, batch: { ...batch, keep: "all", maxSize: 2 }, retry: { backoff: "3s" } };
  const t = await timeline(options, failsOnce);
  await play(t, "a1@0,at=100 b1@1,at=100 c1@5", 200);
  expectRan(t, "a1+b1@5 b1+c1@8");
});

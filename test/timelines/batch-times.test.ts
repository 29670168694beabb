// When a batch is due: an event's own time, and a batch that has come due.
import { cancel, defineJob, publish, publishMany } from "debounce-for";
import { flush, inspect, pause, resume } from "debounce-for/admin";
import { describe, expect, test } from "vitest";
import { inNewProcess, isSend } from "../support/faults.js";
import { key, START_MS, takes, timeline, times } from "../support/timeline.js";
import { expectRan, finish, isHeadWrite, keepAll, play } from "./steps.js";

const timing = { window: "10s", maxWait: "1m", maxSize: 3 };
const keyed = { batch: timing };
const KINDS = Object.entries({ "with keys": keyed, "that keeps all": keepAll(timing) });
const at = (seconds) => ({ at: new Date(START_MS + 1000 * seconds) });
const isParking = (request) => isHeadWrite(request) && request.UpdateExpression.includes("#parking = ");
const failsOnce = (_events, _run, t) => t.sleep("5s").then(() => t.calls.length === 1 && Promise.reject("Down"));
const sizesAt = (t) => t.calls.map(({ ids, at }) => `${ids.length}@${Math.floor(at)}`).join(" ");

describe.each(KINDS)("a batch %s", (_kind, options) => {
  // biome-ignore format: a table
  test.each([
    ["waits for an event's time, past maxWait", "a1@0,at=500", "a1@500"],
    ["takes a delay too, of over an hour", "a1@0,delay=2h", "a1@7200"],
    ["runs at the earliest time, and takes along the later ones", "a1@0,at=9000 b1@100,at=500 c1@101,at=700", "a1+b1+c1@500"],
    ["runs at a time that comes before the window's end", "a1@0 b1@1,at=4", "a1+b1@4"],
    ["does not let a newer event's window put off a time", "a1@0,at=4 b1@1", "a1+b1@4"],
    ["does not restart its window for an event with a time", "a1@0 b1@8,at=500", "a1+b1@10"],
    ["gives a whole window to an event that follows one with a time", "a1@0,at=500 b1@100", "a1+b1@110"],
    ["is full once one of its events has no time", "a1@0,at=500 b1@1,at=500 c1@2", "a1+b1+c1@2"],
    ["forgets a time whose event has gone along", "a1@0,at=100 b1@1 c1@50,at=500", "a1+b1@11 c1@500"],
    ["…also if another event came during that run", "a1@0,at=18 b1@1 c1@12", "a1+b1@11 c1@22", takes("5s")],
    ["runs the events of a crashed run before a newer event's window", "a1@0,at=100 b1@150", "a1@100 a1+b1@155", (_events, _run, t) => t.calls.length === 1 && t.crash()],
    ["keeps the time of an event that comes during a run", "a1@0 b1@12,at=500", "a1@10 b1@500", takes("5s")],
    ["retries on time although an event with a later time came during the run", "a1@0 b1@12,at=500", "a1@10! a1+b1@25", failsOnce],
    ["…or during the backoff", "a1@0 b1@20,at=500", "a1@10! a1+b1@25", failsOnce],
    ["runs the events of a crashed run before such a time", "a1@0 b1@10.5,at=500", "a1@10 a1+b1@66", (_events, _run, t) => t.calls.length === 1 && t.crash()],
  ])("%s", async (_name, script, ran, handler) => {
    const t = await timeline(options, handler);
    await play(t, script, 10_000);
    expectRan(t, ran);
    await t.expectSettled();
  });

  test("waits for its time even when it is full, and then runs all its parts", async () => {
    const t = await timeline(options);
    const events = times(8, (index) => ({ id: `k${index}_1` }));
    await publishMany(t.job, events, ({ id }) => at(id === "k7_1" ? 7200 : 90_000));
    await t.until(100_000);
    expect(sizesAt(t)).toBe("3@7200 3@7200 2@7200");
    expect(t.calls.map(({ run }) => run.dueAt)).toEqual(Array(3).fill(at(7200).at));
    await t.expectSettled();
  });

  test("does not run early for an event that ran before its publisher had notified the head", async () => {
    const t = await timeline(options);
    await t.play("a1@0", 9);
    const stalled = t.faults.stall(isHeadWrite);
    const publishing = t.publish("b1");
    const release = await stalled;
    await t.until(11);
    release();
    await publishing;
    await play(t, "c1@12,at=500", 1000);
    expectRan(t, "a1+b1@10 c1@500");
  });

  test("keeps its times if an event comes while it is being parked for a pause", async () => {
    const t = await timeline(options, takes("5s"));
    await play(t, "x1@0 a1@11,at=500");
    await pause(t.job);
    t.faults.on(isParking, (send) => play(t, "b1@0,at=500").then(() => send()));
    await t.until(30);
    await resume(t.job);
    await t.until(1000);
    expectRan(t, "x1@10 a1+b1@500");
    expect(t.faults.pending()).toBe(0);
  });

  test("can be flushed and inspected while it waits for its time", async () => {
    const t = await timeline(options);
    await play(t, "a1@0,at=9000 b1@0,at=7200", 100);
    const { waiting } = await inspect(t.job);
    expect(waiting).toMatchObject(Array(2).fill({ reason: "delay", untilMs: START_MS + 7_200_000 }));
    await flush(t.job);
    await t.until(10_000);
    expectRan(t, "a1+b1@100");
    await t.expectSettled();
  });

  test("is gone once all its events are cancelled, and the next has its own times", async () => {
    const t = await timeline({ ...options, batch: { ...options.batch, maxWait: "10s" } });
    await play(t, "a1@0,at=9000 b1@0", 2);
    await cancel(t.job, undefined, { all: true });
    await play(t, "c1@7", 100);
    expectRan(t, "c1@17");
    expect((await t.rows()).filter(({ ttl }) => ttl === undefined)).toEqual([]);
  });

  test("gives the next event its window, if all were cancelled during a run that asks to wait", async () => {
    const waitsOnce = (_events, run, t) => t.sleep("5s").then(() => t.calls.length === 1 && run.retryAfter("25s"));
    const t = await timeline(options, waitsOnce);
    await t.play("a1@0", 11);
    await cancel(t.job, undefined, { all: true });
    await t.play("b1@35", 100);
    expectRan(t, "a1@10 b1@45");
  });

  describe("that has come due stays due", () => {
    test("after an urgent event", async () => {
      const t = await timeline(options);
      await play(t, "a1@0,window=0s b1@0", 100);
      expectRan(t, "a1+b1@0");
    });

    test("after an urgent event from a clock that is ahead", async () => {
      const t = await timeline(options);
      await inNewProcess(() => publish(t.job, { id: "a1" }, { window: "0s" }), { aheadMs: 50 });
      await t.play("b1@0", 100);
      expectRan(t, "a1+b1@0");
    });

    test("after an urgent event in the same list, even one that the next replaces", async () => {
      const t = await timeline(options);
      await publishMany(t.job, [{ id: "a1" }, { id: "a2" }], ({ id }) => (id === "a1" ? { window: "0s" } : undefined));
      await t.until(100);
      expect(t.calls.map((call) => call.at)).toEqual([0]);
    });

    test("after an urgent event that came during a run", async () => {
      const t = await timeline(options, takes("5s"));
      await play(t, "a1@0 b1@11,window=0s c1@14", 100);
      expectRan(t, "a1@10 b1+c1@15");
    });

    test("after an urgent event whose run a newer one aborts", async () => {
      const t = await timeline({ ...options, abortOnNewer: true }, (_events, run, t) => t.sleep("5s", run.signal));
      await play(t, "a1@0,window=0s b1@2", 100);
      expectRan(t, "a1@0! a1+b1@2");
    });

    test("during a backlog", async () => {
      const t = await timeline(options);
      await t.play("pause@0 a1@0 b1@29 resume@30", 100);
      expectRan(t, "a1+b1@30");
    });

    test("during a backlog, for a retry", async () => {
      const t = await timeline(options, failsOnce);
      await t.play("a1@0 pause@20 b1@39 resume@40", 100);
      expectRan(t, "a1@10! a1+b1@40");
    });

    test("during a pause", async () => {
      const t = await timeline(options);
      await pause(t.job);
      await t.play("a1@0 b1@29", 30);
      await resume(t.job);
      await t.until(100);
      expectRan(t, "a1+b1@30");
    });

    test("if an event comes between its claim and its parking", async () => {
      const t = await timeline(options);
      await pause(t.job);
      await t.publish("a1");
      t.faults.on(isParking, (send) => t.publish("b1").then(() => send()));
      await t.until(12);
      await resume(t.job);
      await t.until(100);
      expectRan(t, "a1+b1@12");
    });

    test("for its later parts", async () => {
      const t = await timeline(options, takes("5s"));
      t.pause();
      await finish(
        t,
        publishMany(
          t.job,
          times(4, (index) => ({ id: `k${index}_1` })),
        ),
      );
      await t.play("resume@20 z1@24", 100);
      expect(sizesAt(t)).toBe("3@20 2@25");
    });
  });

  test("that is not due yet takes the newest event's window", async () => {
    const t = await timeline(options);
    await play(t, "a1@0,window=2s b1@1 c1@50 d1@51,window=2s", 100);
    expectRan(t, "a1+b1@11 c1+d1@53");
  });
});

// biome-ignore format: a table
test.each([
  ["a key that keeps coming with later times runs at the first", "a1@0,delay=100s a2@50,delay=100s", "a2@100"],
  ["a key that had no time runs by its window", "a1@0 a2@5,at=500", "a2@10"],
  ["the others wait for their own times once the earliest is cancelled", "a1@0,at=100 b1@0,at=7200 c1@0,at=9000 -a@50", "b1+c1@7200"],
  ["the time of a cancelled event cuts no window short", "a1@0,at=5 b1@1 -a@2", "b1@11"],
  ["a key that comes twice during a run keeps its time", "x1@0 a1@11,at=500 a2@12,at=500 b1@13,at=900", "x1@10 a2+b1@500", takes("5s")],
  ["…also the key of that run", "a0@0 a1@11,at=500 a2@12,at=900", "a0@10 a2@500", takes("5s")],
  ["a timed event that replaces a failed one runs at its retry", "a1@0 a2@11,at=500", "a1@10! a2@25", failsOnce],
  ["the others wait for their own times once the only event with no time is cancelled", "a1@0 b1@0,at=500 -a@5", "b1@500"],
])("in a batch with keys, %s", async (_name, script, ran, handler) => {
  const t = await timeline(keyed, handler);
  await play(t, script, 10_000);
  expectRan(t, ran);
});

test.each([1, 5])(
  "a handler that schedules its own keys and then throws does not loop, with %i attempts",
  async (attempts) => {
    const t = await timeline({ ...keyed, retry: { attempts } }, async (events, _run, t) => {
      if (t.calls.length < 50) await publishMany(t.job, events, { delay: "1h" });
      throw new Error("Down");
    });
    await t.play("a1@0 b1@0", 35);
    expect(t.calls.length).toBeLessThan(15);
  },
);

test("events that a batch has stored with times keep them once the job is no batch any more", async () => {
  const t = await timeline({ withoutOverlapping: true });
  const before = defineJob({ name: t.job.name, key, ...keyed });
  await publish(before, { id: "a1" }, at(100));
  await publish(before, { id: "b1" }, at(900));
  // A consumer that loops with no delay would keep the clock from moving.
  t.faults.lose((request) => isSend(request) && t.sent().length > 20, Infinity);
  await t.until(1000);
  expectRan(t, "a1@100 b1@900");
});

test("notices for one time cost two writes each, and a few messages in all", async () => {
  const t = await timeline(keepAll({ maxSize: 100 }));
  await play(t, times(50, (index) => `a${index}@${index},at=800`).join(" "));
  expect(t.usage()).toMatchObject({ tableWrites: 101, messagesSent: 2 });
});

describe("run.dueAt", () => {
  const debounce = { debounce: { window: "10s", maxWait: "15s" } };
  // biome-ignore format: a table
  test.each([
    ["an event's own time", {}, "a1@0,at=600.25", [600.25]],
    ["the arrival of an event that does not wait", { unique: { until: "finished" } }, "a1@3.5", [3.5]],
    ["the end of the window", debounce, "a1@0 a2@2.5", [12.5]],
    ["the end of maxWait", debounce, "a1@0 a2@8", [15]],
    ["the end of a backoff", debounce, "a1@0", [10, 25], failsOnce],
    ["the end of a crashed run's lease", {}, "a1@0,at=100", [100, 155], (_event, _run, t) => t.calls.length === 1 && t.crash()],
    ["not moved by a wait at a limit", { rateLimit: { limit: 1, per: "1m" } }, "a1@0 b1@1,at=5", [0, 5]],
    ["the end of a retryAfter, also after a wait at a limit", { rateLimit: { limit: 1, per: "1m" } }, "a1@0", [0, 25], (_event, run, t) => t.calls.length === 1 && run.retryAfter("25s")],
    ["each event's own, without overlapping", { withoutOverlapping: true }, "a1@0 a2@1 a3@2,at=3", [0, 1, 3], takes("5s")],
    ["the end of a batch's window", keyed, "a1@0 b1@2.5", [12.5]],
    ["when a batch became full", keyed, "a1@0 b1@1 c1@2.5", [2.5]],
    ["…by an event with no time", keepAll(timing), "a1@0,at=900 b1@0,at=900 c1@0,at=900 d1@0,at=900 e1@0,at=900 f1@50", [50, 50]],
  ])("is %s", async (_name, options, script, dueS, handler) => {
    const t = await timeline(options, handler);
    await play(t, script, 1000);
    expect(t.calls.map(({ run }) => (run.dueAt - START_MS) / 1000)).toEqual(dueS);
  });

  test.each(KINDS)("of a full batch %s does not move when a pause outlasts its window", async (_kind, options) => {
    const t = await timeline({ ...options, batch: { ...options.batch, maxSize: 3 } });
    await pause(t.job);
    await play(t, "a1@0 b1@1 c1@2.5", 500);
    await resume(t.job);
    await t.until(600);
    expect(t.calls.map(({ run }) => run.dueAt)).toEqual([at(2.5).at]);
  });

  test("of the rest of a full batch is the end of its window", async () => {
    const t = await timeline(keepAll({ window: "30s", maxSize: 3 }));
    await pause(t.job);
    await play(t, "a1@0 b1@1 c1@2 d1@20 e1@40", 500);
    await resume(t.job);
    await t.until(600);
    expect(t.calls.map(({ run }) => run.dueAt)).toEqual([at(2).at, at(70).at]);
  });

  test("does not move when the consumer is late", async () => {
    const t = await timeline({});
    t.pause();
    await publish(t.job, { id: "a1" }, at(60));
    await t.play("resume@500", 600);
    expect(t.calls.map(({ at, run }) => [at, run.dueAt])).toEqual([[500, at(60).at]]);
  });
});

test("an event that replaces a running one waits for its window, even if its head is notified late", async () => {
  const t = await timeline(
    { batch: { window: "20s", maxSize: 9 } },
    ([{ id }], _run, t) => id === "a1" && t.sleep("8s"),
  );
  await t.play("a1@0", 22);
  const stalled = t.faults.stall(({ command, Key }) => command === "UpdateItem" && Key.sk.S === "set");
  const publishing = t.publish("a2");
  const release = await stalled;
  await t.until(30);
  expect(t.ran()).toBe("a1@20");
  release();
  await publishing;
  await t.until(100);
  expect(t.ran()).toBe("a1@20 a2@42");
  await t.expectSettled();
});

test("…and runs then if its head is never notified", async () => {
  const t = await timeline(
    { batch: { window: "20s", maxSize: 9 } },
    ([{ id }], _run, t) => id === "a1" && t.sleep("8s"),
  );
  await t.play("a1@0", 22);
  const stalled = t.faults.stall(({ command, Key }) => command === "UpdateItem" && Key.sk.S === "set");
  void t.publish("a2");
  await stalled;
  await t.until(100);
  expect(t.ran()).toBe("a1@20 a2@42");
});

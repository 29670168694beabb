import { describe, expect, test } from "vitest";
import { withRuntime } from "../../lib/aws/runtime.js";
import { isSend, writes } from "../support/faults.js";
import { timeline } from "../support/timeline.js";

const options = { debounce: { window: "5s" }, retry: { attempts: 2, backoff: "1s" } };
const callsOf = (t, id) => t.calls.filter(({ ids }) => ids.includes(id));
const attemptsOf = (t, id) => callsOf(t, id).map(({ run }) => run.attempt);

describe("at its timeout", () => {
  test("a handler's signal aborts, and the run is retried", async () => {
    const t = await timeline({ ...options, timeout: "8s" }, (_event, run, t) => t.sleep("1h", run.signal));
    await t.play("a1@0", 100);
    expect([t.ran(), t.calls[0].end]).toEqual(["a1@5! a1@14!", 13]);
    expect(t.calls[0].run.signal.reason.code).toBe("TIMEOUT");
    expect(t.deadLetters(t.job)[0].error.message).toMatch(/timeout of 8s\. Raise timeout/);
  });

  test("a handler that gives up quietly has not succeeded", async () => {
    const t = await timeline(options, (_event, run, t) => t.sleep("1h", run.signal).catch(() => {}));
    await t.play("a1@0", 100);
    expect(t.counters()).toMatchObject({ succeeded: 0, deadLettered: 1 });
  });

  test("a handler that will not stop keeps its key until its process is surely gone", async () => {
    const t = await timeline(options, ({ id }, _run, t) => id === "a1" && t.sleep("1h"));
    await t.play("a1@0 a2@40", 1000);
    expect(t.ran()).toBe("a1@5 a2@60");
    await t.expectSettled();
  });

  test("…also if that was its last attempt", async () => {
    const last = { ...options, retry: { attempts: 1 } };
    const t = await timeline(last, ({ id }, _run, t) => id === "a1" && t.sleep("1h"));
    await t.play("a1@0 a2@40", 1000);
    expect([t.ran(), t.dead()]).toEqual(["a1@5 a2@60", ["a1"]]);
  });

  test("…and its process ends once its neighbours' outcomes are stored", async () => {
    const t = await timeline(options, ({ id }, _run, t) => t.sleep(id === "a1" ? "1h" : "29s"));
    t.faults.lose(isSend, 2);
    await t.play("a1@0 b1@0", 5);
    const endings = [];
    const endProcess = () => endings.push([t.seconds(), t.counters().succeeded]);
    void withRuntime({ ...t.runtime, endProcess }, () => t.deliver(t.sent().map((send) => send.MessageBody)));
    await t.until(40);
    expect(endings).toEqual([[37, 1]]);
  });
});

describe.each([
  ["debounce", { debounce: { window: "0s" } }],
  ["unique", { unique: { until: "started" } }],
  ["batch", { batch: { window: "0s", maxSize: 9, groupBy: ({ id }) => id } }],
  ["withoutOverlapping", { withoutOverlapping: true }],
  ["rateLimit", { rateLimit: { limit: 100, per: "1s" } }],
])("under %s, neighbours keep their only attempt", (_name, policy) => {
  const isBad = (input) => [input].flat()[0].id === "bad1";
  const once = { ...policy, retry: { attempts: 1 } };

  test("when a handler hangs", async () => {
    const t = await timeline(once, (input, _run, t) => t.sleep(isBad(input) ? "1h" : "10s"));
    await t.play("a1@0 bad1@0 b1@0", 2000);
    expect([t.calls.length, t.dead(), t.counters().succeeded]).toEqual([3, ["bad1"], 2]);
    await t.expectSettled();
  });

  test("when a handler kills its process", async () => {
    const t = await timeline(once, async (input, _run, t) => {
      await t.sleep(isBad(input) ? "1s" : "10s");
      if (isBad(input)) await t.crash();
    });
    await t.play("a1@0 bad1@0 b1@0", 2000);
    // The first crash could have been anyone's. Only the second, in a process of its own, is counted.
    for (const id of ["a1", "bad1", "b1"]) expect(attemptsOf(t, id)).toEqual([1, 1]);
    expect([t.dead(), t.counters().succeeded]).toEqual([["bad1"], 2]);
    expect(t.deadLetters(t.job)[0]).toMatchObject({
      attempts: 1,
      error: { message: expect.stringMatching(/never reported back/) },
    });
    await t.expectSettled();
  });
});

test("an event that has crashed a process does not run beside fresh ones", async () => {
  const t = await timeline(options, ({ id }, _run, t) => (id === "bad1" ? t.crash() : t.sleep("10s")));
  // Its message returns at 60 s, in one batch with these two.
  await t.play("bad1@0 a1@55 b1@55", 2000);
  expect([attemptsOf(t, "bad1"), attemptsOf(t, "a1"), attemptsOf(t, "b1")]).toEqual([[1, 1, 2], [1], [1]]);
  expect(callsOf(t, "bad1")[1].at).toBe(60);
  await t.expectSettled();
});

test("waiting for a rate limit neither clears nor charges an event that has crashed", async () => {
  const t = await timeline({ ...options, rateLimit: { limit: 1, per: "10m" } }, (_event, _run, t) => t.crash());
  await t.play("a1@0", 5000);
  expect([attemptsOf(t, "a1"), t.dead()]).toEqual([[1, 1, 2], ["a1"]]);
});

describe("no run starts without its timeout left", () => {
  test.each([
    ["read", ({ command }) => command === "Query"],
    ["claim", writes("lease")],
  ])("after a slow %s, it is put off and spends no attempt", async (_name, slowRequest) => {
    const t = await timeline({ ...options, retry: { attempts: 1 } }, (_event, _run, t) => t.sleep("29s"));
    const stalled = t.faults.stall(slowRequest);
    await t.play("a1@0", 25);
    (await stalled)();
    await t.until(1000);
    expect([t.ran(), t.calls[0].run.attempt]).toEqual(["a1@26", 1]);
    await t.expectSettled();
  });

  test("a function whose timeout is too short for the job says so, and takes nothing", async () => {
    const t = await timeline(options);
    t.faults.lose(isSend);
    await t.play("a1@0", 5);
    await expect(t.deliver([t.sent()[0].MessageBody], 30_000)).rejects.toThrow(/leaves no room.*Deploy both/);
    expect(t.usage().tableWrites).toBe(1);
  });
});

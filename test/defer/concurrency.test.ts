import { once } from "node:events";
import { concurrency, withDefer } from "debounce-for/defer";
import { expect, test } from "vitest";
import { planTasks, runTasks } from "../../lib/defer/run-tasks.js";
import { DeferScope } from "../../lib/defer/scope.js";
import { manualClock } from "./manual-clock.js";

function setUp() {
  const [clock, logs, started] = [manualClock(), [], []];
  const takes = (ms, outcome) => async () => {
    started.push(clock.now());
    await new Promise((resolve) => clock.after(ms, resolve));
    if (outcome instanceof Error) throw outcome;
    return outcome;
  };
  const run = async (tasks, options = {}) => {
    const ended = runTasks(planTasks(tasks, options), { clock, log: (entry) => logs.push(entry) }).then(
      (value) => ({ value, atMs: clock.now() }),
      (error) => ({ error, atMs: clock.now() }),
    );
    await clock.advance(5000);
    return ended;
  };
  return { clock, logs, started, takes, run };
}

test("results have the shape of the tasks", async () => {
  expect(await concurrency.run([async () => 1, () => "two"])).toEqual([1, "two"]);
  expect(await concurrency.run({ a: async () => 1, b: () => undefined })).toStrictEqual({ a: 1, b: undefined });
  expect([await concurrency.run([]), await concurrency.run({})]).toEqual([[], {}]);
});

test("tasks overlap, results keep their order, and no timer is left", async () => {
  const { clock, takes, run } = setUp();
  expect(await run([takes(300, "a"), takes(100, "b")], { timeout: "1h" })).toEqual({ value: ["a", "b"], atMs: 300 });
  expect(clock.timers.size).toBe(0);
});

test("with a limit, a task starts as soon as another ends", async () => {
  const { started, takes, run } = setUp();
  await run([takes(300), takes(100), takes(100), takes(100)], { limit: 2 });
  expect(started).toEqual([0, 0, 100, 200]);
});

test("it waits for all, throws the first failure in task order and logs the others", async () => {
  const { logs, takes, run } = setUp();
  const [first, second] = [new Error("first"), new Error("second")];
  const outcome = await run({ a: takes(200, first), b: takes(100, second), c: takes(900) }, { limit: 2 });
  expect(outcome).toEqual({ error: first, atMs: 1000 });
  expect(logs).toMatchObject([{ task: "b", error: { message: "second" } }]);
});

test("a timeout aborts the signal, starts nothing more and names what is unfinished", async () => {
  const { logs, started, takes, run } = setUp();
  let signal;
  const slow = (given) => {
    signal = given;
    return takes(2000)();
  };
  const tasks = { broken: takes(100, new Error("broken")), slow, queued: takes(1) };
  const { error, atMs } = await run(tasks, { limit: 1, timeout: "1s" });
  expect([error.code, atMs, started]).toEqual(["TIMEOUT", 1000, [0, 100]]);
  expect(error.message).toMatch(/2 of 3 tasks .* 1s, such as "slow", "queued"/);
  expect(signal.reason).toBe(error);
  expect(logs).toMatchObject([{ task: "broken" }]);
});

test("a caller's signal cancels the run, or keeps it from starting", async () => {
  const controller = new AbortController();
  let starts = 0;
  const tasks = [() => new Promise(() => starts++)];
  const running = concurrency.run(tasks, { signal: controller.signal });
  controller.abort(new Error("stop"));
  await expect(running).rejects.toThrow("stop");
  await expect(concurrency.run(tasks, { signal: controller.signal })).rejects.toThrow("stop");
  expect(starts).toBe(1);
});

test("concurrency.defer runs after the handler, under the rules of defer", async () => {
  const { clock, started, takes } = setUp();
  const handled = withDefer(async () => {
    concurrency.defer([takes(1)]);
    concurrency.defer([takes(1)], { name: "n", always: true });
    concurrency.defer([takes(100), takes(100), takes(100)], { name: "n", limit: 2 }).always();
    await new Promise((resolve) => clock.after(50, resolve));
    return { statusCode: 500 };
  })();
  await clock.advance(1000);
  await handled;
  expect(started).toEqual([50, 50, 150]);
});

test("deferred tasks are signalled before the deadline, and get the time to clean up", async () => {
  const [scope, clock, steps] = [new DeferScope(), manualClock(), []];
  const cleansUp = async (signal) => {
    await once(signal, "abort");
    await new Promise((resolve) => clock.after(100, resolve));
    steps.push(`clean at ${clock.now()}`);
  };
  scope.run(() => concurrency.defer([cleansUp]));
  void scope.drain({ succeeded: true, deadlineMs: 10_000, clock, log: () => {} }).then(() => steps.push("drained"));
  await clock.advance(10_000);
  expect(steps).toEqual(["clean at 9600", "drained"]);
});

test.each([
  [(task) => [[task, Promise.resolve()]], /task "1" is a promise/],
  [(task) => [new Map([["a", task]])], /array of functions, or a plain object/],
  [(task) => [task], /is a function/],
  [(task) => [[task], { limit: 0 }], /limit is 0/],
  [(task) => [[task], { timeout: 5 }], /not a duration/],
  [(task) => [[task], { timeout: "30d" }], /"24d"/],
  [(task) => [[task], { concurrency: 2 }], /"concurrency" is not an option.*limit, timeout/],
  [(task) => [[task], { signal: {} }], /signal"? is (an object|not an option)/],
])("bad input is refused before any task starts: %#", async (makeArguments, message) => {
  let starts = 0;
  const given = makeArguments(() => starts++);
  await expect(concurrency.run(...given)).rejects.toThrow(message);
  expect(() => concurrency.defer(...given)).toThrow(message);
  expect(starts).toBe(0);
});

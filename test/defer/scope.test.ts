import { defer } from "debounce-for/defer";
import { expect, test } from "vitest";
import { DeferScope } from "../../lib/defer/scope.js";
import { manualClock } from "./manual-clock.js";

function setUp() {
  const [scope, clock, logs, ran] = [new DeferScope(), manualClock(), [], []];
  const drain = (options = {}) =>
    scope.drain({ succeeded: true, deadlineMs: 10_000, clock, log: (entry) => logs.push(entry), ...options });
  return { scope, clock, logs, ran, drain };
}
const forever = () => new Promise(() => {});

test("an empty scope sets no timer, and a drained one leaves none", async () => {
  const empty = setUp();
  const drained = empty.drain();
  expect(empty.clock.timers.size).toBe(0);
  await drained;

  const { scope, clock, drain } = setUp();
  scope.run(() => defer(() => {}));
  expect(scope.size).toBe(1);
  await drain();
  expect([scope.size, clock.timers.size]).toEqual([0, 0]);
});

test("a hung callback is signalled, then abandoned at the deadline, and the rest are logged", async () => {
  const { scope, clock, logs, ran, drain } = setUp();
  let signal;
  scope.run(() => {
    defer(function hung(given) {
      signal = given;
      return forever();
    });
    defer(() => ran.push("never"), { name: "audit" });
  });
  void drain().then(() => ran.push("drained"));

  await clock.advance(9499);
  expect(signal.aborted).toBe(false);
  await clock.advance(500);
  expect(signal.reason.code).toBe("TIMEOUT");
  expect(ran).toEqual([]);
  await clock.advance(1);
  expect(ran).toEqual(["drained"]);
  expect(logs).toMatchObject([{ callback: "hung" }, { count: 1, callbacks: ["audit"] }]);
});

test("a callback that heeds the signal ends the drain early", async () => {
  const { scope, clock, logs, ran, drain } = setUp();
  scope.run(() => defer((signal) => new Promise((resolve) => signal.addEventListener("abort", resolve))));
  void drain().then(() => ran.push("drained"));
  await clock.advance(9500);
  expect([ran, logs]).toEqual([["drained"], []]);
});

test.each([
  [100, ["ran"], []],
  [0, [], [{ count: 1 }]],
  [-50, [], [{ count: 1 }]],
])("with %i ms left", async (deadlineMs, expectedRuns, expectedLogs) => {
  const { scope, logs, ran, drain } = setUp();
  scope.run(() => defer(() => ran.push("ran")));
  await drain({ deadlineMs });
  expect(ran).toEqual(expectedRuns);
  expect(logs).toMatchObject(expectedLogs);
});

test("a callback that defers itself without yielding to timers stops before the deadline", async () => {
  const { scope, clock, logs, drain } = setUp();
  const again = () => {
    clock.block(100);
    if (clock.now() < 20_000) defer(again);
  };
  scope.run(() => defer(again));
  await drain();
  expect(clock.now()).toBe(9500);
  expect(logs).toMatchObject([{ callbacks: ["again"] }]);
});

test.each([
  [true, ["plain", "always"]],
  [false, ["always"]],
])("a defer after the drain starts at once with a warning (succeeded: %s)", async (succeeded, expected) => {
  const { scope, clock, logs, ran, drain } = setUp();
  await drain({ succeeded });
  scope.run(() => {
    defer(() => ran.push("plain"));
    defer(() => ran.push("always")).always();
  });
  await clock.advance(0);
  expect(ran).toEqual(expected);
  expect(logs.map((entry) => entry.level)).toEqual(expected.map(() => "WARN"));
});

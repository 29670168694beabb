// A run settles its head if that still has the token that it claimed. So no late write may put that token back.
import { cancel } from "debounce-for";
import { flush } from "debounce-for/admin";
import { expect, test } from "vitest";
import { isWrite, timeOutOneTry } from "../support/faults.js";
import { takes, timeline } from "../support/timeline.js";
import { errorNamed, finish, isHeadWrite } from "./steps.js";

const batch = { window: "10s", maxSize: 9 };

test("a flush that lands late, during the run of its repeat, does not hide an event that came meanwhile", async () => {
  const t = await timeline({ batch }, takes("5s"));
  await t.play("a1@0", 1);
  const timedOut = timeOutOneTry(t.runtime.dynamo, isHeadWrite);
  await finish(t, flush(t.job));
  await t.play("b1@3");
  const landLate = await timedOut;
  await landLate();
  await t.until(100);
  expect(t.calls.map(({ ids }) => ids)).toEqual([["a1"], ["b1"]]);
  expect(t.calls[1].at).toBe(13);
});

test("a publish that is repeated after its set was claimed and emptied does not hide an event that came meanwhile", async () => {
  const t = await timeline({ batch }, takes("5s"));
  await t.play("a1@0", 1);
  t.faults.on(isHeadWrite, (send) => send().then(() => Promise.reject(errorNamed("TimeoutError"))));
  const stalled = t.faults.stall(isHeadWrite);
  const publishing = t.publish("b1");
  await t.until(2);
  const repeat = await stalled;
  // The first event's timer runs the set from 11 s, with the token of the second publish.
  await t.until(12);
  for (const key of ["a", "b"]) await cancel(t.job, key);
  await t.play("c1@13");
  repeat();
  await finish(t, publishing);
  await t.until(100);
  expect(t.handled()).toEqual(["a1", "b1", "c1"]);
});

test("a publish that is repeated after a cancel during its run does not hide an event that came meanwhile", async () => {
  const t = await timeline({ debounce: { window: "10s" } }, takes("5s"));
  await t.play("a1@0", 1);
  t.faults.on(isWrite, (send) => send().then(() => Promise.reject(errorNamed("TimeoutError"))));
  const stalled = t.faults.stall(isWrite);
  const publishing = t.publish("a2");
  await t.until(2);
  const repeat = await stalled;
  await t.until(12);
  await cancel(t.job, "a");
  await t.play("a3@13");
  repeat();
  await finish(t, publishing);
  await t.until(100);
  expect(t.handled()).toEqual(["a2", "a3"]);
});

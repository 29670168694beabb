import { expect, test } from "vitest";
import { inOrder } from "../../lib/local/in-order.js";

test.each([
  ["a publish comes before its timer", "timer-sent:a published:a", "published:a timer-sent:a"],
  [
    "another key's publish releases nothing",
    "timer-sent:a published:b published:a",
    "published:b published:a timer-sent:a",
  ],
  ["a run is not held back, and follows its timer", "timer-sent:a started:a", "timer-sent:a started:a"],
  ["a timer with no publish is shown after a while", "timer-sent:a", "later timer-sent:a"],
])("%s", (_, reported, expected) => {
  const [shown, alarms] = [[], new Set()];
  const after = (_ms, callback) => {
    alarms.add(callback);
    return () => alarms.delete(callback);
  };
  const onStep = inOrder({ after }, ({ type, key }) => shown.push(`${type}:${key}`));
  for (const [type, key] of reported.split(" ").map((step) => step.split(":"))) {
    onStep({ type, key, job: "index", by: "publisher" });
  }
  for (const alarm of alarms) {
    shown.push("later");
    alarm();
  }
  expect(shown.join(" ")).toBe(expected);
});

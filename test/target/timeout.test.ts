import { defineJob } from "debounce-for";
import { expect, test } from "vitest";
import { handleWithTarget } from "../../lib/consumer/target.js";
import { targetTimeoutProblem } from "../../lib/job/target-timeout.js";
import { errorOf, refusal } from "../support/errors.js";

const jobOf = (timeout) => defineJob({ name: "price", debounce: { window: "5s" }, timeout });

test.each([
  ["30s", 15, undefined],
  ["30s", 16, expect.stringMatching(/Give the job a timeout of at least "31s"/)],
  ["14m", 825, undefined],
  ["14m", 900, expect.stringMatching(/Give the target at most 825s/)],
])("a job's timeout of %s and a target's of %i s", (timeout, seconds, problem) => {
  expect(targetTimeoutProblem(jobOf(timeout).settings, 1000 * seconds)).toEqual(problem);
});

test.each([
  [{ functionName: "pricer", timeout: "1m" }, "INVALID_ARGUMENT", /could still be running/],
  [{ functionName: "pricer" }, "INVALID_DURATION", /timeout is undefined/],
  [{ timeout: "3s" }, "INVALID_ARGUMENT", /functionName is missing/],
])("handleWithTarget refuses %o", async (options, code, message) => {
  expect(await errorOf(() => handleWithTarget(jobOf("30s"), options))).toEqual(refusal(code, message));
});

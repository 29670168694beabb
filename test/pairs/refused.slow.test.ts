import { describe, expect, test } from "vitest";
import { errorOf, refusal } from "../support/errors.js";
import { refused } from "./combinations.js";
import { withNeeds } from "./features.js";
import { play } from "./play.js";
import { ALL } from "./policies.js";
import { refusalsOf } from "./refusals.js";

describe.each(ALL)("%s", (policy) => {
  test("refuses what the table says, and gives the reason", async () => {
    for (const names of refused(policy)) {
      const reasons = refusalsOf(policy, withNeeds(names)).map(({ reason }) => reason.source);
      const error = await errorOf(() => play(policy, names));
      const expected = refusal(expect.stringMatching(/^INVALID_(JOB|ARGUMENT)$/), new RegExp(reasons.join("|")));
      // publishMany lists the events that it refused.
      expect.soft(error.failed?.[0].error ?? error, names.join(" + ")).toEqual(expected);
    }
  });
});

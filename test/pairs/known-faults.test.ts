import { expect, test } from "vitest";
import { KNOWN_FAULTS } from "./known-faults.js";
import { play } from "./play.js";

test("each known fault is still there", async () => {
  for (const { fault, example, rules } of KNOWN_FAULTS) {
    const [policy, ...names] = example;
    const played = play(policy, names, { excused: [] });
    await expect(played, `If it is fixed, delete the row "${fault}"`).rejects.toThrow(`Broken rule: ${rules[0]}`);
  }
});

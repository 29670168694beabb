import { expect, test } from "vitest";
import { loadRelease } from "../support/release.js";
import { startSimulator } from "./play.js";
import * as product from "./product.js";
import { catchShortcut, SHORTCUTS } from "./shortcuts.js";

const simulator = await startSimulator();

test.each(Object.keys(SHORTCUTS))("the checker catches %s", async (name) => {
  const caught = await catchShortcut(simulator, name);
  expect(caught).toBeDefined();
  // The shortcut is to blame, and not the schedule.
  expect((await simulator.play(product, caught.seed, caught.profile)).broken).toEqual([]);
});

test.each([
  ["late", "contended"],
  ["order", "policyChange"],
  ["repeat", "stragglers"],
  ["order", "stragglers"],
  ["pace", "heavy"],
])("the rule %s catches release 0.1 in the profile %s", async (rule, profile) => {
  const release = await loadRelease();
  let isCaught = false;
  for (let seed = 1; seed <= 300 && !isCaught; seed++) {
    const { broken } = await simulator.play(release, seed, profile);
    isCaught = broken.some((sentence) => sentence.startsWith(`${rule}:`));
  }
  expect(isCaught).toBe(true);
});

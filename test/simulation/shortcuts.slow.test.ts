import { expect, test } from "vitest";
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

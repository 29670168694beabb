import { expect, test } from "vitest";
import { startSimulator } from "./play.js";
import * as product from "./product.js";

const simulator = await startSimulator();

test.each(["failing", "heavy", "large"])("the promises hold in 8 schedules of the profile %s", async (profile) => {
  for (let seed = 1; seed <= 8; seed++) {
    const { broken } = await simulator.play(product, seed, profile);
    expect(broken, `Replay it: npm run simulate -- --profile ${profile} --seed ${seed}`).toEqual([]);
  }
});

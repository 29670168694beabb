import { expect, test } from "vitest";
import { startSimulator } from "./play.js";
import * as product from "./product.js";
import { PROFILES_IN_ALL, scenarioOf } from "./profiles.js";

// An upgrade needs the repository's history.
const SLOW_PROFILES = ["failing", "heavy", "large", "upgrade"];
const simulator = await startSimulator();

test("the promises hold in 100 schedules, which meet every policy and every kind of fault", async () => {
  const seen = new Set();
  const failures = [];
  for (let seed = 1; seed <= 100; seed++) {
    if (SLOW_PROFILES.includes(scenarioOf(seed).scenario.profile)) continue;
    const { broken, injected, scenario } = await simulator.play(product, seed);
    if (broken.length > 0) failures.push(`${broken[0]} (npm run simulate -- --seed ${seed})`);
    for (const name of [scenario.profile, ...Object.keys(injected), ...scenario.jobs.map(({ kind }) => kind)]) {
      seen.add(name);
    }
  }
  const expected = [
    ...PROFILES_IN_ALL.filter((name) => !SLOW_PROFILES.includes(name)),
    ...["debounce", "unique", "batch", "serial", "each", "list", "plain"],
    ...["crash", "lostReply", "lateWrite", "throttle", "outage", "denied", "failedCall", "stall", "partialBatch"],
    ...["duplicate", "late", "redelivery", "skew", "ttlDeletion", "handler", "backlog", "deploy"],
    ...["flush", "flushAll", "cancel", "redrive", "pause", "publisherCancel"],
  ];
  expect(expected.filter((name) => !seen.has(name))).toEqual([]);
  expect(failures).toEqual([]);
});

test("a seed replays its schedule", async () => {
  const storyOf = async (seed) => {
    const { story } = await simulator.play(product, seed, "mixed", { tellsStory: true });
    // An item's row name may hold a counter of this process.
    return story.join("\n").replace(/item#\S+/g, "");
  };
  for (const seed of [3, 4, 5, 6]) expect(await storyOf(seed)).toBe(await storyOf(seed));
  expect(await storyOf(3)).not.toBe(await storyOf(4));
});

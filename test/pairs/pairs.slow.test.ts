// Plays every two features together, under every policy. To save time, one play has several features, and so several
// pairs. `FEATURES_PER_PLAY=2` plays each pair by itself, which finds the pair behind a failure.
import { describe, test } from "vitest";
import { groupsOfPairs } from "./combinations.js";
import { play } from "./play.js";
import { ALL } from "./policies.js";

const FEATURES_PER_PLAY = Number(process.env.FEATURES_PER_PLAY ?? 6);

describe.each(ALL)("%s", (policy) => {
  for (const names of groupsOfPairs(policy, FEATURES_PER_PLAY)) {
    test(`with ${names.join(" + ")}`, () => play(policy, names));
  }
});

// Holds a history to the promises in docs/guarantees.md. It sees what publishers, operators and handlers saw, the dead
// letters, the faults and the names of the last rows, and imports nothing of the product.
import { leftBehind, miscounted, misshapen, overread, renamed, thrown, uncounted, unpaced } from "./bookkeeping.js";
import { lost, notCancelled, notUnique, undeserved } from "./delivery.js";
import { factsOf } from "./facts.js";
import { late } from "./lateness.js";
import { notHeld, notPaused, overlapping, tooFast, tooMany } from "./limits.js";
import { goneBack, outOfLine, repeated } from "./order.js";
import { early, misaborted } from "./timing.js";

const DURING_AN_UPGRADE = [thrown, lost, overlapping];
const ACROSS_POLICIES = [...DURING_AN_UPGRADE, goneBack, leftBehind];
const ALWAYS = [
  ...ACROSS_POLICIES,
  ...[notCancelled, notUnique, undeserved, repeated, outOfLine, tooFast, tooMany, notHeld, notPaused],
  ...[late, early, misaborted, misshapen, miscounted, uncounted, renamed, overread, unpaced],
];
const MOST_OF_A_RULE = 5;

/** Returns a sentence for each broken promise, which starts with the rule's name. */
export function check(history) {
  const facts = factsOf(history);
  const rules = history.scenario.deploy?.isUpgrade ? DURING_AN_UPGRADE : facts.isChanged(0) ? ACROSS_POLICIES : ALWAYS;
  return rules.flatMap((rule) => [...new Set(rule(facts))].slice(0, MOST_OF_A_RULE));
}

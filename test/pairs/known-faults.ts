// Where the product breaks a rule today. A play that a row `covers` is excused from that row's rules, and held to all the
// others. known-faults.test.ts fails once an `example` keeps its rule, so that the row is deleted with the fault.
import { BATCHES } from "./policies.js";

const EARLY = "no run is early";
const DUE_TOO_SOON = "run.dueAt is not before the run was due";
const DUE_IN_HOLD = "run.dueAt is not before the end of a retryAfter";

export const KNOWN_FAULTS = [
  {
    fault: "the time of a batch's event that has run early makes the next event run early",
    example: ["keyed batch", "maxSize", "groupBy", "at"],
    rules: [EARLY, DUE_TOO_SOON],
    covers: (policy, has) => BATCHES.includes(policy) && has(/^(at|delay)$/) && has(/^maxSize$/),
  },
  {
    fault: "a batch's retryAfter restores the burst of events that were all cancelled during its run",
    example: ["keep-all batch", "retryAfter", "cancel all"],
    rules: [EARLY],
    covers: (policy, has) => BATCHES.includes(policy) && has(/^retryAfter/) && has(/^cancel/),
  },
  {
    fault: "run.dueAt forgets a retryAfter once the run has waited at a limit, a lock or a pause",
    example: ["unique until started", "rateLimit", "retryAfter"],
    rules: [DUE_IN_HOLD],
    covers: (_policy, has) => has(/^retryAfter/) && has(/^(rateLimit|concurrency|lock|pause|retryAfter all)/),
  },
  {
    fault: "run.dueAt of a flushed retry is that of an earlier flush",
    example: ["withoutOverlapping", "failItem", "flush", "redrive"],
    rules: [DUE_TOO_SOON],
    covers: (policy, has) =>
      (policy === "withoutOverlapping" || (policy === "none" && has(/^(withoutOverlapping|lock)$/))) && has(/^flush/),
  },
];

export function excusedRules(policy, names) {
  const has = (pattern) => names.some((name) => pattern.test(name));
  return KNOWN_FAULTS.filter(({ covers }) => covers(policy, has)).flatMap(({ rules }) => rules);
}

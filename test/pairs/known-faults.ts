// Where the product breaks a rule today. A play that a row `covers` is excused from that row's rules, and held to all the
// others. known-faults.test.ts fails once an `example` keeps its rule, so that the row is deleted with the fault.
export const KNOWN_FAULTS = [
  {
    fault: "a keyed batch's retryAfter restores the burst of events that were all cancelled during its run",
    example: ["keyed batch", "leading", "groupBy", "rateLimit.by", "retryAfter all", "cancel all"],
    rules: ["no run is early"],
    covers: (policy, has) => policy === "keyed batch" && has(/^retryAfter/) && has(/^cancel/),
  },
  {
    fault: "run.dueAt of a flushed retry is that of an earlier flush",
    example: ["withoutOverlapping", "failItem", "flush", "redrive"],
    rules: ["run.dueAt is not before the run was due"],
    covers: (policy, has) =>
      (policy === "withoutOverlapping" || (policy === "none" && has(/^(withoutOverlapping|lock)$/))) && has(/^flush/),
  },
];

export function excusedRules(policy, names) {
  const has = (pattern) => names.some((name) => pattern.test(name));
  return KNOWN_FAULTS.filter(({ covers }) => covers(policy, has)).flatMap(({ rules }) => rules);
}

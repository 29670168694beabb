// The third table: what is refused, and with what reason. Every other combination must be accepted.
import { ALL, allBut, BATCHES, UNIQUES, WINDOWED } from "./policies.js";

const RUN_EVERY_EVENT = ["none", "withoutOverlapping", "keep-all batch"];

/** A row applies if the job has one of the `policies` and all of the `features`, and lacks the feature `unless`. */
export const REFUSALS = [
  { policies: ["keyed batch"], features: ["no key"], reason: /needs a key function/ },
  { policies: RUN_EVERY_EVENT, features: ["version"], reason: /this job runs every event/ },
  { policies: allBut(WINDOWED), features: ["leading"], reason: /leading" is not an option/ },
  { policies: allBut(WINDOWED), features: ["maxWait"], reason: /maxWait" is not an option/ },
  { policies: allBut(WINDOWED), features: ["long maxWait"], reason: /maxWait" is not an option/ },
  { policies: allBut(BATCHES), features: ["maxSize"], reason: /maxSize" is not an option/ },
  { policies: allBut(BATCHES), features: ["groupBy"], reason: /groupBy" is not an option/ },
  { policies: allBut(UNIQUES), features: ["for"], reason: /for" is not an option/ },
  { policies: allBut(WINDOWED), features: ["abortOnNewer"], reason: /Add debounce or batch/ },
  { policies: ALL, features: ["rateLimit.by", "rateLimit.perKey"], reason: /perKey and by exclude each other/ },
  { policies: BATCHES, features: ["rateLimit.by"], unless: "groupBy", reason: /Add batch.groupBy/ },
  { policies: BATCHES, features: ["rateLimit.perKey"], unless: "groupBy", reason: /Add batch.groupBy/ },
  { policies: BATCHES, features: ["concurrency.by"], unless: "groupBy", reason: /Add batch.groupBy/ },
  { policies: allBut(WINDOWED), features: ["window"], reason: /window is for debounce and batch/ },
  { policies: allBut(BATCHES), features: ["cancel all"], reason: /is for a batch job|has keys. Pass one/ },
  { policies: ["keep-all batch"], features: ["cancel"], reason: /keeps every event, so it has no keys/ },
];

export function refusalsOf(policy, names) {
  return REFUSALS.filter(({ policies, features, unless }) => {
    return policies.includes(policy) && features.every((name) => names.includes(name)) && !names.includes(unless);
  });
}

import type { JobSettings } from "../job/settings.js";
import { batch } from "./batch.js";
import { debounce } from "./debounce.js";
import { EACH, SERIAL } from "./every.js";
import type { Rules } from "./rules.js";
import { unique } from "./unique.js";

/** Turns a job's policy into rules, so that the protocol and the consumer never ask which policy a job has. */
export function rulesOf({ policy }: Pick<JobSettings, "policy">): Rules {
  switch (policy.kind) {
    case "debounce":
      return debounce(policy);
    case "batch":
      return batch(policy);
    case "unique":
      return unique(policy);
    case "serial":
      return SERIAL;
    case "each":
      return EACH;
  }
}

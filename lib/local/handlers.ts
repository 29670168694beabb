import type { ConsumerHandler } from "../consumer/handle.js";
import type { Job } from "../job/define-job.js";
import { jobsByName } from "../job/job-set.js";
import { DebounceForError } from "../support/errors.js";

/** Checks that the handlers could be deployed together, and returns their jobs. */
export function jobsOf(handlers: readonly ConsumerHandler[], caller: string): Job[] {
  if (!Array.isArray(handlers) || handlers.some((handler) => typeof handler !== "function" || !handler.job)) {
    throw new DebounceForError("INVALID_ARGUMENT", `${caller} needs a list of what handle(job, fn) returns.`);
  }
  const jobs = handlers.map((handler) => handler.job);
  return [...jobsByName(jobs, caller).values()];
}

/** Stands in for the end of a process, which a local run shares with everything else. */
export function endInvocation(): never {
  throw new DebounceForError("TIMEOUT", "A handler ignored its timeout. In Lambda, its process would now be ended.");
}

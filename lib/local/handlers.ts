import type { ConsumerHandler } from "../consumer/handle.js";
import { identify } from "../consumer/identify.js";
import type { Job } from "../job/define-job.js";
import { jobsByName } from "../job/job-set.js";
import { DebounceForError, invalidArgument, summarize } from "../support/errors.js";

/** What `handle` returned, or a wrapper around it that passes on the event and the context, such as middy. */
export type WrappedHandler = (event: never, context: never) => unknown;

/** Gives each wrapped handler its `job`. What has no consumer in it is left for `jobsOf` to refuse. */
export async function withJobs(handlers: readonly WrappedHandler[]): Promise<readonly ConsumerHandler[]> {
  const withJob = async (handler: WrappedHandler) => {
    if (typeof handler !== "function" || "job" in handler) return handler;
    const job = await identify(handler).catch((cause) => {
      const problem = "A wrapped handler was called with no messages, to learn its job, and threw";
      throw invalidArgument(`${problem}: ${summarize(cause).message}`, cause);
    });
    return Object.assign(async (event: never, context: never) => handler(event, context), { job });
  };
  return (Array.isArray(handlers) ? await Promise.all(handlers.map(withJob)) : handlers) as ConsumerHandler[];
}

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

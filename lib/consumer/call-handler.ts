import type { DeferScope } from "../defer/scope.js";
import { ABORT_GRACE_MS } from "../job/limits.js";
import type { Verdict } from "../policies/retry.js";
import { endsWithin } from "../support/clock.js";
import { formatDuration, parseDuration } from "../support/duration.js";
import { DebounceForError, quote } from "../support/errors.js";
import type { Invocation } from "./invocation.js";
import type { BatchRun, Run } from "./run.js";

/** How a call ended as a whole. */
type CallEnding = Verdict | { type: "retry-after"; delayMs: number };

export interface Call {
  ending: CallEnding;
  /** By the event that the handler was given. */
  failedItems: Map<unknown, Verdict>;
  /** The handler has ignored its signal, and is still going. */
  isHung: boolean;
}

/** Calls the handler under its time limit. It never rejects. */
export async function callHandler(
  { consumer, backend }: Invocation,
  events: unknown[],
  facts: Pick<Run, "key" | "attempt" | "events" | "id">,
  scope: DeferScope,
): Promise<Call> {
  const { runtime, job } = backend;
  const controller = new AbortController();
  const given = new Set(events);
  const failedItems = new Map<unknown, Verdict>();
  let ending: CallEnding | undefined;

  const run: BatchRun<unknown> = {
    ...facts,
    signal: controller.signal,
    retryAfter(delay) {
      ending = { type: "retry-after", delayMs: parseDuration(delay, "The delay of run.retryAfter") };
    },
    failPermanently(error) {
      ending = { type: "failed", error, permanent: true };
    },
    failItem(event, error, { permanent = false } = {}) {
      if (!given.has(event)) {
        const problem = "run.failItem got an event that is not in this batch.";
        throw new DebounceForError("INVALID_ARGUMENT", `${problem} Pass the element itself, not a copy or its key.`);
      }
      failedItems.set(event, { type: "failed", error, permanent });
    },
  };

  const input = consumer.job.batched ? [...events] : events[0];
  const work = runtime
    .userCode(async () => scope.run(() => consumer.handler(input, run)))
    .catch((error) => {
      ending ??= { type: "failed", error, permanent: false };
    });
  if (await endsWithin(runtime.clock, job.timeoutMs, work)) {
    return { ending: ending ?? { type: "succeeded" }, failedItems, isHung: false };
  }

  // A handler that returns after this may only have given up, so the run has failed whatever it does next.
  const problem = `The handler of job ${quote(job.name)} ran past its timeout of ${formatDuration(job.timeoutMs)}.`;
  const error = new DebounceForError("TIMEOUT", `${problem} Raise timeout, or do less in one run.`);
  controller.abort(error);
  const isHung = !(await endsWithin(runtime.clock, ABORT_GRACE_MS, work));
  return { ending: { type: "failed", error, permanent: false }, failedItems, isHung };
}

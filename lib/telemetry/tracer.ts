import { sharedState } from "../support/shared-state.js";
import { type SpanIds, xRayInvocation } from "./traceparent.js";

export interface Tracer {
  /** The caller's span, if that is sampled. */
  current(): SpanIds | undefined;
  start(run: TracedRun): RunSpan | undefined;
}

export interface TracedRun {
  job: string;
  key: string;
  attempt: number;
  events: number;
  /** Its publishes, each once and the newest first. */
  links: SpanIds[];
}

export type RunOutcome = "succeeded" | "failed" | "retry-after" | "aborted";

export interface RunSpan {
  /** Makes the span the parent of those that `work` starts. */
  activate?(work: () => void): void;
  end(outcome: RunOutcome): void;
}

/** With none, X-Ray is used where Lambda has sampled the invocation. */
export const chosen = sharedState<{ tracer?: Tracer }>("tracer", () => ({}));

/** Tracing must never fail a publish or a run. */
export function quietly<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

export function currentSpan(): SpanIds | undefined {
  return quietly(() => (chosen.tracer ? chosen.tracer.current() : xRayInvocation()));
}

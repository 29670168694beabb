// What becomes of an event after an attempt.
import type { EventRow } from "../format/rows.js";
import type { JobSettings } from "../job/settings.js";
import { summarize } from "../support/errors.js";

const DEFAULT_MAX_BACKOFF_MS = 15 * 60_000;

export interface Failure {
  type: "failed";
  error: unknown;
  /** No further attempt is made. */
  permanent: boolean;
  /**
   * Set if the handler threw, timed out or crashed, to the number of events in that run. Any one of them may be to
   * blame. A failure without it is the event's own, from `failItem` or the schema.
   */
  runSize?: number;
}

/** How an attempt at one event ended. `moved`: it did not run, and is now stored where the job's new policy wants it. */
export type AttemptResult = { type: "succeeded" } | Failure | { type: "moved" | "outdated" };

export type Retry = Required<Pick<EventRow, "attempts" | "dueAtMs" | "lastError">>;

export type NextState =
  | Exclude<AttemptResult, Failure>
  | { type: "retry"; retry: Retry }
  /** The event's last attempt has not counted, since others ran with it. It makes that attempt again, alone. */
  | { type: "runAlone" }
  | { type: "dead"; error: unknown };

export const attemptOf = (event: EventRow): number => (event.attempts ?? 0) + 1;

/** The wait after failed attempt number `attempt`. `random` is in [0, 1), and only ever lengthens it. */
export function backoffMs(job: JobSettings, attempt: number, random: number): number {
  const longestMs = job.maxBackoffMs ?? Math.max(job.backoffMs, DEFAULT_MAX_BACKOFF_MS);
  return Math.ceil(Math.min(job.backoffMs * 2 ** (attempt - 1), longestMs) * (1 + random / 4));
}

export const isLastAttempt = (job: JobSettings, event: EventRow): boolean => attemptOf(event) >= job.attempts;

export function nextStateOf(
  job: JobSettings,
  event: EventRow,
  result: AttemptResult,
  nowMs: number,
  random: number,
): NextState {
  if (result.type !== "failed") return result;
  const { error, permanent, runSize = 1 } = result;
  if (permanent) return { type: "dead", error };
  if (isLastAttempt(job, event)) return runSize > 1 ? { type: "runAlone" } : { type: "dead", error };
  const attempts = attemptOf(event);
  const { name, message } = summarize(error);
  // Short, since every later write of the row pays for it.
  const lastError = { name: name.slice(0, 40), message: message.slice(0, 200) };
  return { type: "retry", retry: { attempts, dueAtMs: nowMs + backoffMs(job, attempts, random), lastError } };
}

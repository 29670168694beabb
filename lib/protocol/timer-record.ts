// A head can record one timer that is known to be in SQS. A publisher that finds such a record need not send a timer,
// and the head's other timers drop themselves. That is why a burst costs few messages. All of this file is pure.
import type { TimerIdentity } from "../format/messages.js";
import type { Head } from "../format/rows.js";
import { MAX_DELAY_SECONDS } from "../job/limits.js";
import type { UnsettledState } from "./state.js";

/** How long after its time a timer is still taken to be on its way. After that it may be stalled, or purged. */
export const TIMER_GRACE_MS = 15_000;
/** SQS delays by whole seconds. */
const ROUNDING_MS = 1000;

export type SentTimer = TimerIdentity & { firesAtMs: number };

/** A longer wait than SQS's 900 s takes several timers, one after another. */
export function delaySeconds(atMs: number, nowMs: number): number {
  return Math.min(MAX_DELAY_SECONDS, Math.max(0, Math.ceil((atMs - nowMs) / 1000)));
}

/**
 * A phase is a stretch of a head's life in which a timer that was sent either stays in SQS, or is dropped in favour of
 * the recorded one. A claim ends the phase, since it uses up a timer. `openedBy` alone could not name a phase: a
 * publish that is repeated after a claim would open a second burst with the same token.
 */
export const phaseOf = (head: Head): string => `${head.epoch ?? ""}.${head.openedBy ?? ""}`;

/** The attributes that record this timer in the head's present phase. */
export function recordOf(head: Head, { id, resentAtMs, firesAtMs }: SentTimer): Partial<Head> {
  return {
    queuedTimer: id,
    queuedTimerResentAtMs: resentAtMs,
    queuedTimerPhase: phaseOf(head),
    queuedTimerUntilMs: firesAtMs + TIMER_GRACE_MS,
  };
}

/** The timer that was recorded in the head's present phase. */
export function recordedTimerOf(head: Head): SentTimer | undefined {
  const { queuedTimer: id, queuedTimerResentAtMs: resentAtMs, queuedTimerUntilMs: untilMs = 0 } = head;
  if (id === undefined || head.queuedTimerPhase !== phaseOf(head)) return undefined;
  return { id, resentAtMs, firesAtMs: untilMs - TIMER_GRACE_MS };
}

/** Whether a timer that fires then would not make the head's run late. */
export function isEarlyEnough({ runnableAtMs }: UnsettledState, firesAtMs: number, nowMs: number): boolean {
  return firesAtMs < Math.max(runnableAtMs, nowMs) + ROUNDING_MS;
}

/**
 * The recorded timer, if it fires early enough and is not long overdue. This one rule serves a flush, a full batch, a
 * shorter window, a newer event behind a backoff, and a timer that has stalled: each makes the record unreliable.
 */
export function reliableTimerOf(state: UnsettledState, nowMs: number): SentTimer | undefined {
  const recorded = recordedTimerOf(state.head);
  if (!recorded || nowMs >= recorded.firesAtMs + TIMER_GRACE_MS) return undefined;
  return isEarlyEnough(state, recorded.firesAtMs, nowMs) ? recorded : undefined;
}

/**
 * Whether `timer` is the recorded one, or a later copy of it. Each duplicate delivery makes one more copy with the
 * same id. If the earlier copies counted as recorded too, none would ever be dropped, and they would multiply.
 */
export function isRecorded(timer: TimerIdentity, recorded: TimerIdentity): boolean {
  return timer.id === recorded.id && (timer.resentAtMs ?? 0) >= (recorded.resentAtMs ?? 0);
}

/** Whether the last timer to be recorded, in this phase or an earlier one, was not `timer`. */
export function hasHadOtherTimers(head: Head, timer: TimerIdentity): boolean {
  const { queuedTimer: id, queuedTimerResentAtMs: resentAtMs } = head;
  return id !== undefined && !isRecorded(timer, { id, resentAtMs });
}

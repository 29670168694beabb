// What is done about a timer: by the publisher that may have to send one, and by the consumer that receives one.
// All of it is pure. timers.ts and consumer/follow-timer.ts carry the decisions out, and `replay` models them.
import type { HeadMessage, Permit, TimerIdentity } from "../format/messages.js";
import type { Parking, WaitingHead } from "../format/rows.js";
import { MAX_ALLOWANCE_MS } from "./limiter/capacity.js";
import { hasObsoleteParking, type State, type UnsettledState } from "./state.js";
import { isRecorded, recordedTimerOf, reliableTimerOf } from "./timer-record.js";

/** A timer is sent for `atMs`. */
export interface Send {
  head: WaitingHead;
  atMs: number;
  /** Another timer is recorded and cannot be relied on. Its record is forgotten before the send. */
  forgetsRecord: boolean;
  /** The new timer is recorded after the send. */
  records: boolean;
}

export type Drop = { type: "drop"; reason: "nothing waits" | "superseded" };
export type Resend = { type: "resend" } & Send;

export type Decision =
  | Drop
  | Resend
  /** Take the lease, and run. */
  | { type: "claim"; head: WaitingHead }
  /** The wait is long: park the head among the job's scheduled runs, where it needs no timer. */
  | { type: "schedule"; head: WaitingHead; untilMs: number }
  /** The head is parked and needs no timer, provided that its entry really is in the wait queue. */
  | { type: "confirmParking"; head: WaitingHead; parking: Parking };

export interface Circumstances {
  nowMs: number;
  /** False if the invocation has too little time left for a run, or is kept for a run that must be alone. */
  canRunHere: boolean;
  /** Another head runs alone in this invocation. The message comes again at once: it cannot spin, since that run goes ahead. */
  isExcluded?: boolean;
  /** Whether this head may wait among the scheduled runs. */
  canSchedule: boolean;
}

/** A timer or a permit. Only the second has `permit`. */
type TimerOrPermit = Pick<HeadMessage, "type"> & { permit?: Permit };

/** A longer wait costs less among the scheduled runs than in timers. */
const SCHEDULE_AFTER_MS = 3_600_000;
/** The delay of a message that is left to another invocation. */
const SOON_MS = 1000;

/**
 * For a consumer. The head's state alone says whether to run. The message's token does not matter: any timer that
 * finds the head due runs the event that is in the head by then, which is the newest.
 */
export function decide(state: State, message: TimerIdentity & TimerOrPermit, when: Circumstances): Decision {
  const { nowMs, canRunHere, isExcluded, canSchedule } = when;
  if (state.name === "settled") return { type: "drop", reason: "nothing waits" };
  const { head, runnableAtMs } = state;

  if (state.name === "waiting" && canSchedule && runnableAtMs >= nowMs + SCHEDULE_AFTER_MS) {
    return { type: "schedule", head, untilMs: runnableAtMs };
  }
  if (state.name === "waiting" || state.name === "running") return decideEarlyTimer(state, message, nowMs);
  if (state.name === "parked" && message.type !== "permit") {
    return { type: "confirmParking", head, parking: state.parking };
  }
  if (canRunHere) return { type: "claim", head };
  const atMs = isExcluded ? nowMs : nextTryAtMs(message, nowMs);
  return { type: "resend", head, atMs, forgetsRecord: false, records: false };
}

/**
 * When a message should come again if its invocation has too little time, or its head keeps changing. That is a second
 * from now, so that it does not spin. But a permit would miss its reserved start in that second, or leave its slot idle.
 * So it comes again at once, until it is later than any rate allows a start to be.
 */
export function nextTryAtMs({ permit }: TimerOrPermit, nowMs: number): number {
  const hasReservation = permit?.reserved !== undefined && nowMs < permit.atMs + MAX_ALLOWANCE_MS;
  return hasReservation ? nowMs : nowMs + SOON_MS;
}

/**
 * For a timer that cannot start a run now. It is dropped only if another timer is recorded and reliable. A stale token
 * is no reason to drop it, since the newer publisher may have died before it sent its own timer. Nor is a run under
 * way: if that run crashes, this timer may be the only one left to start it again.
 */
export function decideEarlyTimer(state: UnsettledState, timer: TimerIdentity, nowMs: number): Drop | Resend {
  const { head, runnableAtMs } = state;
  const reliable = reliableTimerOf(state, nowMs);
  if (reliable && !isRecorded(timer, reliable)) return { type: "drop", reason: "superseded" };

  const recorded = recordedTimerOf(head);
  return {
    type: "resend",
    head,
    atMs: runnableAtMs,
    forgetsRecord: recorded !== undefined && !isRecorded(timer, recorded),
    // A record is what makes other timers drop themselves. The timer of the burst's opener is usually the only one,
    // and recording it would waste a write.
    records: recorded !== undefined || head.openedBy !== timer.id,
  };
}

/**
 * For a publisher that has written `token` into the head. Returns the timer to send, unless a recorded one will do.
 * That the burst was open already proves nothing, since its opener may have died before it sent a timer.
 */
export function decidePublisherTimer(state: UnsettledState, token: string, nowMs: number): Send | undefined {
  const { head, runnableAtMs } = state;
  // A timer that finds its head parked is dropped, though it stays recorded.
  if (reliableTimerOf(state, nowMs) && !hasObsoleteParking(head)) return undefined;
  return {
    head,
    atMs: runnableAtMs,
    forgetsRecord: recordedTimerOf(head) !== undefined,
    // The opener leaves the recording to the next publish, so that publishing a lone event is one write.
    records: head.openedBy !== token,
  };
}

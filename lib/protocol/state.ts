// What a head's attributes mean, and which timers can be relied on. All of it is pure.
import type { Timer, TimerIdentity } from "../format/messages.js";
import { type Head, type HoldReason, isWaiting, type Parking, type WaitingHead } from "../format/rows.js";
import { MAX_DELAY_SECONDS } from "../job/limits.js";
import type { Due, Rules } from "../policies/rules.js";

export type WaitReason = Due["reason"] | HoldReason | "delay" | "flush";

export type State =
  | { name: "settled" }
  | { name: "running"; head: WaitingHead; untilMs: number }
  | { name: "waiting"; head: WaitingHead; untilMs: number; reason: WaitReason }
  | { name: "parked"; head: WaitingHead; parking: Parking }
  | { name: "due"; head: WaitingHead; sinceMs: number };

export function stateOf(rules: Rules, head: Head | undefined, nowMs: number): State {
  if (!isWaiting(head)) return { name: "settled" };
  const { leaseUntilMs = 0, parking } = head;
  if (leaseUntilMs > nowMs) return { name: "running", head, untilMs: leaseUntilMs };
  const { atMs, reason } = dueOf(rules, head);
  if (atMs > nowMs) return { name: "waiting", head, untilMs: atMs, reason };
  if (parking && parking.reason !== "calendar") return { name: "parked", head, parking };
  return { name: "due", head, sinceMs: Math.max(atMs, leaseUntilMs) };
}

/** Whether a run is under way, or has died and its lease has not run out yet. */
export const isLeased = (head: Head | undefined, nowMs: number): boolean => (head?.leaseUntilMs ?? 0) > nowMs;

/** When the row's events are due, and why then. */
export function dueOf(rules: Rules, head: WaitingHead): { atMs: number; reason: WaitReason } {
  const { dueAtMs, flushedAtMs, heldUntilMs = 0, heldBy } = head;
  let due: { atMs: number; reason: WaitReason };
  if (dueAtMs !== undefined) due = { atMs: dueAtMs, reason: head.attempts ? "retry" : "delay" };
  else if (flushedAtMs !== undefined) due = { atMs: flushedAtMs, reason: "flush" };
  else due = rules.due(head);
  return heldBy && heldUntilMs > due.atMs ? { atMs: heldUntilMs, reason: heldBy } : due;
}

/** When the row can next be claimed. */
export function runnableAtMs(rules: Rules, head: WaitingHead): number {
  return Math.max(dueOf(rules, head).atMs, head.leaseUntilMs ?? 0);
}

/** Whether the row would still be due if another event arrived now, as at `maxWait`. */
export function staysDue(rules: Rules, head: WaitingHead, nowMs: number): boolean {
  const next = { ...head, lastAtMs: nowMs, firstAtMs: head.firstAtMs ?? nowMs, dueAtMs: undefined, windowMs: Infinity };
  return head.dueAtMs === undefined && dueOf(rules, next).atMs <= nowMs;
}

/** For a row with no live lease: one of its runs never reported back, so an event may kill its process. */
export const isSuspect = (head: Head): boolean => head.lease !== undefined || head.suspect === true;

/** The row as a `lone` timer's publisher left it. A claim's condition tells whether it is still so. */
export function presumedHead({ token, lone }: Timer): Omit<WaitingHead, "pk" | "sk" | "format"> | undefined {
  return lone && { token, openedBy: token, epoch: lone.epoch, firstAtMs: lone.atMs, lastAtMs: lone.atMs };
}

/** Whether `presumedHead` would give all that a claim needs to know of this row. */
export function isLone(head: WaitingHead): boolean {
  const { lease, suspect, parking, heldBy, dueAtMs, flushedAtMs, windowMs, quietAtMs } = head;
  const isPlain = [lease, suspect, parking, heldBy, dueAtMs, flushedAtMs, windowMs, quietAtMs].every(
    (v) => v === undefined,
  );
  return isPlain && head.openedBy === head.token && head.firstAtMs === head.lastAtMs;
}

/** How many lone events a consumer must see before it presumes again. A wasted claim costs as much as five reads. */
export const doubtAfter = (doubt: number, wasLone: boolean): number => (wasLone ? Math.max(0, doubt - 1) : 8);

/** How long after its time a timer is still taken to be on its way. Then it may be stalled, or purged. */
export const TIMER_GRACE_MS = 15_000;
/** SQS delays by whole seconds. */
const ROUNDING_MS = 1000;

/** A longer wait than SQS's 900 s takes several timers, one after another. */
export function delaySeconds(atMs: number, nowMs: number): number {
  return Math.min(MAX_DELAY_SECONDS, Math.max(0, Math.ceil((atMs - nowMs) / 1000)));
}

/**
 * Within one phase, a timer that has been sent stays queued or gives way to the recorded one. The opener's token
 * alone cannot name a phase: a publish that is repeated after a claim would open a second burst with it.
 */
export const phaseOf = (head: Head): string => `${head.epoch ?? ""}.${head.openedBy ?? ""}`;

export type QueuedTimer = TimerIdentity & { firesAtMs: number };

export function queuedTimerOf(head: Head): QueuedTimer | undefined {
  const { queuedTimer: id, queuedTimerResentAtMs: resentAtMs, queuedTimerUntilMs: untilMs = 0 } = head;
  if (id === undefined || head.queuedTimerPhase !== phaseOf(head)) return undefined;
  return { id, resentAtMs, firesAtMs: untilMs - TIMER_GRACE_MS };
}

export function isEarlyEnough(rules: Rules, head: WaitingHead, firesAtMs: number, nowMs: number): boolean {
  return firesAtMs < Math.max(runnableAtMs(rules, head), nowMs) + ROUNDING_MS;
}

/**
 * The recorded timer, if it fires early enough and is not long past. This one rule serves a flush, a full batch, a
 * shorter window, a newer event behind a backoff, and a timer that has stalled.
 */
export function reliableTimer(rules: Rules, head: WaitingHead, nowMs: number): QueuedTimer | undefined {
  const queued = queuedTimerOf(head);
  if (!queued || nowMs >= queued.firesAtMs + TIMER_GRACE_MS) return undefined;
  return isEarlyEnough(rules, head, queued.firesAtMs, nowMs) ? queued : undefined;
}

/** Each duplicate delivery makes one more copy of a timer. Unless the earlier ones gave way, they would multiply. */
export function isRecorded(timer: TimerIdentity, queued: TimerIdentity): boolean {
  return timer.id === queued.id && (timer.resentAtMs ?? 0) >= (queued.resentAtMs ?? 0);
}

/** Whether the last timer to be recorded, in any phase, was not this one. */
export function hasHadOthers({ queuedTimer: id, queuedTimerResentAtMs: resentAtMs }: Head, timer: TimerIdentity) {
  return id !== undefined && !isRecorded(timer, { id, resentAtMs });
}

/**
 * Whether a timer that has come too early can be dropped. A stale token or a run under way is no reason: the newer
 * publisher may have died before sending its own, and this may be a copy of the message that would retry that run.
 */
export function givesWay(rules: Rules, head: WaitingHead, timer: TimerIdentity, nowMs: number): boolean {
  const queued = reliableTimer(rules, head, nowMs);
  return queued !== undefined && !isRecorded(timer, queued);
}

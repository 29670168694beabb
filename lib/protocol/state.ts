// What a head's attributes mean: whether it waits, until when, and why. All of it is pure.
import { type Address, SET_ROW, waitQueueOf } from "../format/address.js";
import { type Head, isWaiting, type Parking, type WaitingHead } from "../format/rows.js";
import type { JobSettings } from "../job/settings.js";
import { rulesOf } from "../policies/index.js";
import { type DueRules, onArrival, type WaitReason } from "../policies/rules.js";

export type State = { name: "settled" } | UnsettledState;

export type UnsettledState = {
  head: WaitingHead;
  /** When the head can be claimed: once it is due, and its last lease has ended. */
  runnableAtMs: number;
} & (
  | { name: "running"; leaseUntilMs: number }
  | { name: "waiting"; reason: WaitReason }
  | { name: "parked"; parking: Parking }
  | { name: "due" }
);

/** The rules that say when this head is due. A wait queue's head has no policy: it is due whenever it is woken. */
export function dueRulesAt(job: JobSettings, address: Address): DueRules {
  return waitQueueOf(address) === undefined ? rulesOf(job) : { due: onArrival };
}

export function stateOf(rules: DueRules, head: WaitingHead, nowMs: number): UnsettledState;
export function stateOf(rules: DueRules, head: Head | undefined, nowMs: number): State;
export function stateOf(rules: DueRules, head: Head | undefined, nowMs: number): State {
  if (!isWaiting(head)) return { name: "settled" };
  const { leaseUntilMs = 0, parking } = head;
  const { atMs, reason } = dueOf(rules, head);
  const runnableAtMs = Math.max(atMs, leaseUntilMs);
  // A lease that has run out counts for nothing here, which is how the event of a crashed run becomes due again.
  if (leaseUntilMs > nowMs) return { name: "running", head, runnableAtMs, leaseUntilMs };
  if (atMs > nowMs) return { name: "waiting", head, runnableAtMs, reason };
  // A scheduled run was parked only until its time, so it needs no permit now.
  if (parking && parking.reason !== "calendar" && !hasObsoleteParking(head))
    return { name: "parked", head, runnableAtMs, parking };
  return { name: "due", head, runnableAtMs };
}

/** Whether a newer event has changed where the parked run belongs, as with another tenant, limit or priority. */
export function hasObsoleteParking({ parking, terms = "" }: Head): boolean {
  return parking?.terms !== undefined && parking.terms !== terms;
}

/** When the head's events are due, and why then. */
export function dueOf(rules: DueRules, head: WaitingHead): { atMs: number; reason: WaitReason } {
  const { dueAtMs, dueSinceMs, runByMs = Infinity, leaseUntilMs = Infinity, heldUntilMs = 0, heldBy } = head;
  let due: { atMs: number; reason: WaitReason };
  if (dueAtMs !== undefined) due = { atMs: dueAtMs, reason: head.attempts ? "retry" : "delay" };
  else if (dueSinceMs !== undefined) due = { atMs: dueSinceMs, reason: "dueSince" };
  else due = rules.due(head);

  // These two only concern a batch, and can only bring its run forward. The second is for a run that never ends its
  // claim: its events were due, and the window of a newer event must not put them off.
  if (runByMs <= due.atMs) due = { atMs: runByMs, reason: "runBy" };
  const isClaimedBatch = isBatchHead(rules, head) && head.claimedToken !== undefined;
  if (isClaimedBatch && leaseUntilMs < due.atMs) due = { atMs: leaseUntilMs, reason: "dueSince" };

  return heldBy && heldUntilMs > due.atMs ? { atMs: heldUntilMs, reason: heldBy } : due;
}

/** A batch job can also have heads of other layouts, from before a change of its policy. */
export const isBatchHead = (rules: DueRules, { sk }: Head): boolean => rules.batch !== undefined && sk === SET_ROW;

/** Whether the head would still be due if another event arrived now, as it is once `maxWait` has passed. */
export function staysDue(rules: DueRules, head: WaitingHead, nowMs: number): boolean {
  const next = { ...head, lastAtMs: nowMs, firstAtMs: head.firstAtMs ?? nowMs, windowMs: Infinity };
  return head.dueAtMs === undefined && dueOf(rules, next).atMs <= nowMs;
}

/** Whether a run is under way, or has crashed and its lease has not run out yet. */
export const isLeased = (head: Head | undefined, nowMs: number): boolean => (head?.leaseUntilMs ?? 0) > nowMs;

/**
 * For a head with no live lease: whether one of its events may be what killed a process. A run removes its lease
 * when it ends. So a lease that has run out and is still there belongs to a run that crashed, or whose handler hung.
 */
export const hasCrashed = (head: Head): boolean => head.lease !== undefined || head.crashed === true;

/** Starts the token that `cancel` writes, which tells a cancelled head from one whose event has run. */
export const CANCELLED_PREFIX = "cancelled-";
export const wasCancelled = ({ token }: Head): boolean => token.startsWith(CANCELLED_PREFIX);

/** Whether the head waits because a run has called `retryAfter`, or because the runs of its batch keep failing. */
export function isHeldForRetry({ heldBy, heldUntilMs = 0 }: Head, nowMs: number): boolean {
  return (heldBy === "retryAfter" || heldBy === "retry") && heldUntilMs > nowMs;
}

import type { TimerIdentity } from "../format/messages.js";
import type { Head } from "../format/rows.js";
import type { Policy } from "../job/settings.js";
import { dueAtMs } from "./timing.js";

export type WaitingHead = Head & { lastAtMs: number };

export function isWaiting(head: Head | undefined): head is WaitingHead {
  return head?.lastAtMs !== undefined;
}

export function isLeased(head: Head, nowMs: number): boolean {
  return (head.leaseUntilMs ?? 0) > nowMs;
}

/** For a row with no live lease: its last run never reported back, so its event may be one that kills the process. */
export function isSuspect(head: Head): boolean {
  return head.lease !== undefined || head.suspect === true;
}

/** When the row can next be claimed. */
export function runnableAtMs(policy: Policy, head: WaitingHead): number {
  return Math.max(dueAtMs(policy, head), head.leaseUntilMs ?? 0);
}

/**
 * Within one phase, a timer that has been sent stays queued or gives way to a marked one. The round alone cannot
 * name a phase: a publish that the SDK repeats after a claim would open a second round with the same token.
 */
export function phaseOf(head: Head): string {
  return `${head.turn ?? ""}.${head.round ?? ""}`;
}

export function hasMark(head: Head): boolean {
  return head.markPhase === phaseOf(head);
}

/** The id of a timer that can be relied on. Trust runs out, so that a key heals after its queue was purged. */
export function trustedMark(head: Head, nowMs: number): string | undefined {
  return hasMark(head) && nowMs < (head.markUntilMs ?? 0) ? head.mark : undefined;
}

export type Decision =
  | { type: "run"; head: WaitingHead }
  | { type: "wait"; head: WaitingHead; untilMs: number }
  | { type: "drop"; reason: "nothing waits" | "superseded" };

/**
 * What a consumer does with a timer. A stale token or a run under way is no reason to drop it: the newer publisher
 * may have died before sending its own, and this may be a copy of the very message that would retry that run.
 */
export function decide(policy: Policy, head: Head | undefined, timer: TimerIdentity, nowMs: number): Decision {
  if (!isWaiting(head)) return { type: "drop", reason: "nothing waits" };
  const atMs = runnableAtMs(policy, head);
  return atMs <= nowMs ? { type: "run", head } : waitOrGiveWay(head, timer, atMs, nowMs);
}

/** Each duplicate delivery makes one more copy of a timer. Unless the earlier ones gave way, they would multiply. */
export function waitOrGiveWay(head: WaitingHead, timer: TimerIdentity, untilMs: number, nowMs: number) {
  const mark = trustedMark(head, nowMs);
  const isEarlierCopy = (timer.resentAtMs ?? 0) < (head.markResentAtMs ?? 0);
  return mark !== undefined && (mark !== timer.id || isEarlierCopy)
    ? ({ type: "drop", reason: "superseded" } as const)
    : ({ type: "wait", head, untilMs } as const);
}

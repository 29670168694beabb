// When the dispatcher looks again at a run that a limit blocks, unless a freed slot or a waiter that goes wakes it sooner.
// Too early a time costs rounds while the run waits, and too late a time is what a lost wake-up costs. All of it is pure.
import type { Waiter } from "../../../format/limiter-rows.js";
import { isSlots, type Limit } from "../limits.js";
import type { Blocked } from "../start-time.js";
import { DISPATCH_AHEAD_MS, LAPSE_MS } from "../waiters.js";

export interface NextLook extends Required<Pick<Waiter, "dueAtMs" | "patienceMs">> {
  /** How long before a rate has capacity the dispatcher must look. */
  earlyMs: number;
}

/** Behind another job at a limit of the whole job, only a fault keeps a waiter from being woken. */
const LOST_WAKE_MS = 20_000;

/** `leadMs` is how far ahead the job's permits must be, at the least. */
export function nextLookAt(blocked: Blocked, { leadMs, nowMs }: { leadMs: number; nowMs: number }): NextLook {
  const { charge, capacityMs, canPlanAhead, ahead } = blocked;
  const earlyMs = canPlanAhead ? DISPATCH_AHEAD_MS : leadMs;
  const forCapacityMs = capacityMs - (isSlots(charge.limit) ? 0 : earlyMs);
  const expectedMs = Math.max(forCapacityMs, ...ahead.map((waiter) => expectedAtMs(waiter, nowMs)));
  const dueAtMs = Math.max(forCapacityMs, ...ahead.map((waiter) => goneByMs(waiter, charge.limit, nowMs)));
  return { dueAtMs, patienceMs: dueAtMs - expectedMs, earlyMs };
}

/**
 * When a waiter should be served. Its own patience is left out. Otherwise the times of two jobs that take turns, each
 * behind the other, would grow with every turn.
 */
function expectedAtMs({ dueAtMs, patienceMs = 0 }: Waiter, nowMs: number): number {
  return Math.max(nowMs, dueAtMs - patienceMs);
}

/** When the run behind a waiter stops counting on being woken by it. */
function goneByMs(waiter: Waiter, limit: Limit, nowMs: number): number {
  const expectedMs = expectedAtMs(waiter, nowMs);
  // A waiter of release 0.2 can be left behind by a run that a dispatcher has served, and then wakes nobody.
  if (limit.scope !== "job" || waiter.isOfOldQueue) return expectedMs + LAPSE_MS;
  // A slot is expected when its lease runs out, which is itself long after the wake-up that should come.
  return isSlots(limit) ? Math.max(nowMs + LOST_WAKE_MS, expectedMs + LAPSE_MS) : expectedMs + LOST_WAKE_MS;
}

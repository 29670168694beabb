// When the dispatcher looks again at a run that a limit blocks. A slot that is freed, or a waiter that goes, wakes it
// sooner, so behind other waiters this time matters only if that wake-up is lost. All of it is pure.
import type { Backend } from "../../../aws/backend.js";
import type { LimitState, Waiter } from "../../../format/limiter-rows.js";
import { leaseMsOf } from "../../../job/limits.js";
import { capacityAtMs } from "../capacity.js";
import { isSlots, type Limit } from "../limits.js";
import type { Blocked } from "../start-time.js";
import { DISPATCH_AHEAD_MS, LAPSE_MS } from "../waiters.js";

export interface NextLook {
  /** When the dispatcher looks at the run again, unless it is woken sooner. */
  dueAtMs: number;
  /** How long before a rate has capacity it must look. */
  earlyMs: number;
}

interface Circumstances {
  job: Backend["job"];
  /** Of the row that blocks the run. */
  state: LimitState;
  /** How far ahead the job's permits must be, at the least. */
  leadMs: number;
  nowMs: number;
}

/** Behind another job at a limit of the whole job, only a fault keeps a waiter from being woken. */
const LOST_WAKE_MS = 20_000;

export function nextLookAt(
  { charge: { limit }, capacityMs, canPlanAhead, ahead }: Blocked,
  when: Circumstances,
): NextLook {
  const earlyMs = canPlanAhead ? DISPATCH_AHEAD_MS : when.leadMs;
  // A waiter of release 0.2 can be left behind by a run that a dispatcher has served, and then wakes nobody.
  const patienceMs = ({ isOfOldQueue }: Waiter) => (limit.scope === "job" && !isOfOldQueue ? LOST_WAKE_MS : LAPSE_MS);
  const goneByMs = (waiter: Waiter) => Math.max(when.nowMs, expectedAtMs(waiter, limit, when)) + patienceMs(waiter);
  return { dueAtMs: Math.max(capacityMs - (isSlots(limit) ? 0 : earlyMs), ...ahead.map(goneByMs)), earlyMs };
}

/**
 * When a waiter that is ahead should be served. The `dueAtMs` of another job's waiter can include that job's patience with
 * this one. Taken as it is, the times of two jobs that take turns would grow with each turn, and so would the cost of a fault.
 */
function expectedAtMs(waiter: Waiter, limit: Limit, { job, state, nowMs }: Circumstances): number {
  if (waiter.job === job.name) return waiter.dueAtMs;
  const waitsForThisRate = !isSlots(limit) && !waiter.waitsElsewhere;
  return Math.min(waiter.dueAtMs, waitsForThisRate ? capacityAtMs(state, limit, waiter.cost) : nowMs + leaseMsOf(job));
}

// How tenants take turns across the jobs that share a limit. Each job's index has its own tenants' turns, and the limit's
// row has the last turns of all. All of it is pure.
import type { LimitState, Rank, Turn, Waiter } from "../../format/limiter-rows.js";
import { sizeOf } from "./capacity.js";
import type { Limit } from "./limits.js";

/**
 * Between jobs, the order is kept to this many milliseconds. If it were exact, two jobs with a busy bucket would need
 * a round for each run.
 */
export const BETWEEN_JOBS_MS = 1000;
/** A row keeps this many of the latest turns, and any older one of a waiter. That keeps it near one write unit. */
const MAX_TURNS = 12;

export function recordTurns(state: LimitState, turns: Turn[]): void {
  for (const turn of turns) state.turns = [...state.turns.filter(({ turnId }) => turnId !== turn.turnId), turn];
}

/** The turns that are worth storing. A row with no waiter needs none: a run that comes later is ordered by its arrival. */
export function turnsToKeep({ turns, waiters }: LimitState): Turn[] {
  const latest = waiters.length > 0 ? turns.slice(-MAX_TURNS) : [];
  return turns.filter((turn) => latest.includes(turn) || waiters.some(({ turnId }) => turnId === turn.turnId));
}

/**
 * A tenant's turn in one job counts in the others, so its runs are all ordered by the last of its turns.
 * Say that tenant A has a run in job 1 from second 0, and has just had a turn in job 2, at second 9. Its run in job 1 then
 * stands at 9. But if tenant B waits behind it in job 1 since second 4, it stands at 4, its `maxOrderMs`: the one waiter of
 * job 1 stands for B too, whom A's turn must not put back.
 */
export function sharedOrderMs({ orderMs, turnId, maxOrderMs = Infinity }: Rank, turns: Turn[]): number {
  const lastTurnMs = Math.max(...turns.filter((turn) => turn.turnId === turnId).map((turn) => turn.orderMs));
  return Math.max(orderMs, Math.min(maxOrderMs, lastTurnMs));
}

/**
 * The order that a turn gives its tenant. By this process's clock it is `byClockMs`. But another tenant's turn may have
 * been in the same millisecond, or by a clock that is a little ahead, and the new turn must still come after it.
 * A job that waits alone needs no such care, since its index keeps equal orders in the sequence of their turns.
 */
export function orderAfterTurn(states: LimitState[], run: Pick<Waiter, "job" | "turnId">, byClockMs: number): number {
  const othersMs = states
    .filter(({ waiters }) => waiters.some(({ job }) => job !== run.job))
    .flatMap(({ turns }) => turns)
    .filter(({ turnId, orderMs }) => turnId !== run.turnId && orderMs < byClockMs + BETWEEN_JOBS_MS)
    .map(({ orderMs }) => orderMs + 1);
  return Math.max(byClockMs, ...othersMs);
}

/**
 * How much of a limit a tenant may take in one round before it yields to a tenant of another job, since that takes
 * another round. It is a second of a rate, or half of the slots.
 */
export function mostCostInTurn(state: LimitState, limit: Limit): number {
  const size = sizeOf(state, limit) ?? 1;
  return limit.perMs === undefined ? size / 2 : (size * BETWEEN_JOBS_MS) / limit.perMs;
}

/** A turn of several runs may pass only a waiter of another tenant, in another job, that has had a turn too. */
export function mayBePassedByLongTurn(
  { turns }: LimitState,
  waiter: Waiter,
  run: Pick<Waiter, "job" | "turnId">,
): boolean {
  const hasHadTurn = turns.some(({ turnId, orderMs }) => turnId === waiter.turnId && orderMs >= waiter.positionMs);
  return hasHadTurn && waiter.job !== run.job && waiter.turnId !== run.turnId;
}

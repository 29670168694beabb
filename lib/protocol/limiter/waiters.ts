// Who goes first at one row of a limit. Each job lists there its first run that waits for the row. All of it is pure.
import type { LimitState, Rank, Turn, Waiter } from "../../format/limiter-rows.js";
import { capacityAtMs, sizeOf } from "./capacity.js";
import { isSlots, type Limit } from "./limits.js";
import { BETWEEN_JOBS_MS, sharedOrderMs } from "./turns.js";

/** A waiter whose dispatcher is this late can be passed. */
export const LAPSE_MS = 5000;
/** A round comes this long before a rate has capacity, so that its permits arrive in time. */
export const DISPATCH_AHEAD_MS = 3000;

/** The two ends of a waiter's `wakeBeforeMs`. */
export const NO_WAKE = 0;
export const ALWAYS_WAKE = Number.MAX_SAFE_INTEGER;

export type Contender = Rank & Pick<Waiter, "job" | "queue">;

export function liveWaiters({ waiters }: LimitState, nowMs: number): Waiter[] {
  return waiters.filter(({ dueAtMs }) => dueAtMs + LAPSE_MS > nowMs);
}

/** The waiters that keep a run of this job from passing them. */
export function waitersInTheWay(state: LimitState, job: string, nowMs: number): Waiter[] {
  return liveWaiters(state, nowMs).filter((waiter) => waiter.job === job || waiter.fromMs <= nowMs);
}

export function waiterOf({ waiters }: LimitState, job: string): Waiter | undefined {
  return waiters.find((waiter) => waiter.job === job && !waiter.isOfOldQueue);
}

/** Puts `waiter` in place of the job's, or with none only removes that. */
export function setWaiter(state: LimitState, job: string, waiter?: Waiter): void {
  const own = waiterOf(state, job);
  state.waiters = [...state.waiters.filter((other) => other !== own), ...(waiter ? [{ ...waiter }] : [])];
}

/** Negative if `a` is ahead of `b`. */
function compareRanks(a: Contender, b: Contender, turns: Turn[]): number {
  const unitMs = a.job === b.job ? 1 : BETWEEN_JOBS_MS;
  const roundUp = (ms: number) => (Math.floor(ms / unitMs) + 1) * unitMs - 1;
  // Only arrivals are rounded. If turns were, the older of two backlogs would win every tie, and take nearly all.
  const orderOf = (rank: Rank) => {
    const orderMs = sharedOrderMs(rank, turns);
    return orderMs > rank.positionMs ? orderMs : roundUp(orderMs);
  };
  return orderOf(a) - orderOf(b) || roundUp(a.positionMs) - roundUp(b.positionMs);
}

/** The waiters that `run` must not pass. One of its own job wins a tie, or the two would displace each other for ever. */
export function waitersAhead(state: LimitState, run: Contender, nowMs: number): Waiter[] {
  const others = waitersInTheWay(state, run.job, nowMs).filter(
    ({ job, queue }) => job !== run.job || queue !== run.queue,
  );
  return others.filter((other) => compareRanks(other, run, state.turns) < (other.job === run.job ? 1 : 0));
}

/** What the waiters ahead of a run mean for it. */
export interface Obstacles {
  /** The run must not pass these. */
  ahead: Waiter[];
  /** It may pass the others, if it leaves this much of the limit for them. */
  keptCost: number;
}

export function obstaclesOf(
  state: LimitState,
  limit: Limit,
  run: Pick<Waiter, "job" | "cost">,
  ahead: Waiter[],
): Obstacles {
  const passable = ahead.filter(({ job, waitsElsewhere }) => waitsElsewhere && job !== run.job);
  const keptCost = passable.reduce((sum, { cost }) => sum + cost, 0);
  if (run.cost + keptCost > (sizeOf(state, limit) ?? 1)) return { ahead, keptCost: 0 };
  return { ahead: ahead.filter((waiter) => !passable.includes(waiter)), keptCost };
}

/**
 * A turn puts a waiter back only in the rows that record it. In another row the waiter can still be ahead of the very run that
 * it waits for here, and then neither would be woken. So it is woken, and its round lists it with the new order in all rows.
 */
function mayWaitInCircle(waiter: Waiter, ahead: Waiter[], turns: Turn[]): boolean {
  return sharedOrderMs(waiter, turns) > waiter.orderMs && ahead.some(({ waitsElsewhere }) => waitsElsewhere);
}

/**
 * If the row has capacity for its first waiter sooner than that expects, makes the waiter due for it. So it does for those
 * that may wait in a circle. Returns the waiters to wake.
 */
export function advanceWaiters(state: LimitState, limit: Limit, nowMs: number): Waiter[] {
  const live = liveWaiters(state, nowMs);
  const present = live.filter(({ fromMs }) => fromMs <= nowMs);
  const aheadOf = (waiter: Waiter) => present.filter((other) => compareRanks(other, waiter, state.turns) < 0);
  const wakeable = live
    .filter(({ wakeBeforeMs }) => wakeBeforeMs !== NO_WAKE)
    .sort((a, b) => Math.max(nowMs, a.fromMs) - Math.max(nowMs, b.fromMs));

  const first = wakeable
    .map((waiter) => ({ waiter, ...obstaclesOf(state, limit, waiter, aheadOf(waiter)) }))
    .find(({ ahead }) => ahead.length === 0);
  const inCircle = wakeable
    .filter((each) => mayWaitInCircle(each, aheadOf(each), state.turns))
    .map((waiter) => ({ waiter, keptCost: 0 }));
  const candidates = first ? [...inCircle, first] : inCircle;
  return candidates.filter((each) => advance(state, limit, each, nowMs)).map(({ waiter }) => waiter);
}

/** Makes the waiter due for when the row has capacity for it and for `keptCost`. Returns false if that is no sooner. */
function advance(
  state: LimitState,
  limit: Limit,
  { waiter, keptCost }: { waiter: Waiter; keptCost: number },
  nowMs: number,
): boolean {
  const cost = waiter.cost + keptCost;
  // The owner of a slot that is still taken will free it, and wake the waiter then.
  if (isSlots(limit) && capacityAtMs({ ...state, heldUntilMs: undefined }, limit, cost) > nowMs) return false;

  const capacityMs = capacityAtMs(state, limit, cost);
  const dueAtMs = Math.max(nowMs, waiter.fromMs, capacityMs - (isSlots(limit) ? 0 : DISPATCH_AHEAD_MS));
  if (capacityMs >= waiter.wakeBeforeMs || dueAtMs >= waiter.dueAtMs) return false;
  Object.assign(waiter, { dueAtMs, patienceMs: 0, wakeBeforeMs: capacityMs });
  return true;
}

// How much capacity a limit has, and which wait queue gets it next. All of it is pure.
import { decodeLimitState, type LimitState, type Reservation, type Waiter } from "../../format/limiter-rows.js";
import type { Limit } from "./limits.js";

/** A wait queue whose dispatch round is this late loses its turn. */
export const TURN_MS = 5000;
/** A dispatch round comes this long before a rate has capacity, so that its permits arrive in time. */
const DISPATCH_AHEAD_MS = 3000;
/** Keeps a rate's row to one write unit, whatever the limit. */
const MAX_RATE_RESERVATIONS = 40;
/** Costs may be fractions, whose sums are not exact. */
const EPSILON = 1e-9;

/** Reads a row's state, without the reservations, waiters and hold that have ended. */
export function openLimitState(json: string | undefined, { perMs = 0 }: Limit, nowMs: number): LimitState {
  const { reservations, waiters, heldUntilMs = 0 } = decodeLimitState(json ?? "{}", perMs);
  return {
    reservations: reservations.filter(({ untilMs }) => untilMs > nowMs),
    waiters: waiters.filter(({ dueAtMs }) => dueAtMs + TURN_MS > nowMs),
    heldUntilMs: heldUntilMs > nowMs ? heldUntilMs : undefined,
  };
}

/** When everything in the state has ended. */
export function idleAtMs({ reservations, waiters, heldUntilMs = 0 }: LimitState): number {
  return Math.max(heldUntilMs, reservations.at(-1)?.untilMs ?? 0, ...waiters.map(({ dueAtMs }) => dueAtMs + TURN_MS));
}

/** The time from which `cost` fits. For slots that is when their leases end, though most are freed sooner. */
export function capacityAtMs({ reservations, heldUntilMs = 0 }: LimitState, { limit }: Limit, cost: number): number {
  let sum = cost;
  const lastInTheWay = reservations.findLast((reservation) => {
    sum += reservation.cost;
    return sum > limit + EPSILON;
  });
  return Math.max(heldUntilMs, lastInTheWay?.untilMs ?? 0);
}

/** How long after its reserved time a run may still start. To be safe, each start counts for that much over `perMs`. */
export function allowanceMs({ perMs = 0 }: Limit): number {
  return Math.min(1000, Math.max(10, Math.ceil(perMs / 50)));
}

export function reserve({ reservations }: LimitState, reservation: Reservation): void {
  const { kind, untilMs, cost } = reservation;
  const index = reservations.findLastIndex((other) => other.untilMs <= untilMs);
  const previous = reservations[index];
  if (kind === "rate" && previous?.untilMs === untilMs) previous.cost += cost;
  else if (cost > 0) reservations.splice(index + 1, 0, { ...reservation });
  if (kind === "rate" && reservations.length > MAX_RATE_RESERVATIONS) mergeTwo(reservations);
}

/**
 * Merges a reservation into the next, as if its runs had started later. That never lets too many through, but others
 * wait longer, so the pair is chosen for which cost times delay is least.
 */
function mergeTwo(reservations: Reservation[]): void {
  const pairs = reservations.flatMap((earlier, index) => {
    const later = reservations[index + 1];
    return later ? [{ earlier, later, index, waste: (later.untilMs - earlier.untilMs) * earlier.cost }] : [];
  });
  const { earlier, later, index } = pairs.reduce((best, pair) => (pair.waste < best.waste ? pair : best));
  later.cost += earlier.cost;
  reservations.splice(index, 1);
}

/** A slot can be refunded any number of times. A rate's reservation has no owner, and must be refunded only once. */
export function refund(state: LimitState, refunded: Reservation): void {
  // A rate's reservation that was merged is in the first that ends no earlier, or in one that lasts longer than that.
  const reservation = state.reservations.find((other) =>
    refunded.kind === "rate"
      ? other.untilMs >= refunded.untilMs
      : other.kind === "slot" && other.ownerId === refunded.ownerId,
  );
  if (reservation) reservation.cost -= refunded.cost;
  state.reservations = state.reservations.filter(({ cost }) => cost > EPSILON);
}

/** When a dispatch round must come for capacity that there is from `capacityMs`. */
export function dispatchAtMs({ perMs }: Limit, capacityMs: number): number {
  return perMs === undefined ? capacityMs : capacityMs - DISPATCH_AHEAD_MS;
}

/** If there is capacity before the first wait queue expects it, makes that queue due now and returns it, to be woken. */
export function wakeFirstWaiter(state: LimitState, limit: Limit, nowMs: number): Waiter | undefined {
  const [first] = state.waiters;
  if (!first) return undefined;
  const neededAtMs = Math.max(nowMs, dispatchAtMs(limit, capacityAtMs(state, limit, first.cost)));
  const comesInTime = first.dueAtMs <= neededAtMs + 1000;
  // The owner of a slot that is still taken will free it, and wake the queue then. Nobody does that when a hold ends.
  const isFull = capacityAtMs({ ...state, heldUntilMs: undefined }, limit, first.cost) > nowMs;
  const waitsForSlot = limit.perMs === undefined && isFull;
  if (comesInTime || waitsForSlot) return undefined;
  first.dueAtMs = nowMs;
  return first;
}

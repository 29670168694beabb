// How much capacity one row of a limit has. All of it is pure.
import type { LimitState, Reservation } from "../../format/limiter-rows.js";
import { type Charge, isSlots, type Limit } from "./limits.js";

// These keep a row near one write unit, whatever the limit.
const MAX_COUNTED = { starts: 40, slots: 16 };
const MAX_OWNERS = 12;
/** Costs may be fractions, whose sums are not exact. */
const EPSILON = 1e-9;

/** A limit that follows the event has no size until a run has told its row one. */
export const sizeOf = (state: LimitState, limit: Limit): number | undefined => limit.size ?? state.eventSize?.size;

export const usedOf = ({ reservations }: LimitState): number => reservations.reduce((sum, { cost }) => sum + cost, 0);

/** The time from which `cost` fits. For slots that is when their leases end, though most are freed sooner. */
export function capacityAtMs(state: LimitState, limit: Limit, cost: number): number {
  const size = sizeOf(state, limit) ?? 1;
  // A run that has come to cost more than the whole limit starts alone.
  let sum = Math.min(cost, size);
  const lastInTheWay = state.reservations.findLast((reservation) => {
    sum += reservation.cost;
    return sum > size + EPSILON;
  });
  return Math.max(state.heldUntilMs ?? 0, lastInTheWay?.untilMs ?? 0);
}

/** No rate lets a run start later than this after its reserved time. */
export const MAX_ALLOWANCE_MS = 1000;

/** How long after its reserved time a run may still start. To be safe, each start counts for that much over `perMs`. */
export function allowanceMs({ perMs = 0 }: Limit): number {
  return Math.min(MAX_ALLOWANCE_MS, Math.max(10, Math.ceil(perMs / 50)));
}

/** What a run reserves for one of its charges: `slot` at a limit of slots, and a start at a rate. */
export function reservationOf(
  { limit, cost }: Charge,
  slot: Omit<Reservation, "cost">,
  latestStartMs: number,
): Reservation {
  return isSlots(limit) ? { ...slot, cost } : { untilMs: latestStartMs + (limit.perMs ?? 0), cost };
}

export const slotOf = (state: LimitState, ownerId: string | undefined): Reservation | undefined =>
  ownerId === undefined ? undefined : state.reservations.find((reservation) => reservation.ownerId === ownerId);

/** Adds the reservation, and returns what must be refunded to take it back. An owner has one slot at most. */
export function reserve(state: LimitState, limit: Limit, wanted: Reservation): Reservation {
  const earlier = slotOf(state, wanted.ownerId);
  if (earlier) refund(state, earlier);
  const { reservations } = state;
  const owners = reservations.filter(({ ownerId }) => ownerId !== undefined).length;
  const ownerId = earlier || owners < MAX_OWNERS ? wanted.ownerId : undefined;
  const added = { untilMs: Math.max(wanted.untilMs, earlier?.untilMs ?? 0), cost: wanted.cost, ownerId };

  const index = reservations.findLastIndex(({ untilMs }) => untilMs <= added.untilMs);
  const previous = reservations[index];
  if (!ownerId && previous?.untilMs === added.untilMs && !previous.ownerId) previous.cost += added.cost;
  else if (added.cost > 0) reservations.splice(index + 1, 0, { ...added });

  const counted = reservations.filter((reservation) => reservation.ownerId === undefined);
  if (counted.length > MAX_COUNTED[isSlots(limit) ? "slots" : "starts"]) mergeTwo(state, counted);
  return added;
}

/**
 * Merges a reservation into the next, as if its runs had started later. That never lets too many through, but others
 * wait longer, so the pair is chosen for which cost times delay is least.
 */
function mergeTwo({ reservations }: LimitState, counted: Reservation[]): void {
  const pairs = counted.flatMap((earlier, index) => {
    const later = counted[index + 1];
    return later ? { earlier, later, waste: (later.untilMs - earlier.untilMs) * earlier.cost } : [];
  });
  const { earlier, later } = pairs.reduce((best, pair) => (pair.waste < best.waste ? pair : best));
  later.cost += earlier.cost;
  reservations.splice(reservations.indexOf(earlier), 1);
}

/** A reservation with an owner can be refunded any number of times. One that is only counted must be refunded once. */
export function refund(state: LimitState, { untilMs, cost, ownerId }: Reservation): void {
  // One that was merged is in the first that ends no earlier, or in one that lasts longer than that.
  const reservation = ownerId
    ? slotOf(state, ownerId)
    : state.reservations.find((other) => other.ownerId === undefined && other.untilMs >= untilMs);
  if (reservation) reservation.cost -= cost;
  state.reservations = state.reservations.filter((other) => other.cost > EPSILON);
}

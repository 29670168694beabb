// How much room a limit has, and whose turn it is. All of it is pure.
import type { Limit } from "./limits.js";

/** So much counts against the limit until then. A slot has the id of its holder. */
export type Booking = [untilMs: number, cost: number, id?: string];

/** A line that waits for room. It has promised to come by `dueAtMs`. */
export interface Waiter {
  job: string;
  line: string;
  cost: number;
  dueAtMs: number;
}

/** The state of one limit's row. */
export interface Use {
  /** Sorted by time. These alone enforce the limit, so it holds however late timers come. */
  bookings: Booking[];
  /** First come, first served. While there is one, nobody else gets through. */
  waiters: Waiter[];
  /** From `retryAfter` with `all`. */
  heldUntilMs?: number;
}

/** A line that is this late loses its turn. */
export const TURN_MS = 5000;
/** A line comes this long before a rate has room, so that its tickets arrive in time. */
export const AHEAD_MS = 3000;
/** Keeps a rate's row to one write unit, whatever the limit. */
const MAX_BOOKINGS = 40;
/** Costs may be fractions, whose sums are not exact. */
const EPSILON = 1e-9;

/** Release 0.1 stored a lock's holder, and a rate's starts. */
type StoredUse = Partial<Use> & { holder?: { id: string; untilMs: number }; starts?: Booking[] };

/** Reads a row's state, without what no longer matters. */
export function openUse(state: string | undefined, { perMs = 0 }: Limit, nowMs: number): Use {
  const { bookings, waiters = [], heldUntilMs = 0, holder, starts = [] }: StoredUse = JSON.parse(state ?? "{}");
  const all: Booking[] =
    bookings ?? (holder ? [[holder.untilMs, 1, holder.id]] : starts.map(([atMs, n]) => [atMs + perMs, n]));
  return {
    bookings: all.filter(([untilMs]) => untilMs > nowMs),
    waiters: waiters.filter(({ dueAtMs }) => dueAtMs + TURN_MS > nowMs),
    ...(heldUntilMs > nowMs && { heldUntilMs }),
  };
}

/** When the state no longer matters. */
export function idleAtMs({ bookings, waiters, heldUntilMs = 0 }: Use): number {
  return Math.max(heldUntilMs, bookings.at(-1)?.[0] ?? 0, ...waiters.map(({ dueAtMs }) => dueAtMs + TURN_MS));
}

/** The time from which `cost` fits. For slots that is when their leases end, at the latest. */
export function roomAtMs({ bookings, heldUntilMs = 0 }: Use, { limit }: Limit, cost: number): number {
  let sum = cost;
  for (let index = bookings.length - 1; index >= 0; index--) {
    const [untilMs, booked] = bookings[index] as Booking;
    sum += booked;
    if (sum > limit + EPSILON) return Math.max(heldUntilMs, untilMs);
  }
  return heldUntilMs;
}

/** How long after its time a booked run may start. Each start counts for that much longer than its span. */
export function allowanceMs({ perMs = 0 }: Limit): number {
  return Math.min(1000, Math.max(10, Math.ceil(perMs / 50)));
}

export function book({ bookings }: Use, booking: Booking): void {
  const [untilMs, cost, id] = booking;
  const index = bookings.findLastIndex(([other]) => other <= untilMs);
  const before = bookings[index];
  if (id === undefined && before?.[0] === untilMs) before[1] += cost;
  else if (cost > 0) bookings.splice(index + 1, 0, [...booking]);
  if (id !== undefined || bookings.length <= MAX_BOOKINGS) return;

  // Merging counts the earlier runs as if they had started later: never too many, at the price of a longer wait.
  const prices = bookings
    .slice(1)
    .map(([laterMs], at) => (laterMs - (bookings[at] as Booking)[0]) * (bookings[at] as Booking)[1]);
  const cheapest = prices.indexOf(Math.min(...prices));
  const [[, merged]] = bookings.splice(cheapest, 1) as [Booking];
  (bookings[cheapest] as Booking)[1] += merged;
}

/** A slot can be freed any number of times. A rate's booking must be given back only once. */
export function unbook(use: Use, [untilMs, cost, id]: Booking): void {
  // If it was merged, it is in the first that is no earlier, or in one that counts for longer than that.
  const booking = use.bookings.find((other) => (id === undefined ? other[0] >= untilMs : other[2] === id));
  if (booking) booking[1] -= cost;
  use.bookings = use.bookings.filter(([, left]) => left > EPSILON);
}

/** When a line must come for room that there is at `roomMs`. */
export const comeAtMs = ({ perMs }: Limit, roomMs: number): number =>
  perMs === undefined ? roomMs : roomMs - AHEAD_MS;

/** If there is room before the first waiter means to come, its turn starts now. Returns it, to be woken. */
export function callNext(use: Use, limit: Limit, nowMs: number): Waiter | undefined {
  const [first] = use.waiters;
  if (!first) return undefined;
  const neededMs = Math.max(nowMs, comeAtMs(limit, roomAtMs(use, limit, first.cost)));
  // A slot that is still taken will be freed by its holder, who calls again.
  if (neededMs + 1000 >= first.dueAtMs || (limit.perMs === undefined && neededMs > nowMs)) return undefined;
  first.dueAtMs = nowMs;
  return first;
}

// The limiter's rows, and the compact forms in which their contents are stored.
import type { EventRow, Stored } from "./rows.js";

/** What a run costs at each limit that has a `by` or a `cost`, by the limit's id. `tenant` is "" without `by`. */
export type Costs = Record<string, { tenant: string; cost: number }>;
export type StoredCosts = Record<string, [tenant: string, cost: number]>;

export function encodeCosts(costs: Costs): StoredCosts {
  return Object.fromEntries(Object.entries(costs).map(([id, { tenant, cost }]) => [id, [tenant, cost]]));
}

export function decodeCosts(stored: StoredCosts): Costs {
  return Object.fromEntries(Object.entries(stored).map(([id, [tenant, cost]]) => [id, { tenant, cost }]));
}

/** A parked run's entry in a wait queue. Its `token` is the id of the head's `parking`. */
export interface QueueEntry extends EventRow {
  lastAtMs: number;
  /** With `row`, the address of the parked head. */
  keyId: string;
  row: string;
  /** The run's costs. */
  demand: StoredCosts;
  /** The run no longer waits. The next dispatch round deletes the entry, and stops waiting for its capacity. */
  hasLeft?: true;
}

/** While a job has this row, none of its runs start. */
export interface StopRow extends Stored {
  /** The end of a hold on the whole job. The row of a pause has none. */
  heldUntilMs?: number;
}

/** The row of one limit, for the whole job, a tenant or a key. */
export interface LimitRow extends Stored {
  /** What `encodeLimitState` returned. */
  state: string;
  /** A new id at every write. */
  revision: string;
  /** The ends of the last revisions' ids, so that a writer whose reply was lost can tell whether it won. */
  history?: string;
}

/** So much counts against a limit until `untilMs`. A slot's owner is a lease or a permit. */
export type Reservation =
  { kind: "rate"; untilMs: number; cost: number } | { kind: "slot"; untilMs: number; cost: number; ownerId: string };

/** A wait queue whose first run needs `cost` of this limit. Its next dispatch round is due at `dueAtMs`. */
export interface Waiter {
  job: string;
  queue: string;
  cost: number;
  dueAtMs: number;
}

export interface LimitState {
  /** Sorted by `untilMs`. Reservations alone enforce the limit, so it holds however late messages come. */
  reservations: Reservation[];
  /** First come, first served. While a wait queue is listed, a run that has not waited is refused. */
  waiters: Waiter[];
  /** The end of a hold from `retryAfter` with `all`. */
  heldUntilMs?: number;
}

interface StoredLimitState {
  bookings?: [untilMs: number, cost: number, ownerId?: string][];
  waiters?: { job: string; line: string; cost: number; dueAtMs: number }[];
  heldUntilMs?: number;
  /** Format 1 has these in place of `bookings`: a lock's owner, or a rate's starts. */
  holder?: { id: string; untilMs: number };
  starts?: [atMs: number, count: number][];
}

export function encodeLimitState({ reservations, waiters, heldUntilMs }: LimitState): string {
  const stored: StoredLimitState = {
    bookings: reservations.map((r) => (r.kind === "slot" ? [r.untilMs, r.cost, r.ownerId] : [r.untilMs, r.cost])),
    waiters: waiters.map(({ job, queue, cost, dueAtMs }) => ({ job, line: queue, cost, dueAtMs })),
    heldUntilMs,
  };
  return JSON.stringify(stored);
}

/** `perMs` is the limit's span, which format 1 did not store. */
export function decodeLimitState(json: string, perMs: number): LimitState {
  const { bookings = [], waiters = [], heldUntilMs, holder, starts = [] }: StoredLimitState = JSON.parse(json);
  if (holder) bookings.push([holder.untilMs, 1, holder.id]);
  for (const [atMs, count] of starts) bookings.push([atMs + perMs, count]);
  return {
    reservations: bookings.map(([untilMs, cost, ownerId]) =>
      ownerId === undefined ? { kind: "rate", untilMs, cost } : { kind: "slot", untilMs, cost, ownerId },
    ),
    waiters: waiters.map(({ job, line, cost, dueAtMs }) => ({ job, queue: line, cost, dueAtMs })),
    heldUntilMs,
  };
}

// The rows of limits, holds and wait queues, and the compact forms in which their contents are stored.
// dispatcher-rows.ts has the dispatcher's own rows.
import { DISPATCHER } from "./address.js";
import type { EventRow, Stored } from "./rows.js";

/** What a run costs at each limit that has a `by` or a `cost`, by the limit's id. `by` is "" where there is none. */
export type Costs = Record<string, { by: string; cost: number }>;
export type StoredCosts = Record<string, [by: string, cost: number]>;

export function encodeCosts(costs: Costs): StoredCosts {
  return Object.fromEntries(Object.entries(costs).map(([id, { by, cost }]) => [id, [by, cost]]));
}

export function decodeCosts(stored: StoredCosts): Costs {
  return Object.fromEntries(Object.entries(stored).map(([id, [by, cost]]) => [id, { by, cost }]));
}

/** A parked run's entry in a wait queue. Its `token` is the id of the head's `parking`. */
export interface QueueEntry extends EventRow {
  lastAtMs: number;
  /** With `row`, the address of the parked head. */
  keyId: string;
  row: string;
  /** The run's costs. */
  demand: StoredCosts;
  /** The entry is sorted this much before the run's arrival. */
  headStartMs?: number;
  /** The run no longer waits. The dispatcher deletes the entry, and stops waiting for its capacity. */
  hasLeft?: true;
  /** The queue's last turn, if that went to a run which had joined ahead of this one. An older pointer does not show it. */
  lastTurnMs?: number;
}

/** While this row exists and has not ended, no run in its scope starts. Its key names the scope. */
export interface HoldRow extends Stored {
  /** The row of a pause has no end. */
  heldUntilMs?: number;
  /** A new id whenever the hold is set, so that a delete which lands late spares a later hold. */
  token?: string;
}

/** What has been read of the holds that can concern a job. */
export interface HoldsAsRead {
  atMs: number;
  /** When each hold ends, by its id. It is 0 for one that was looked up and does not exist. */
  endsMs: Map<string, number>;
  /** The partitions that have more holds than were read. Their tenants' holds are looked up one by one. */
  partlyRead: Set<string>;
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

/**
 * So much counts against a limit until `untilMs`. A slot names its owner, a lease or a permit, while its row has room
 * for that. The starts of a rate, and the further slots of a wide limit, are only counted.
 */
export interface Reservation {
  untilMs: number;
  cost: number;
  ownerId?: string;
}

/** Where a run stands in the one order that all limits use. */
export interface Rank {
  /** The run's arrival, or its tenant's last turn if that is later, less its head start. */
  orderMs: number;
  /** Its arrival, less its head start. It decides between runs with the same `orderMs`. */
  positionMs: number;
  /** Runs with the same tenant and head start have the same id, whatever their job. They share their turns. */
  turnId: string;
  /** The order of the job's next run. The tenant's turns in other jobs must not put that run back too. */
  maxOrderMs?: number;
}

/** The first run of a job that waits for a limit's row. No later run passes it there. */
export interface Waiter extends Rank {
  job: string;
  /** The run's wait queue. */
  queue: string;
  cost: number;
  /** The run does not need the row before this time, because of a rate. Until then other jobs may use it. */
  fromMs: number;
  /** When the job's dispatcher looks at the run again, unless it is woken sooner. */
  dueAtMs: number;
  /** How much of that wait only allows for a waiter ahead that fails to wake this one. */
  patienceMs?: number;
  /** The dispatcher is woken if the row has capacity before this time. It is 0 if a wake-up would not help. */
  wakeBeforeMs: number;
  /** Another limit blocks the run. Other jobs may use this row, as long as they leave the run its cost. */
  waitsElsewhere: boolean;
  /** More wait queues of the job are blocked by this row. They are a group in the dispatcher's index. */
  hasGroup: boolean;
  /** Release 0.2 wrote it. Its `queue` has a head of its own, which is what must be woken. */
  isOfOldQueue?: boolean;
}

/** A tenant's last turn at a limit that jobs share. */
export type Turn = Pick<Rank, "turnId" | "orderMs">;

/** The size that a `limit` function returned for the event that arrived at `atMs`. */
export interface EventSize {
  size: number;
  atMs: number;
}

export interface LimitState {
  /** Sorted by `untilMs`. Reservations alone enforce the limit, so it holds however late messages come. */
  reservations: Reservation[];
  /** At most one for each job. */
  waiters: Waiter[];
  /** The oldest first. Release 0.2 drops them when it writes the row. */
  turns: Turn[];
  /** From the tenant's newest event, if the limit follows the event. */
  eventSize?: EventSize;
  /** The end of a hold that release 0.2 has put on the limit. */
  heldUntilMs?: number;
}

interface StoredWaiter {
  job: string;
  /** Whom to wake. */
  line: string;
  cost: number;
  dueAtMs: number;
  /** Release 0.2 has none of this. `flags` has "e" for `waitsElsewhere` and "g" for `hasGroup`. */
  run?: [
    queue: string,
    orderMs: number,
    positionMs: number,
    turnId: string,
    fromMs: number,
    wakeBeforeMs: number,
    flags: string,
    maxOrderMs: number,
    patienceMs?: number,
  ];
}

interface StoredLimitState extends Pick<LimitState, "eventSize" | "heldUntilMs"> {
  bookings?: [untilMs: number, cost: number, ownerId?: string][];
  waiters?: StoredWaiter[];
  turns?: [turnId: string, orderMs: number][];
  /** Format 1 has these in place of `bookings`: a lock's owner, or a rate's starts. */
  holder?: { id: string; untilMs: number };
  starts?: [atMs: number, count: number][];
}

export function encodeLimitState({ reservations, waiters, turns, eventSize, heldUntilMs }: LimitState): string {
  const stored: StoredLimitState = {
    bookings: reservations.map(({ untilMs, cost, ownerId }) => (ownerId ? [untilMs, cost, ownerId] : [untilMs, cost])),
    waiters: waiters.map(encodeWaiter),
    turns: turns.length > 0 ? turns.map(({ turnId, orderMs }) => [turnId, orderMs]) : undefined,
    eventSize,
    heldUntilMs,
  };
  return JSON.stringify(stored);
}

/** `perMs` is the limit's span, which format 1 did not store. */
export function decodeLimitState(json: string, perMs: number): LimitState {
  const stored: StoredLimitState = JSON.parse(json);
  const { bookings = [], waiters = [], turns = [], eventSize, heldUntilMs, holder, starts = [] } = stored;
  if (holder) bookings.push([holder.untilMs, 1, holder.id]);
  for (const [atMs, count] of starts) bookings.push([atMs + perMs, count]);
  return {
    reservations: bookings.map(([untilMs, cost, ownerId]) => ({ untilMs, cost, ownerId })),
    waiters: waiters.map(decodeWaiter),
    turns: turns.map(([turnId, orderMs]) => ({ turnId, orderMs })),
    eventSize,
    heldUntilMs,
  };
}

function encodeWaiter(waiter: Waiter): StoredWaiter {
  const { job, queue, cost, dueAtMs, orderMs, positionMs, turnId, fromMs, wakeBeforeMs, maxOrderMs = 0 } = waiter;
  if (waiter.isOfOldQueue) return { job, line: queue, cost, dueAtMs };
  const flags = (waiter.waitsElsewhere ? "e" : "") + (waiter.hasGroup ? "g" : "");
  const patience: [number] | [] = waiter.patienceMs ? [waiter.patienceMs] : [];
  return {
    job,
    line: DISPATCHER,
    cost,
    dueAtMs,
    run: [queue, orderMs, positionMs, turnId, fromMs, wakeBeforeMs, flags, maxOrderMs, ...patience],
  };
}

function decodeWaiter({ job, line, cost, dueAtMs, run }: StoredWaiter): Waiter {
  // A waiter of release 0.2 has no rank, and goes first.
  const [queue, orderMs, positionMs, turnId, fromMs, wakeBeforeMs, flags, maxOrderMs, patienceMs] = run ?? [
    line,
    0,
    0,
    "",
    0,
    Infinity,
    "",
    0,
  ];
  const rank = { orderMs, positionMs, turnId, maxOrderMs: maxOrderMs || undefined };
  const facts = {
    waitsElsewhere: flags.includes("e"),
    hasGroup: flags.includes("g"),
    ...(!run && { isOfOldQueue: true }),
  };
  return { job, queue, cost, dueAtMs, patienceMs, ...rank, fromMs, wakeBeforeMs, ...facts };
}

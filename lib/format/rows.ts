import type { TableKey } from "./address.js";

/** Of rows and messages. Raise it only with a migration: what one release stored must open in every later one. */
export const FORMAT = 1;

/** The attribute that DynamoDB's TTL must be set to. It holds epoch seconds. */
export const TTL_ATTRIBUTE = "ttl";

export const SOURCES = ["sqs", "sns", "eventbridge"] as const;
export type Source = (typeof SOURCES)[number];

/** What decides whether an event is older than another: its version, or else its time at each kind of source. */
export type Order = { version?: number } & { [S in Source as `${S}AtMs`]?: number };

export interface Stored extends TableKey {
  format: number;
  ttl?: number;
}

/** An event that waits, in a head row or in an item row. */
export interface Waiting extends Order {
  /** The owner token: the id of the last publish. */
  token: string;
  /** The payload's JSON. */
  event?: string;
  /** How many published events this one stands for. In the head of a set, about how many items are ready. */
  count?: number;
  /** When the last event arrived. A head row has it exactly while something waits. */
  lastAtMs?: number;
  attempts?: number;
  retryAtMs?: number;
}

/** The row that timers watch and that leases are taken on. docs/architecture.md has the protocol. */
export interface Head extends Stored, Waiting {
  /** When the burst began. A claim removes it, so that the next burst has its own `maxWait`. */
  firstAtMs?: number;
  /** The token of the first publish since the last claim. */
  round?: string;
  /** A fresh id whenever marks must be forgotten: at a claim, at a release, and when a mark expires. */
  turn?: string;
  /** The id of a timer that is known to be queued. It counts only while `markPhase` is the row's phase. */
  mark?: string;
  /** The `resentAtMs` of that timer. Earlier copies of it give way too. */
  markResentAtMs?: number;
  markPhase?: string;
  markUntilMs?: number;
  lease?: string;
  leaseUntilMs?: number;
  /** The event has been claimed, which is what `unique: { until: "started" }` waits for. */
  started?: true;
  /** A run crashed, and the run that would have told whether this event is the cause was put off. */
  suspect?: true;
  /** A wait that a newer event does not cut short. */
  heldUntilMs?: number;
  heldBy?: HoldReason;
  /** The time booked in each rate limit's line, by the limit's partition key. */
  places?: Record<string, number>;
  flushedAtMs?: number;
  /** The last item row that a batch took. */
  cursor?: string;
  /** Set by a dead letter: the row's TTL is never earlier. */
  keepUntilMs?: number;
}

export type HoldReason = "rateLimit" | "retryAfter" | "noTime";

/** One event of a batch, or of a key's line under `withoutOverlapping`. It is deleted when it is done. */
export interface Item extends Stored, Waiting {
  event: string;
  lastAtMs: number;
  /** A direct publish is among the events that this item stands for. */
  direct?: true;
  /** The token of the dead letter that this item was made from. */
  redriveOf?: string;
}

/** The last batch item of a key that ran, kept only if it had an order or the key has had a dead letter. */
export interface Past extends Stored, Order {
  token: string;
  keepUntilMs?: number;
}

export const ttlAt = (ms: number): number => Math.ceil(ms / 1000);

/** DynamoDB deletes a row up to days after its TTL, and serves it until then. */
export function hasExpired(row: Stored, nowMs: number): boolean {
  return row.ttl !== undefined && row.ttl * 1000 <= nowMs;
}

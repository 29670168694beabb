import type { TableKey } from "./address.js";

/** The format of heads, items and messages. A release ignores the attributes that it does not know. */
export const FORMAT = 1;
/** The format of the limiter's rows. */
export const GATE_FORMAT = 2;

/** The attribute that DynamoDB's TTL must be set to. It holds epoch seconds. */
export const TTL_ATTRIBUTE = "ttl";

/** Attributes whose stored name is not their name in the code. Releases run side by side, so these cannot change. */
export const STORED_AS: Readonly<Record<string, string>> = {
  dueAtMs: "retryAtMs",
  openedBy: "round",
  epoch: "turn",
  queuedTimer: "mark",
  queuedTimerResentAtMs: "markResentAtMs",
  queuedTimerPhase: "markPhase",
  queuedTimerUntilMs: "markUntilMs",
};

export const SOURCES = ["sqs", "sns", "eventbridge", "s3", "dynamodb"] as const;
export type Source = (typeof SOURCES)[number];

/** What decides whether an event is older than another: its version, or else its time at each kind of source. */
export type Order = {
  version?: number;
  /** A version too large for a number, as its count of digits and the digits. `version` is then at its highest. */
  bigVersion?: string;
} & { [S in Source as `${S}AtMs`]?: number };

export interface Stored extends TableKey {
  format: number;
  ttl?: number;
}

/** An event, in a head row or in an item row. */
export interface EventRow extends Stored, Order {
  /** The owner token: the id of the last publish. */
  token: string;
  /** The payload, as `pack` left it. */
  event?: string | Uint8Array;
  /** How many published events this one stands for. In the head of a set, about how many items are ready. */
  count?: number;
  /** When the last event arrived. A row has it exactly while something waits. */
  lastAtMs?: number;
  /** When its source sent it, if it came through the producer. */
  sentAtMs?: number;
  /** A time of its own, from a delay or a backoff. A newer event replaces it. */
  dueAtMs?: number;
  attempts?: number;
  lastError?: { name: string; message: string };
  /** How many runs in a row have each published the next with no wait. */
  hops?: number;
  /** The W3C `traceparent` of its publish, if that was traced and sampled. */
  trace?: string;
  /** The latest of the times below. */
  barredUntilMs?: number;
  /** A write with this token may still be on its way until then, and must lose. */
  [bar: `~${string}`]: number | undefined;
}

/** The row that timers watch and that leases are taken on. docs/architecture.md has its states. */
export interface Head extends EventRow {
  /** When the burst began. A claim removes it, so that the next burst has its own `maxWait`. */
  firstAtMs?: number;
  /** The newest event's own window. */
  windowMs?: number;
  /** For `leading`: when the window of the last event that was claimed closes. */
  quietAtMs?: number;
  /** For `unique` until "expired". */
  uniqueUntilMs?: number;
  flushedAtMs?: number;
  /** A wait that a newer event does not cut short. */
  heldUntilMs?: number;
  heldBy?: HoldReason;
  parking?: Parking;
  /** The run's place in a line. It is kept until the run starts, however often that has to be parked. */
  place?: string;

  /** The token of the first publish since the last claim. */
  openedBy?: string;
  /** A fresh id at every write but a publish and the record of a timer. */
  epoch?: string;
  /** The id of a timer that is known to be queued. It counts only while `queuedTimerPhase` is the row's phase. */
  queuedTimer?: string;
  /** That timer's `resentAtMs`. Earlier copies of it give way too. */
  queuedTimerResentAtMs?: number;
  queuedTimerPhase?: string;
  /** When it fires, plus the time for which it is relied on after that. */
  queuedTimerUntilMs?: number;

  lease?: string;
  leaseUntilMs?: number;
  /** The event has been claimed, which is what `unique: { until: "started" }` waits for. */
  started?: true;
  /** An event here may be one that kills its process, so the row's runs are alone in their invocation. */
  suspect?: true;
  trial?: Trial;
  /** Failed runs in a row, whichever events they ran. */
  failures?: number;
  /** The last item row that a batch took. */
  cursor?: string;
  search?: Search;

  /** The token at the last claim, and those of recent runs. A repeat of their publish has nothing left to do. */
  claimedToken?: string;
  ranTokens?: string[];
  /** Set by a dead letter: the row's TTL is never earlier. */
  keepUntilMs?: number;
}

export type WaitingHead = Head & { lastAtMs: number };

/** Only release 0.1 holds a row for a rate limit. */
export type HoldReason = "retryAfter" | "retry" | "noTime" | "rateLimit";

/** A run that is alone after a crash. If its lease is found dead, these events are the cause. */
export interface Trial {
  lease: string;
  atMs: number;
  size: number;
  /** Of the first event. */
  token: string;
}

/** How far a failing batch has come in looking for its bad event. lib/policies/search.ts has the steps. */
export type Search = { probes: number } | { suspects: number };

/** Where a run waits in the table, in place of a timer. */
export interface Parking {
  /** The token of its `ParkedRun`. */
  id: string;
  line: string;
  sk: string;
  reason: "lock" | "rateLimit" | "concurrency" | "paused" | "retryAfter" | "calendar";
  /** The limit that held it, for people to read. */
  limit?: string;
  /** When that was expected to have room. */
  untilMs: number;
}

/** One event of a set. It is deleted when it is done. */
export interface Item extends EventRow {
  event: string | Uint8Array;
  lastAtMs: number;
  /** A direct publish is among the events that this item stands for. */
  direct?: true;
  /** It has failed a batch while other events succeeded, so it is retried by itself. */
  isolated?: true;
  /** The token of the dead letter that this item was made from. */
  redriveOf?: string;
}

/** The last batch item of a key that ran, kept only if it had an order or the key has had a dead letter. */
export interface Past extends Stored, Order {
  token: string;
  keepUntilMs?: number;
}

/** What a run takes from each limit that has a `by` or a `cost`, by the limit's id. */
export type Demand = Record<string, [tenant: string, cost: number]>;

/** A run's entry in a line. */
export interface ParkedRun extends EventRow {
  lastAtMs: number;
  keyId: string;
  row: string;
  demand: Demand;
  /** The run no longer waits. The next pass removes this, and stops waiting for the room that it needed. */
  hasLeft?: true;
}

/** The use of one limit. */
export interface LimitRow extends Stored {
  /** JSON. */
  state: string;
  revision: string;
  /** Marks of the latest revisions, so that a writer whose reply was lost can tell whether it won. */
  history?: string;
}

/** While a job has this row, none of its runs start. */
export interface StopRow extends Stored {
  /** From `retryAfter` with `all`, in a job that has no limit to hold. A pause has no end. */
  heldUntilMs?: number;
}

export const ttlAt = (ms: number): number => Math.ceil(ms / 1000);

/** DynamoDB deletes a row up to days after its TTL, and serves it until then. */
export function hasExpired(row: Stored, nowMs: number): boolean {
  return row.ttl !== undefined && row.ttl * 1000 <= nowMs;
}

export function isWaiting<Row extends EventRow>(row: Row | undefined): row is Row & { lastAtMs: number } {
  return row?.lastAtMs !== undefined;
}

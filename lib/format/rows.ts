// The rows that hold a job's events. limiter-rows.ts has those of limits and wait queues.
//
// A head is the row that timers watch and that a run takes a lease on. For most policies it also holds the one event
// that waits. Where several events wait under one head, each is an item, in a row of its own, and together they are a set.
import type { TableKey } from "./address.js";

/** The format of heads, items and messages. A release ignores the attributes that it does not know. */
export const FORMAT = 1;
/** The format of the rows of limits, holds and wait queues. */
export const LIMITER_FORMAT = 2;
/** The format of the dispatcher's rows. Release 0.2 refuses them, so it leaves the dispatcher's messages in their queue. */
export const DISPATCHER_FORMAT = 3;

/** The attribute that DynamoDB's TTL must be set to. It holds epoch seconds. */
export const TTL_ATTRIBUTE = "ttl";

/** Attributes whose stored name is not their name in the code. The stored names can never change. */
export const STORED_AS: Readonly<Record<string, string>> = {
  dueAtMs: "retryAtMs",
  dueSinceMs: "flushedAtMs",
  openedBy: "round",
  epoch: "turn",
  queuedTimer: "mark",
  queuedTimerResentAtMs: "markResentAtMs",
  queuedTimerPhase: "markPhase",
  queuedTimerUntilMs: "markUntilMs",
  fencedUntilMs: "barredUntilMs",
  crashed: "suspect",
  crashMarker: "trial",
  position: "place",
};

export const SOURCES = ["sqs", "sns", "eventbridge", "s3", "dynamodb", "outbox", "webhook"] as const;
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

/** The name of the attribute that fences a token. protocol/fencing.ts explains fences. */
export type FenceAttribute = `~${string}`;

/** The attributes of an event, in a head or in an item. */
export interface EventRow extends Stored, Order {
  /** The owner token: the id of the last publish that wrote this row. A cancel, or the flush of a set, also writes one. */
  token: string;
  /** The payload, as `pack` left it. */
  event?: string | Uint8Array;
  /** How many published events this one stands for. In the head of a set, about how many items are ready. */
  count?: number;
  /**
   * When the last event arrived. A row has this attribute exactly while something waits in it. In the head of a batch it
   * can be in the future, if only events that open no window have come: the head is then due at this time.
   */
  lastAtMs?: number;
  /** When the event's source sent it, if it came through the producer. For a redriven event, when it first came. */
  sentAtMs?: number;
  /** The event's own time, from `at`, `delay` or a backoff. It counts in place of a window, until a newer event comes. */
  dueAtMs?: number;
  /** How many attempts have failed. */
  attempts?: number;
  lastError?: { name: string; message: string };
  /** How many runs in a row have each published the next with no wait. */
  hops?: number;
  /** The event's tenant, as `keyIdOf` gives it. */
  tenantId?: string;
  /** The W3C `traceparent` of the publish, if that was traced and sampled. */
  trace?: string;
  /** The tokens of the last events that ran. A repeated write with one of them has nothing left to do. */
  ranTokens?: string[];
  /** When the row's last fence ends. */
  fencedUntilMs?: number;
  /** A write with this token may still be on its way until that time, and must fail. */
  [fence: FenceAttribute]: number | undefined;
}

/** The row that timers watch and that leases are taken on. protocol/state.ts says what state a head is in. */
export interface Head extends EventRow {
  /** When the burst's first event arrived. A claim removes it, so that the next burst has its own `maxWait`. */
  firstAtMs?: number;
  /** An event with its own time has come since the last claim, so the run of that claim must not put its burst back. */
  hasBurstEnded?: true;
  /** The newest event's own window. */
  windowMs?: number;
  /** For `leading`: from this time on, an event counts as following a quiet window. */
  quietAtMs?: number;
  /** For `unique` until "expired": when the period ends. */
  uniqueUntilMs?: number;
  /** The head was flushed, or its batch came due, at this time. It counts in place of any window, but not of `dueAtMs`. */
  dueSinceMs?: number;
  /**
   * `dueSinceMs` is set only because a time has passed, and not for a flush or a window of 0. After an abort, the batch
   * then waits for the newer event's window.
   */
  hasComeDue?: true;
  /**
   * For a batch: the earliest of its events' own times. It counts if it is before the time that the head has otherwise.
   * Its event may be gone by then, so a run checks the items before it takes them.
   */
  runByMs?: number;
  /** The end of a hold: a wait that a newer event does not cut short. */
  heldUntilMs?: number;
  heldBy?: HoldReason;
  parking?: Parking;
  /** What decides where the newest event waits at a limit: its tenant, its priority and its limits. See `termsOf`. */
  terms?: string;
  /** The run's position in a wait queue. It is kept until the run starts, however often the run is parked. */
  position?: string;

  /** The token of the first publish since the last claim, which opened the burst. */
  openedBy?: string;
  /**
   * A new id whenever the head is claimed, released, parked, flushed or cancelled, its `runByMs` is brought forward, or
   * its recorded timer is forgotten.
   */
  epoch?: string;
  /** The id of the recorded timer: one that is known to be in SQS. */
  queuedTimer?: string;
  /** The recorded timer's `resentAtMs`, which tells it from earlier copies with the same id. */
  queuedTimerResentAtMs?: number;
  /** The phase in which the timer was recorded. In any other phase the record does not count. */
  queuedTimerPhase?: string;
  /** When the recorded timer fires, plus `TIMER_GRACE_MS`. */
  queuedTimerUntilMs?: number;

  /** The id of the lease of a run. One that is still here after `leaseUntilMs` shows that the run crashed. */
  lease?: string;
  leaseUntilMs?: number;
  /** The permit with reservations that the last claim used. A copy of that permit must not free the run's slots. */
  permitId?: string;
  /** The event has been claimed, which is what `unique: { until: "started" }` waits for. */
  started?: true;
  /** A run of this head has crashed, and the event that may have caused it still waits. */
  crashed?: true;
  crashMarker?: CrashMarker;
  /** Failed runs in a row, whichever events they ran. */
  failures?: number;
  /** The sort key of the last item that a run took. */
  cursor?: string;
  search?: Search;

  /** The owner token at the claim of the run under way, until a cancel. A repeated write with it has nothing left to do. */
  claimedToken?: string;
  /** Set by a dead letter, to 14 days after it: the row's TTL is never earlier. protocol/pins.ts can keep it longer. */
  keepUntilMs?: number;
  /** When the last event came that was dead-lettered. An older one that is redriven or drained must not take its place. */
  deadSentAtMs?: number;
  /** How the last event ended that has left the row. A head with no `keepUntilMs` leaves out a success, to stay small. */
  lastOutcome?: LastOutcome;
}

export type LastOutcome = "succeeded" | "deadLettered" | "cancelled";

export type WaitingHead = Head & { lastAtMs: number };

/** "rateLimit" is found only in rows that release 0.1 stored. */
export type HoldReason = "retryAfter" | "retry" | "noTime" | "rateLimit";

/**
 * Written before a run that follows a crash, and that is alone in its process. If the lease of that run is then found
 * expired, the events that are named here caused the crash.
 */
export interface CrashMarker {
  lease: string;
  atMs: number;
  /** How many events the run took. */
  size: number;
  /** The token of the first of them. */
  token: string;
}

/** How far a failing batch has come in looking for its bad event. policies/search.ts has the steps. */
export type Search = { probes: number } | { suspects: number; failedAlone?: number };

/** Says that a head waits in a wait queue, and so needs no timer of its own. */
export interface Parking {
  /** The id of the head's entry in the wait queue, and of the permit that will end the wait. */
  id: string;
  /** The name of the wait queue. "line" is the stored name for one. */
  line: string;
  /** The sort key of the entry. */
  sk: string;
  /** "calendar" is the stored name for a scheduled run. */
  reason: "lock" | "rateLimit" | "concurrency" | "paused" | "retryAfter" | "calendar";
  /** The limit that refused the run, for people to read. */
  limit?: string;
  /** That limit's id, which outlasts a change of its size. Release 0.2 stores none. */
  limitId?: string;
  /** In the head of a set, whose events may be of several tenants: the one whose run is parked. */
  tenantId?: string;
  /** What each `by` returned that did not return the tenant, by the limit's id. */
  otherBys?: Record<string, string>;
  /** When the wait was expected to end. */
  untilMs: number;
  /** The head's `terms` when a limit refused it. A newer event with other terms ends the parking, as does `OBSOLETE`. */
  terms?: string;
}

/** In place of a parking's `terms`. No event has these. */
export const OBSOLETE = "-";

/** One event of a set. It is deleted when it is done. */
export interface Item extends EventRow {
  event: string | Uint8Array;
  lastAtMs: number;
  /** For a key's item: a new id whenever `count` starts again or is lowered. Publishes that add to it leave it alone. */
  countId?: string;
  /** An event with no version and no source's time is among those that this item stands for. */
  direct?: true;
  /** The event may be what fails its batch, so it runs alone. */
  isolated?: true;
  /** The token of the dead letter that this item was made from. */
  redriveOf?: string;
}

/** What is remembered of the last item of a key that ran. Only a key with an order or a dead letter has one. */
export interface Tombstone extends Stored, Order, Pick<Head, "token" | "keepUntilMs" | "deadSentAtMs" | "lastOutcome"> {
  /** In a job with `shards`: the shard of the last event that was dead-lettered. */
  deadShard?: number;
}

/** An event with the user's own `id` has been published. The row counts until its TTL. */
export interface OwnIdRow extends Stored {
  /** Follows from the record that the event came from, if there was one. */
  originId?: string;
  /** The event was not stored, since its key had a newer one. */
  wasOutdated?: boolean;
}

export const ttlAt = (ms: number): number => Math.ceil(ms / 1000);

/** DynamoDB deletes a row up to days after its TTL, and serves it until then. */
export function hasExpired(row: Stored, nowMs: number): boolean {
  return row.ttl !== undefined && row.ttl * 1000 <= nowMs;
}

export function isWaiting<Row extends EventRow>(row: Row | undefined): row is Row & { lastAtMs: number } {
  return row?.lastAtMs !== undefined;
}

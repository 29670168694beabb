// A layout's driver knows where an event is stored, what a run takes, and what it leaves. The writes to a head, in
// ../head.ts and ../lease.ts, are shared by all layouts, and have a few clauses that only a set or a batch needs.
import type { Backend } from "../../aws/backend.js";
import type { Address, TableKey } from "../../format/address.js";
import type { DeadAddress, DeadLetter } from "../../format/messages.js";
import type { Head, Item, LastOutcome, WaitingHead } from "../../format/rows.js";
import type { Selector } from "../../job/select.js";
import type { JobSettings } from "../../job/settings.js";
import type { AttemptResult } from "../../policies/retry.js";
import type { Claim, Release } from "../lease.js";
import type { NewEvent, PublishOutcome } from "../stored-event.js";
import type { Backlog, Found } from "./backlog.js";
import type { SetTail } from "./set-tail.js";

export interface Keys {
  key: string;
  /** The key of the run that handles the event: its group in a batch, and otherwise its own key. */
  runKey: string;
}

/** Stores a new event. It is apart from `Driver`, so that a bundle which only publishes holds none of the rest. */
export type Put = (backend: Backend, keys: Keys, event: NewEvent, tail: SetTail) => Promise<PutResult>;

export interface PutResult {
  outcome: PublishOutcome;
  /**
   * The set that the caller must pass to `notifySet`, which it can do once for many items. Until then, no timer is
   * bound to find the event. `added` is 1 if the set has one item more than before.
   */
  unnotified?: { address: Address; added: number };
}

export interface Driver {
  /** Whether this layout would store an event under this head, and in this item. Both are sort keys. */
  stores(headRow: string, itemRow: string | undefined): boolean;
  /** For a layout whose shards can change: whether the item's key belongs to another shard by now. */
  isInFormerShard?(job: JobSettings, head: Address, itemRow: string): boolean;
  /** Reads the events that a claimed head's run is to handle. */
  take(backend: Backend, claim: Claim): Promise<Work>;
  /** Reads what waits for a key. */
  find(backend: Backend, selector: Selector): Promise<Found>;
  /** The row that remembers the order of a key's events, if the layout has one. */
  orderRowOf?(job: JobSettings, selector: Selector): TableKey | undefined;
  /** Drops these events of a backlog, and none that has replaced one of them since they were read. */
  cancel(backlog: Backlog, events: WaitingHead[]): Promise<CancelResult>;
  /** Makes all the events of a backlog due now. */
  flush(backlog: Backlog): Promise<FlushResult>;
  /** Ends a backlog's backoffs and its hold, and leaves its windows and delays. */
  endRetries(backlog: Backlog): Promise<FlushResult>;
  /** Stores `event` where the dead letter's event was, unless its key has had a newer one. */
  redrive(backend: Backend, deadLetter: DeadEventRef, event: NewEvent, dryRun: boolean): Promise<Redriven>;
}

/** Where a dead letter's event was, and its token. */
export type DeadEventRef = DeadAddress & Pick<DeadLetter, "token">;

/** One event of a run: the head that holds it, or its item. */
export type StoredEvent = (Head | Item) & { event: string | Uint8Array; lastAtMs: number };

export interface Work {
  events: StoredEvent[];
  /** Events whose key has run with a newer one, and copies of one of `events`. They must not reach the handler. */
  outdated: StoredEvent[];
  /** More events were ready than one run may take. */
  hasMore: boolean;
  /** When the run was due. A wait for a limit or a pause does not move that. */
  dueAtMs: number;
  /** Stores what became of each event, and ends the claim. Returns the head as it then is. */
  finish(backend: Backend, run: RunResult, sinks: Sinks): Promise<Head | undefined>;
}

export interface RunResult {
  /** An event with no result stays as it was found, and spends no attempt. */
  results: Map<StoredEvent, AttemptResult>;
  /** The events that reached the handler. */
  ran: StoredEvent[];
  /** The handler threw, timed out or crashed, which does not say which of its events is to blame. */
  wholeFailure?: "error" | "crash";
  /** When the handler was called, if it was. */
  startedAtMs?: number;
  /** A backoff counts from here. */
  endedAtMs: number;
  wasAborted?: boolean;
  hold?: Release["hold"];
  keepsLease?: boolean;
}

/** Where `finish` reports, as it goes. What it has reported stands even if it then throws. */
export interface Sinks {
  counts: Counts;
  /** Stores an event as a dead letter. Returns false, and stores nothing, if a newer event has replaced it. */
  deadLetter(event: StoredEvent, error: unknown): Promise<boolean>;
}

/** In published events. Each is counted once what became of it is stored. */
export interface Counts {
  succeeded: number;
  /** Replaced by a newer event, or outdated. */
  dropped: number;
  retried: number;
  deadLettered: number;
}

export interface CancelResult {
  /** The stored events that were dropped. */
  cancelled: number;
  /** Events that were published meanwhile, in place of those that were to be dropped. They stay. */
  replaced: number;
  /** A run is under way, and may hold a dropped event. It is not stopped. */
  running: boolean;
}

export interface FlushResult {
  /** The events that are now due. They still wait for a run under way, a lock, a limit and a pause. */
  flushed: number;
  /** A run of the key is under way. */
  running: boolean;
}

/**
 * What a redrive makes of a dead letter. `superseded`: its key has had a newer event, or was cancelled. `unsettled`:
 * the event is still in the table. `policyChanged`: the job can no longer tell whether a newer event has run.
 * `untracked`: nor can the table, which had no row of the key when the dead letter came from a queue.
 */
export type Redriven = "redriven" | "superseded" | "unsettled" | "policyChanged" | "untracked";

/** How many published events a stored one stands for. */
export const eventsIn = (event: StoredEvent): number => Math.max(1, event.count ?? 1);

/** Counts an event that has left its row. One that was moved is counted where it ends. */
export function countEnded(counts: Counts, event: StoredEvent, end: "succeeded" | "dead" | "outdated" | "moved"): void {
  if (end === "moved") return;
  if (end !== "outdated") counts[end === "dead" ? "deadLettered" : "succeeded"]++;
  counts.dropped += eventsIn(event) - (end === "outdated" ? 0 : 1);
}

/** What `inspect` shows of an event that has left its row. One that was outdated or moved has had no outcome. */
export function outcomeOf(end: "succeeded" | "dead" | "outdated" | "moved"): LastOutcome | undefined {
  return end === "dead" ? "deadLettered" : end === "succeeded" ? end : undefined;
}

/** How many of the head's runs in a row have failed, this one included. */
export function failuresAfter({ failures }: Head, { results }: Pick<RunResult, "results">): number | undefined {
  const types = new Set([...results.values()].map(({ type }) => type));
  if (types.has("succeeded")) return undefined;
  return types.has("failed") ? (failures ?? 0) + 1 : failures;
}

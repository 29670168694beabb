// What a run takes from a claimed row, and gives back to it, whatever the layout.
import type { Backend } from "../../aws/backend.js";
import type { Head, Item } from "../../format/rows.js";
import type { Verdict } from "../../policies/retry.js";
import type { Aftermath } from "../head.js";

/** One event of a run: a head row that holds it, or an item row. */
export type StoredEvent = (Head | Item) & { event: string | Uint8Array; lastAtMs: number };

export interface Work {
  events: StoredEvent[];
  /** Events that a run of their key has overtaken. They must not reach the handler. */
  outdated: StoredEvent[];
  /** More events were ready than one run may hold. */
  hasMore: boolean;
  /** Stores each event's outcome and ends the claim. Returns the head as it then is. */
  finish(backend: Backend, result: RunResult, tally: Tally): Promise<Head | undefined>;
}

export interface RunResult {
  /** An event with no verdict stays as it was found. */
  verdicts: Map<StoredEvent, Verdict>;
  /** The events that reached the handler. */
  ran: StoredEvent[];
  /** The handler threw, timed out or crashed, which says nothing of any one event. */
  wholeFailure?: "error" | "crash";
  /** A backoff counts from here. */
  endedAtMs: number;
  wasAborted?: boolean;
  hold?: Aftermath["hold"];
  keepsLease?: boolean;
  /** Sends an event to the dead-letter queue. False if a newer one has replaced it. */
  deadLetter(event: StoredEvent, error: unknown): Promise<boolean>;
}

/** In events, each counted once its outcome is stored. */
export interface Tally {
  succeeded: number;
  dropped: number;
  retried: number;
  deadLettered: number;
}

/** How many published events a stored one stands for. */
export const eventsIn = (event: StoredEvent): number => Math.max(1, event.count ?? 1);

/** Counts an event that has left its row. One that was moved is counted where it ends. */
export function countEnded(tally: Tally, event: StoredEvent, fate: "succeeded" | "dead" | "outdated" | "moved"): void {
  if (fate === "moved") return;
  if (fate !== "outdated") tally[fate === "dead" ? "deadLettered" : "succeeded"]++;
  tally.dropped += eventsIn(event) - (fate === "outdated" ? 0 : 1);
}

/** How many of the row's runs in a row have failed, this one included. */
export function failuresAfter({ failures }: Head, { verdicts }: Pick<RunResult, "verdicts">): number | undefined {
  const types = new Set([...verdicts.values()].map(({ type }) => type));
  if (types.has("succeeded")) return undefined;
  return types.has("failed") ? (failures ?? 0) + 1 : failures;
}

import type { Ending } from "../aws/release.js";
import type { Timer } from "../format/messages.js";
import type { Head, Item } from "../format/rows.js";
import type { WaitingHead } from "../policies/head.js";
import type { Verdict } from "../policies/retry.js";

/** A row whose lease this invocation holds. */
export interface Claim {
  timer: Timer;
  /** The row as it was found. */
  before: WaitingHead;
  /** The row as the claim left it. */
  head: WaitingHead;
}

/** One event of a run: a head row that holds it, or an item row. */
export type Entry = (Head | Item) & { event: string };

/** In events. */
export interface Tally {
  succeeded: number;
  dropped: number;
  retried: number;
  deadLettered: number;
}

/** The events under a claim, and the way their outcomes are stored. */
export interface Work {
  entries: Entry[];
  /** The earliest time at which these events could have run together. */
  readyAtMs: number;
  /** Stores each event's outcome. An event with no verdict was put off, and stays as it was found. */
  finish(verdicts: Map<Entry, Verdict>, tally: Tally): Promise<Ending>;
}

export const attemptOf = (entry: Entry): number => (entry.attempts ?? 0) + 1;
export const eventsIn = (entry: Entry): number => Math.max(1, entry.count ?? 1);

/** What a claim removed from a burst that it has not ended. Without it, `maxWait` would start over. */
export function burstOf({ firstAtMs, flushedAtMs }: Head): Partial<Head> {
  return { ...(firstAtMs !== undefined && { firstAtMs }), ...(flushedAtMs !== undefined && { flushedAtMs }) };
}

import type { Duration } from "../support/duration.js";
import type { Columns } from "./log/columns.js";
import type { Cost, Usage } from "./prices.js";
import type { Requests } from "./simulate.js";

export interface ReplayResult {
  events: number;
  keys: number;
  /** The times of the first and the last event. */
  fromMs: number;
  toMs: number;
  /** The columns that were read, of the first file, or null if the events were passed in. */
  columns: Columns | null;
  payloadBytes: number;
  /** Whether an event that follows a quiet window runs at once, in every setting. */
  leading: boolean;
  settings: SettingResult[];
  /** Up to five, the busiest first. */
  busiestKeys: BusyKey[];
  /** Reasons to doubt the figures. */
  warnings: string[];
}

export interface SettingResult {
  window: Duration;
  maxWait: Duration | "never";
  runs: number;
  /** The share of events that need no run of their own, from 0 to 1. */
  saved: number;
  /** Over all events: from an event to the start of the run that has it or a newer one. */
  delayMs: { median: number; p99: number; worst: number };
  requests: Requests;
  usage: Required<Usage>;
  /** For the whole log. */
  dollars: Cost;
}

export interface BusyKey {
  key: string;
  events: number;
  /** In the whole log, for each setting. */
  runs: number[];
  timeline: Timeline;
}

/** A key's busiest stretch, at a resolution that is enough to draw it. */
export interface Timeline {
  fromMs: number;
  toMs: number;
  /** How many events fall into each of the equal parts of the stretch. */
  events: number[];
  /** For each setting, the waits that reach into the stretch. Runs too close to tell apart are left out. */
  waits: { sinceMs: number; runAtMs: number }[][];
}

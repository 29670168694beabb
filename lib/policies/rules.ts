import type { Head } from "../format/rows.js";

/** All that the engine knows of a policy. */
export interface Rules {
  /**
   * Where events are stored. In the head: one for each `key`, or each `event` in a head of its own. Beside the head:
   * a `set` with one item for each key, a `list` in order of time, or a `sequence` in strict order of publishing.
   */
  layout: "key" | "event" | "set" | "list" | "sequence";
  /** Which events of a key run. */
  keeps: "last" | "first" | "every";
  /** The most events in one run, if the handler gets a list. */
  batchSize?: number;
  /** Without it, any event that is not older is admitted. */
  admission?(nowMs: number): Admission;
  /** When a burst is due, unless its event has a time of its own. */
  due(burst: Burst): Due;
  /** When an event that follows this burst would lead. */
  quietAtMs?(burst: Burst): number;
  /** When the burst's `maxWait` ends. */
  deadlineMs?(burst: Burst): number;
}

export type Burst = Pick<Head, "firstAtMs" | "count" | "windowMs" | "quietAtMs"> & { lastAtMs: number };

export interface Due {
  atMs: number;
  reason: "arrival" | "window" | "maxWait";
}

/** Another event is admitted if any of these holds of the row. */
export interface Admission {
  ifEmpty?: boolean;
  ifStarted?: boolean;
  ifArrivedByMs?: number;
  /** If the period of the last event has ended. That of the new one ends at this time. */
  ifExpired?: { nextUntilMs: number };
}

export function onArrival({ firstAtMs, lastAtMs }: Burst): Due {
  return { atMs: firstAtMs ?? lastAtMs, reason: "arrival" };
}

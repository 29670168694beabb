import type { Head, HoldReason } from "../format/rows.js";

/**
 * Where a policy stores events. protocol/drivers/ has a driver for each.
 *
 * `key`         In the head of the event's key, in place of the event that waited there.
 * `event`       In a head of its own.
 * `keyedSet`    As an item of its group's set, in place of the item of the same key.
 * `serialSet`   As an item of its key's set, sorted by when it is due.
 * `orderedSet`  As an item of its group's set, behind all that were published before.
 */
export type Layout = "key" | "event" | "keyedSet" | "serialSet" | "orderedSet";

/** When a head is due. */
export interface DueRules {
  /** When a burst is due, unless its event has a time of its own. */
  due(burst: Burst): Due;
  /** For `leading`: from when an event runs at once that follows this burst, whose run starts at `startMs`. */
  quietAtMs?(burst: Burst, startMs: number): number;
  /** When the burst's `maxWait` ends. */
  maxWaitEndMs?(burst: Burst): number;
  /** Set if the handler gets a list. A batch's run takes along all that wait, and once it is due it stays due. */
  batch?: {
    maxSize: number;
    windowMs: number;
    /** As `due`, for a batch that is not full. */
    dueByWindow(burst: Burst): Due;
  };
}

/** All that the engine knows of a policy. */
export interface Rules extends DueRules {
  layout: Layout;
  /** Which events of a key run. */
  keeps: "last" | "first" | "every";
  /** No event of a group may be stored, or handled, before an earlier one. */
  isOrdered?: true;
  /** Set if a group's keys are spread over sets, or have been: how many sets there are now. */
  shards?: number;
  /** When an event may take the place of the one before it. Without this, any event may that is not older. */
  admission?(nowMs: number): Admission;
}

export type Burst = Pick<Head, "firstAtMs" | "count" | "windowMs" | "quietAtMs"> & { lastAtMs: number };

export interface Due {
  atMs: number;
  reason: "arrival" | "window" | "maxWait";
}

/** A new event is admitted if any of these holds of its key's head. */
export interface Admission {
  /** No event waits or runs. */
  ifEmpty?: boolean;
  /** The last event has started. */
  ifStarted?: boolean;
  /** The last event arrived at this time or before. */
  ifArrivedByMs?: number;
  /** The period of the last event has ended. That of the new one ends at `nextUntilMs`. */
  ifExpired?: { nextUntilMs: number };
}

export function onArrival({ firstAtMs, lastAtMs }: Burst): Due {
  return { atMs: firstAtMs ?? lastAtMs, reason: "arrival" };
}

/** Why a head is due when it is: by its policy, a hold, or a time that the head stores. */
export type WaitReason = Due["reason"] | HoldReason | "delay" | "dueSince" | "runBy";

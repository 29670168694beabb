import assert from "node:assert";
import { isDispatched } from "../format/address.js";
import type { HoldReason, Parking, WaitingHead } from "../format/rows.js";
import { rulesOf } from "../policies/index.js";
import { type Backlog, eventsOf } from "../protocol/drivers/backlog.js";
import { type Hold, holdIdOf, longestOf, ownersOfTenant, scopesOfRun } from "../protocol/limiter/holds.js";
import { limitsOf } from "../protocol/limiter/limits.js";
import { stateOf } from "../protocol/state.js";

/** Why an event is still in the table. docs/reference/cli.md explains each. */
export type Reason =
  | ("window" | "maxWait" | "delay" | HoldReason | Exclude<Parking["reason"], "calendar">)
  | ("busy" | "running" | "due" | "overdue");

export interface Wait {
  reason: Reason;
  /**
   * When the reason ends at the latest. At a limit, when that was to have capacity for the first run of the wait queue. For `due`,
   * `overdue` and `paused`, when the event became due.
   */
  untilMs: number;
  /** The lock or limit that holds it. */
  limit?: string;
  /** The bucket that a `retryAfter` holds. */
  bucket?: string;
}

/** SQS and Lambda take seconds to deliver a timer. A minute means a backlog, or that there is no timer. */
export const OVERDUE_AFTER_MS = 60_000;

/** Pairs each of a backlog's events with why it waits. */
export function waitsOf(backlog: Backlog, holds: Hold[], nowMs: number): (Wait & { event: WaitingHead })[] {
  const { parking } = backlog.head ?? {};
  const events = eventsOf(backlog);
  const [first] = events;
  const isBlocked = rulesOf(backlog.backend.job).isOrdered && first?.attempts && (first.dueAtMs ?? 0) > nowMs;
  return events.map((event) => {
    // In an ordered batch, no event passes one that waits for its retry.
    const wait = waitOf(backlog, isBlocked ? first : event, nowMs);
    const hold = holdOn(backlog, event, holds);
    const isBehindOtherTenant =
      wait.reason === parking?.reason && (parking.tenantId ?? event.tenantId) !== event.tenantId;
    if (isBehindOtherTenant && !hold) return { event, reason: "busy", untilMs: Math.max(wait.untilMs, nowMs) };
    const isHeld =
      hold && (wait.limit !== undefined || ["due", "overdue", "paused", "retryAfter"].includes(wait.reason));
    if (!isHeld) return { event, ...(waitAfterHold(backlog, wait) ?? wait) };
    const { reason, untilMs, bucket } = hold;
    return { event, reason, untilMs: reason === "paused" ? event.lastAtMs : untilMs, ...(bucket && { bucket }) };
  });
}

/** Of the holds on the event's run, the one that lasts the longest. */
function holdOn({ backend: { job }, head }: Backlog, { tenantId }: WaitingHead, holds: Hold[]): Hold | undefined {
  if (holds.length === 0) return undefined;
  const ids = scopesOfRun(job, ownersOfTenant(job, tenantId, head?.parking)).map((scope) => holdIdOf(job, scope));
  return longestOf(holds.filter((hold) => ids.includes(holdIdOf(job, hold))));
}

/** A run that was parked for a hold which has ended still waits for its turn at the job's limits. */
function waitAfterHold({ backend, head }: Backlog, { reason, untilMs }: Wait): Wait | undefined {
  const { parking, lastAtMs = untilMs } = head ?? {};
  if (parking?.reason !== reason || parking.limit !== undefined || !isDispatched(parking.line)) return undefined;
  const [limit] = limitsOf(backend.job);
  return limit ? { reason: limit.kind, untilMs: lastAtMs, limit: limit.title } : { reason: "due", untilMs: lastAtMs };
}

function waitOf({ backend, head }: Backlog, event: WaitingHead, nowMs: number): Wait {
  const rules = rulesOf(backend.job);
  const state = stateOf(rules, head, nowMs);
  // An event of a batch goes along with the next run, even before its own time.
  const waitsWithHead = event === head || (rules.batch && head && !event.attempts);
  const ownMs = waitsWithHead ? 0 : (event.dueAtMs ?? 0);
  if (ownMs > Math.max(nowMs, state.name === "waiting" ? state.runnableAtMs - 1 : 0)) {
    return { reason: event.attempts ? "retry" : "delay", untilMs: ownMs };
  }
  switch (state.name) {
    case "running":
      // A publish during a run opens a burst. Which items a run has taken, the table does not say.
      return { reason: event === head && !head.openedBy ? "running" : "busy", untilMs: state.leaseUntilMs };
    case "parked": {
      const { reason, untilMs, limitId } = state.parking;
      const limit = limitsOf(backend.job).find(({ id }) => id === limitId)?.title ?? state.parking.limit;
      assert(reason !== "calendar", "a scheduled run is waiting or due, and never in the state parked");
      return { reason, untilMs, ...(limit !== undefined && { limit }) };
    }
    case "waiting": {
      const { reason, runnableAtMs: untilMs } = state;
      // The row was written by a clock that is a little ahead of ours.
      if (reason === "arrival" || reason === "dueSince") return { reason: "due", untilMs };
      if (reason === "runBy") return { reason: "delay", untilMs };
      // An item with no time of its own waits for its set only behind an event that is to be retried.
      return { reason: reason === "delay" && event !== head ? "retry" : reason, untilMs };
    }
    default: {
      const untilMs = Math.max(state.name === "due" ? state.runnableAtMs : 0, ownMs, event.lastAtMs);
      return { reason: nowMs - untilMs > OVERDUE_AFTER_MS ? "overdue" : "due", untilMs };
    }
  }
}

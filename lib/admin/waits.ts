import type { SharedRow } from "../aws/shared-row.js";
import { lockKey } from "../format/address.js";
import type { HoldReason } from "../format/rows.js";
import type { Policy } from "../job/settings.js";
import { isLeased, runnableAtMs, type WaitingHead } from "../policies/head.js";
import type { Lock } from "../policies/lock.js";
import { eventsOf, type Line } from "./lines.js";

/** Why an event is still in the table. docs/cli.md explains each. */
export type Reason = "window" | "maxWait" | "retry" | HoldReason | "lock" | "busy" | "running" | "due" | "overdue";

export interface Wait {
  reason: Reason;
  /** When the reason ends at the latest. For `due` and `overdue`, when the event became due. */
  untilMs: number;
}

/** SQS and Lambda take seconds to deliver a timer. A minute means a backlog, or that there is no timer. */
export const OVERDUE_AFTER_MS = 60_000;

/** Pairs each of a line's events with why it waits. */
export async function waitsOf(line: Line, nowMs: number): Promise<(Wait & { event: WaitingHead })[]> {
  const waits = eventsOf(line).map((event) => ({ event, ...waitOf(line.backend.job.policy, line.head, event, nowMs) }));
  const isLate = ({ reason }: Wait) => reason === "due" || reason === "overdue";
  // A wait for a shared lock leaves no trace in the row.
  const untilMs = line.head && waits.some(isLate) ? await lockedUntilMs(line) : 0;
  return waits.map((wait) => (untilMs > nowMs && isLate(wait) ? { ...wait, reason: "lock", untilMs } : wait));
}

function waitOf(policy: Policy, head: WaitingHead | undefined, event: WaitingHead, nowMs: number): Wait {
  const runnableMs = head ? runnableAtMs(policy, head) : 0;
  const untilMs = Math.max(runnableMs, event.lastAtMs, event === head ? 0 : (event.retryAtMs ?? 0));
  if (untilMs === event.retryAtMs && untilMs > nowMs) return { reason: "retry", untilMs };
  if (head && isLeased(head, nowMs)) {
    // A publish during a run opens a round. Which items a run has taken, the table does not say.
    const reason = event === head && head.round === undefined ? "running" : "busy";
    return { reason, untilMs: head.leaseUntilMs as number };
  }
  if (!head || runnableMs <= nowMs) return { reason: nowMs - untilMs > OVERDUE_AFTER_MS ? "overdue" : "due", untilMs };
  if (head.heldBy && untilMs === head.heldUntilMs) return { reason: head.heldBy, untilMs };
  if (untilMs === head.retryAtMs) return { reason: "retry", untilMs };
  // Otherwise the row was written by a clock that is a little ahead of ours.
  if (!("windowMs" in policy) || head.flushedAtMs !== undefined) return { reason: "due", untilMs };
  return { reason: untilMs < head.lastAtMs + policy.windowMs ? "maxWait" : "window", untilMs };
}

async function lockedUntilMs({ backend: { job, table }, address }: Line): Promise<number> {
  const row = job.lock === undefined ? undefined : await table.get<SharedRow>(lockKey(job.lock, address.keyId));
  return row ? ((JSON.parse(row.state) as Lock).holder?.untilMs ?? 0) : 0;
}

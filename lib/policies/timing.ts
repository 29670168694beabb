import type { Head } from "../format/rows.js";
import { MAX_DELAY_SECONDS } from "../job/limits.js";
import type { Policy } from "../job/settings.js";

/** The facts that decide when a row is due. */
export type Times = Pick<Head, "firstAtMs" | "count" | "retryAtMs" | "heldUntilMs" | "flushedAtMs"> & {
  lastAtMs: number;
};

export function dueAtMs(policy: Policy, times: Times): number {
  return Math.max(times.flushedAtMs ?? times.retryAtMs ?? burstEndMs(policy, times), times.heldUntilMs ?? 0);
}

function burstEndMs(policy: Policy, { firstAtMs, lastAtMs, count = 0 }: Times): number {
  // No burst is open, so the event has been claimed before and has had its wait.
  if (firstAtMs === undefined) return lastAtMs;
  if (policy.kind !== "debounce" && policy.kind !== "batch") return firstAtMs;
  if (isFull(policy, count)) return firstAtMs;
  return Math.min(lastAtMs + policy.windowMs, firstAtMs + (policy.maxWaitMs ?? Number.POSITIVE_INFINITY));
}

export function isFull(policy: Policy, count: number): boolean {
  return policy.kind === "batch" && count >= policy.maxSize;
}

/** Whether the row would still be due if another event arrived now, as at `maxWait`. */
export function staysDue(policy: Policy, times: Times, nowMs: number): boolean {
  const next = { ...times, lastAtMs: nowMs, firstAtMs: times.firstAtMs ?? nowMs, retryAtMs: undefined };
  return dueAtMs(policy, next) <= nowMs;
}

/** SQS delays by whole seconds, up to 900. A longer wait takes several timers, one after another. */
export function delaySeconds(atMs: number, nowMs: number): number {
  return Math.min(MAX_DELAY_SECONDS, Math.max(0, Math.ceil((atMs - nowMs) / 1000)));
}

import { formatDuration } from "../support/duration.js";
import { quote } from "../support/errors.js";
import { MAX_TIMEOUT_MS } from "./limits.js";
import type { JobSettings } from "./settings.js";

/** What a call takes beyond its target's timeout: up to 10 s of Lambda's init, and the way there and back. */
export const TARGET_MARGIN_MS = 15_000;

/**
 * Nothing can stop a target once it is invoked, so it must be sure to end within its run.
 * Returns why it is not, with the fix, or undefined if the timeout is safe.
 */
export function targetTimeoutProblem(job: JobSettings, targetTimeoutMs: number): string | undefined {
  const neededMs = targetTimeoutMs + TARGET_MARGIN_MS;
  if (neededMs <= job.timeoutMs) return undefined;
  const problem =
    `Job ${quote(job.name)} has a timeout of ${formatDuration(job.timeoutMs)}, and its target one of ` +
    `${formatDuration(targetTimeoutMs)}, so the target could still be running when the next run starts.`;
  return neededMs <= MAX_TIMEOUT_MS
    ? `${problem} Give the job a timeout of at least "${formatDuration(neededMs)}", or the target a shorter one.`
    : `${problem} Give the target at most ${formatDuration(MAX_TIMEOUT_MS - TARGET_MARGIN_MS)}, and the job "${formatDuration(MAX_TIMEOUT_MS)}".`;
}

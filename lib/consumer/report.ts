import { logProblem } from "../aws/log.js";
import { emitAppMetric, emitMetrics } from "../aws/metrics.js";
import { noteStep } from "../aws/steps.js";
import type { DeferScope } from "../defer/scope.js";
import { rulesOf } from "../policies/index.js";
import { LOOPING_AFTER_HOPS } from "../policies/loops.js";
import { attemptOf } from "../policies/retry.js";
import type { Claim } from "../protocol/head.js";
import { failuresAfter, type Tally } from "../protocol/layouts/work.js";
import { endsWithin } from "../support/clock.js";
import type { Attempt } from "./attempt.js";
import { type FailedForGood, type Invocation, REPLY_MS } from "./invocation.js";

/** One failure that a retry fixes wakes nobody, and neither do two. */
const FAILING_AFTER = 3;

/** Writes a run's metrics, and one line if it failed. */
export function report({ backend }: Invocation, { timer, head }: Claim, result: Attempt, tally: Tally): void {
  const { runtime, job } = backend;
  const { verdicts, hold, ran, latenessMs } = result;
  const { dropped, ...counts } = tally;
  emitMetrics(
    backend,
    { ...counts, [rulesOf(job).keeps === "first" ? "duplicates" : "debounced"]: dropped },
    latenessMs,
  );

  const failed = [...verdicts].flatMap(([event, verdict]) =>
    verdict.type === "failed" ? [{ event, ...verdict }] : [],
  );
  if (failed[0]) {
    const { retried, deadLettered } = tally;
    const details = { job: job.name, keyId: timer.keyId, retried, deadLettered, error: failed[0].error };
    logProblem(runtime, deadLettered > 0 ? "ERROR" : "WARN", "A run failed", details);
    const streak = Math.max(failuresAfter(head, result) ?? 0, ...failed.map(({ event }) => attemptOf(event)));
    if (streak >= FAILING_AFTER) emitAppMetric(backend, "failingRuns");
  }
  if (ran.some(({ hops = 0 }) => hops >= LOOPING_AFTER_HOPS)) emitAppMetric(backend, "loopingRuns");
  if (verdicts.size > 0 || result.wasAborted) noteStep(backend, timer, { type: "ended", ...tally });
  if (hold) noteStep(backend, timer, { type: "held", reason: hold.reason, untilMs: hold.untilMs });
}

/** The user's hooks and deferred callbacks. The outcome is stored by now, and nothing that they do changes it. */
export async function runAfterwork(
  invocation: Invocation,
  key: string,
  tally: Tally,
  failures: FailedForGood[],
  scope: DeferScope,
) {
  const { consumer, backend } = invocation;
  const { runtime, job } = backend;
  const { clock, log } = runtime;
  const deadlineMs = invocation.deadlineMs - REPLY_MS;

  async function callHook(name: "onDebounced" | "onFailure", call: () => unknown): Promise<void> {
    if (!consumer[name]) return;
    const hook = runtime
      .userCode(async () => scope.run(call))
      .catch((error) => logProblem(runtime, "WARN", `${name} threw`, { job: job.name, error }));
    if (!(await endsWithin(clock, deadlineMs - clock.now(), hook))) {
      logProblem(runtime, "WARN", `${name} had not finished when the invocation ended`, { job: job.name });
    }
  }
  const { dropped } = tally;
  await Promise.all([
    ...failures.map((failure) => callHook("onFailure", () => consumer.onFailure?.(failure))),
    dropped > 0 &&
      rulesOf(job).keeps !== "first" &&
      callHook("onDebounced", () => consumer.onDebounced?.({ key, dropped })),
  ]);
  await runtime.userCode(() => scope.drain({ succeeded: tally.succeeded > 0, deadlineMs, clock, log }));
}

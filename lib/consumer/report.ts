import { logProblem } from "../aws/log.js";
import { emitMetrics } from "../aws/metrics.js";
import type { DeferScope } from "../defer/scope.js";
import type { Timer } from "../format/messages.js";
import { endsWithin } from "../support/clock.js";
import type { Attempt } from "./attempt.js";
import type { Invocation } from "./invocation.js";
import { trace } from "./resend.js";
import type { Tally } from "./work.js";

/** Left for the reply to reach Lambda. */
const REPLY_MS = 500;

/** Writes a run's metrics, and one line if it failed. */
export function report({ backend }: Invocation, timer: Timer, { verdicts, hold, call }: Attempt, tally: Tally): void {
  const { runtime, job } = backend;
  const { dropped, ...counts } = tally;
  emitMetrics(
    backend,
    { ...counts, [job.policy.kind === "unique" ? "duplicates" : "debounced"]: dropped },
    call?.latenessMs,
  );

  const failure = [...verdicts.values()].find((verdict) => verdict.type === "failed");
  if (failure) {
    const { retried, deadLettered } = tally;
    const details = { job: job.name, keyId: timer.keyId, retried, deadLettered, error: failure.error };
    logProblem(runtime, deadLettered > 0 ? "ERROR" : "WARN", "A run failed", details);
  }
  if (verdicts.size > 0) trace(backend, timer, { type: "ended", ...tally });
  if (hold) trace(backend, timer, { type: "held", reason: hold.reason, untilMs: hold.untilMs });
}

/** The user's hook and deferred callbacks. The outcome is stored by now, and nothing that they do changes it. */
export async function runAfterwork(
  invocation: Invocation,
  key: string,
  tally: Tally,
  scope: DeferScope,
): Promise<void> {
  const { consumer, backend } = invocation;
  const { runtime, job } = backend;
  const { clock, log } = runtime;
  const deadlineMs = invocation.deadlineMs - REPLY_MS;

  if (consumer.onDebounced && tally.dropped > 0 && job.policy.kind !== "unique") {
    const hook = runtime
      .userCode(async () => scope.run(() => consumer.onDebounced?.({ key, dropped: tally.dropped })))
      .catch((error) => logProblem(runtime, "WARN", "onDebounced threw", { job: job.name, error }));
    if (!(await endsWithin(clock, deadlineMs - clock.now(), hook))) {
      logProblem(runtime, "WARN", "onDebounced had not finished when the invocation ended", { job: job.name });
    }
  }
  await runtime.userCode(() => scope.drain({ succeeded: tally.succeeded > 0, deadlineMs, clock, log }));
}

// One attempt at the events of a claim: parse them, ask the limits, call the handler, and say what became of each.
// Nothing is stored here but a crash marker and the limits' reservations.
import { logProblem } from "../aws/log.js";
import { noteStep } from "../aws/steps.js";
import type { DeferScope } from "../defer/scope.js";
import { hash, keyOf, shownKey } from "../format/address.js";
import type { WaitingHead } from "../format/rows.js";
import { eventIdOf } from "../format/tokens.js";
import { PAUSE_LAG_MS } from "../job/limits.js";
import { readRunKey, readTenant } from "../job/read-event.js";
import { rulesOf } from "../policies/index.js";
import { type AttemptResult, attemptOf } from "../policies/retry.js";
import type { Rules } from "../policies/rules.js";
import { eventsIn, type RunResult, type StoredEvent, type Work } from "../protocol/drivers/driver.js";
import type { Claim } from "../protocol/lease.js";
import {
  type Admitted,
  admitRun,
  declineRun,
  type Refused,
  runRequirementsOf,
} from "../protocol/limiter/claimed-run.js";
import { callHandler } from "./call-handler.js";
import { crashOfLastRun, markRunAfterCrash } from "./crashes.js";
import { hasTimeToRun, type Invocation, latestStartMs } from "./invocation.js";
import { type Opened, openEvents } from "./open-events.js";
import { resultsOf } from "./results.js";

export interface Attempt extends RunResult {
  type: "attempted";
  key: string;
  /** Set if the handler was called. */
  latenessMs?: number;
}

/** A hold is never shorter, so that a handler which always asks to wait cannot loop at full speed. */
const MIN_HOLD_MS = 1000;

/** It rejects only before the handler has started. */
export async function attempt(
  invocation: Invocation,
  claim: Claim,
  work: Work,
  scope: DeferScope,
): Promise<Attempt | Refused> {
  const { backend } = invocation;
  const { runtime, job } = backend;
  const results = new Map<StoredEvent, AttemptResult>(work.outdated.map((event) => [event, { type: "outdated" }]));
  const withoutHandler = (): Attempt => {
    return { type: "attempted", key: shownKey(claim.message.keyId), results, ran: [], endedAtMs: runtime.clock.now() };
  };

  // If the last run was alone and crashed, this claim only records that failed attempt.
  const crash = crashOfLastRun(claim, work.events);
  if (crash) {
    for (const event of crash.events) results.set(event, crash.failure);
    await declineRun(backend, claim);
    return { ...withoutHandler(), wholeFailure: "crash", endedAtMs: crash.atMs };
  }
  await markRunAfterCrash(backend, claim, work.events);

  const opened = await openEvents(invocation, claim.message, work.events, results);
  if (opened.length === 0) {
    await declineRun(backend, claim);
    return withoutHandler();
  }

  const eventRequirements = opened.map(({ requirements, stored }) => ({
    ...requirements,
    arrivedAtMs: stored.lastAtMs,
  }));
  const requirements = await runRequirementsOf(backend, claim, eventRequirements);
  const running = opened.slice(0, requirements.events);
  // A crash must not count against the events that this run leaves behind.
  const handled = new Set(running.map(({ stored }) => stored));
  const upToLast = work.events.slice(0, work.events.findLastIndex((event) => handled.has(event)) + 1);
  if (upToLast.length < work.events.length) await markRunAfterCrash(backend, claim, upToLast);

  const admitted = await admitRun(backend, claim, { requirements, latestStartMs: latestStartMs(invocation) });
  // If some events have a result already, that is stored first. The next claim then parks the rest.
  if (admitted.type === "refused") return results.size > 0 ? withoutHandler() : admitted;
  if (!hasTimeToRun(invocation)) {
    await admitted.freeSlots();
    logProblem(runtime, "WARN", "Too little of the invocation was left for a run, so it is put off", { job: job.name });
    return { ...withoutHandler(), hold: { reason: "noTime", untilMs: runtime.clock.now() + MIN_HOLD_MS } };
  }

  const startedAtMs = runtime.clock.now();
  const { key, latenessMs, call } = await startRun(invocation, claim, running, { work, admitted, scope });
  const { result, isHung } = call;
  for (const [event, own] of resultsOf(running, call, rulesOf(job).isOrdered === true)) results.set(event, own);
  const failedWhole = [...results.values()].some((own) => own.type === "failed" && own.runSize !== undefined);

  let hold: Attempt["hold"];
  if (result.type === "retry-after") {
    const untilMs = runtime.clock.now() + Math.max(result.delayMs, MIN_HOLD_MS);
    // If a shared hold covers this run, this head is held only until every consumer has seen that hold. A `resume` then
    // frees this head too.
    const isCovered = await admitted.holdOthers(result, untilMs);
    hold = {
      reason: "retryAfter",
      untilMs: Math.min(untilMs, isCovered ? runtime.clock.now() + PAUSE_LAG_MS : Infinity),
    };
  }
  if (!isHung) await admitted.freeSlots();
  return {
    type: "attempted",
    key,
    latenessMs,
    results,
    ran: running.map(({ stored }) => stored),
    wholeFailure: failedWhole ? "error" : undefined,
    startedAtMs,
    endedAtMs: runtime.clock.now(),
    wasAborted: result.type === "aborted",
    hold,
    keepsLease: isHung,
  };
}

/** Nothing is awaited before the handler starts, so that it starts at the moment for which the limits admitted it. */
async function startRun(
  invocation: Invocation,
  { message, before, head }: Claim,
  opened: Opened[],
  { work, admitted, scope }: { work: Work; admitted: Admitted; scope: DeferScope },
) {
  const { backend } = invocation;
  const nowMs = backend.runtime.clock.now();
  const stored = opened.map((each) => each.stored);
  const ids = stored.map(eventIdOf).sort();
  // The table keeps only a hash of a long key, so such a key is worked out from the event again.
  const readAgain = (read: typeof readTenant) => orUndefined(() => read(invocation.consumer.job, opened[0]?.event));
  const key = keyOf(message.keyId) ?? readAgain(readRunKey) ?? shownKey(message.keyId);
  const facts = {
    key,
    tenant: readAgain(readTenant),
    attempt: Math.max(...stored.map(attemptOf)),
    events: stored.reduce((sum, event) => sum + eventsIn(event), 0),
    id: ids.length === 1 ? ids.join() : hash(ids.join()),
    dueAt: new Date(work.dueAtMs),
  };
  // A wait in a wait queue does not count as lateness.
  const latenessMs = Math.max(0, nowMs - Math.max(work.dueAtMs, admitted.permittedAtMs));
  const isAbortable = backend.job.abortOnNewer && mayAbort(rulesOf(backend.job), before, work, stored, nowMs);
  noteStep(backend, message, { type: "started", attempt: facts.attempt, events: facts.events, size: opened.length });
  return { key, latenessMs, call: await callHandler(invocation, opened, facts, scope, isAbortable ? head : undefined) };
}

/** An abort is pointless if the newer event could not join the batch. Past `maxWait`, aborts would starve a busy key. */
function mayAbort(rules: Rules, head: WaitingHead, work: Work, running: StoredEvent[], nowMs: number): boolean {
  const isFull = rules.isOrdered && running.length === rules.batch?.maxSize;
  const canBeJoined = !work.hasMore && running.length === work.events.length && !isFull;
  // A batch's retry has no open burst, and newer events with their own times open none. So `maxWait` counts from its due time.
  const firstAtMs = head.firstAtMs ?? (rules.batch && work.dueAtMs);
  const maxWaitEndMs = rules.maxWaitEndMs?.({ ...head, firstAtMs }) ?? 0;
  return canBeJoined && nowMs < Math.min(maxWaitEndMs, head.runByMs ?? Infinity);
}

function orUndefined(read: () => string | undefined): string | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

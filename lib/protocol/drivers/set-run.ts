// The run of a set: it takes some items, stores what became of each, and leaves the head ready for the rest.
import type { Backend } from "../../aws/backend.js";
import { logProblem } from "../../aws/log.js";
import { isKeyedItem } from "../../format/address.js";
import type { Item, WaitingHead } from "../../format/rows.js";
import { rulesOf } from "../../policies/index.js";
import { isOvertaken } from "../../policies/order.js";
import { backoffMs, isLastAttempt } from "../../policies/retry.js";
import { nextStep, type SearchStep } from "../../policies/search.js";
import { cameDueAtMs } from "../batch-timing.js";
import { type Claim, continueRun, keepRunBy, type Release, releaseUntil, settle } from "../lease.js";
import { hasCrashed } from "../state.js";
import { failuresAfter, type RunResult, type Sinks, type Work } from "./driver.js";
import { type ReadyItems, readReadyItems, type SetLayout } from "./set-read.js";
import { storeResults, type TakenItems } from "./set-store.js";
import { readTombstones } from "./tombstones.js";

/** While every run of a batch fails, new events wait up to this long, so that each does not read all that has failed. */
const MAX_OUTAGE_HOLD_MS = 60_000;
/** After a result could not be stored, the set waits this long. */
const STORE_FAULT_HOLD_MS = 5000;

interface Taken extends ReadyItems, TakenItems {
  claim: Claim;
  dueAtMs: number;
}

export async function takeItems(backend: Backend, claim: Claim, layout: SetLayout): Promise<Work> {
  const ready = await readReadyItems(backend, claim.before, layout);
  const tombstoneOf = await readTombstones(backend, ready.items);
  const overtaken = ready.items.filter((item) => isKeyedItem(item.sk) && isOvertaken(item, tombstoneOf(item)));
  const outdated = new Set([...overtaken, ...ready.copies]);
  const events = ready.items.filter((item) => !outdated.has(item));
  const dueAtMs = dueAtMsOf(backend, claim.before, events);
  return {
    events: layout.sort?.(events) ?? events,
    outdated: [...outdated],
    hasMore: ready.hasMore,
    dueAtMs,
    finish: (retrying, run, sinks) => finish(retrying, { ...ready, claim, layout, tombstoneOf, dueAtMs }, run, sinks),
  };
}

/**
 * When the run was due. A batch that has come due by its time has that in its head. A full batch was due when its last
 * item arrived, but not before an event with no time of its own had. If both apply, the earlier counts. Any other set's
 * run is due when its item is.
 */
function dueAtMsOf({ job, runtime }: Backend, before: WaitingHead, items: Item[]): number {
  const rules = rulesOf(job);
  const nowMs = runtime.clock.now();
  const itemTimesMs = items.map(({ dueAtMs = Infinity, lastAtMs }) => (dueAtMs <= nowMs ? dueAtMs : lastAtMs));
  const byItemsMs = Math.max(...itemTimesMs, (rules.batch && before.firstAtMs) ?? 0);
  const byTimeMs = rules.batch && cameDueAtMs(rules, before, nowMs);
  const wasFull = items.length === rules.batch?.maxSize && before.firstAtMs !== undefined;
  const dueAtMs = Math.min(byTimeMs ?? byItemsMs, wasFull ? byItemsMs : Infinity);
  const madeUrgentAtMs = before.hasComeDue ? undefined : before.dueSinceMs;
  // It was due no earlier than the end of a crashed run's lease, the end of a hold, a flush or an event with a window of 0.
  return Math.max(dueAtMs, before.leaseUntilMs ?? 0, before.heldUntilMs ?? 0, madeUrgentAtMs ?? 0);
}

async function finish(backend: Backend, taken: Taken, run: RunResult, sinks: Sinks) {
  const { job, runtime } = backend;
  const { claim, items, hasMore, notDue } = taken;
  const { before, head } = claim;
  const { results, ran, wholeFailure, wasAborted } = run;
  const rules = rulesOf(job);
  const wasCutShort = items.some((item) => !results.has(item));
  const attempted = items.filter((item) => ["failed", "succeeded"].includes(results.get(item)?.type ?? ""));

  // Do not advance the search for a bad event on the result of an event that is already isolated.
  const advancesSearch = rules.batch !== undefined && attempted.length > 0 && !attempted[0]?.isolated;
  const step: SearchStep = advancesSearch
    ? nextStep(head.search, {
        size: attempted.length,
        failedWhole: wholeFailure !== undefined,
        warrantsSearch: wholeFailure === "crash" || attempted.some((item) => item.attempts || isLastAttempt(job, item)),
        hasMore: hasMore || wasCutShort,
        isOrdered: rules.isOrdered === true,
      })
    : { search: head.search, blame: "attempt" };
  const stored = await storeResults(backend, taken, run, step, sinks);
  const { stillReady, replaced, fault } = stored;
  const dueTimesMs = [...taken.dueTimesMs, ...stored.retryTimesMs];
  if (fault) {
    logProblem(runtime, "WARN", "An outcome was not stored, so its event runs again", { job: job.name, ...fault });
  }

  const nowMs = runtime.clock.now();
  const failures = step.blame === "none" ? head.failures : failuresAfter(head, run);
  const isOutage = advancesSearch && step.blame === "attempt" && wholeFailure !== undefined && (failures ?? 0) >= 2;
  const othersWait = hasMore || taken.dueTimesMs.length > 0;
  const outageHoldMs = isOutage && othersWait ? Math.min(MAX_OUTAGE_HOLD_MS, backoffMs(job, 1, 0)) : 0;
  const holdMs = fault ? STORE_FAULT_HOLD_MS : outageHoldMs;
  // The head's count only says when a batch is full, and can be off by the notifications that are on their way.
  // So a run that has read the whole set subtracts all of the count that it claimed, and adds the items that it knows
  // to be left. Any other run subtracts only its own items, apart from retries, which were subtracted when they failed.
  const firstAttempts = items.filter((item) => !item.attempts).length;
  const countAtClaim = head.count ?? 0;
  const countToSubtract = hasMore ? Math.min(firstAttempts, countAtClaim) : countAtClaim;
  const itemsLeft = stillReady + replaced + (notDue?.itemCount ?? 0);
  // The event that caused a crash may be one that is still being sought, that waits for its retry, or that has not run.
  const mayHoldCrashingEvent = step.search !== undefined || dueTimesMs.length > 0 || ran.length === 0;
  const release: Release = {
    consumed: countToSubtract - itemsLeft,
    // A run that crashed could not note its events, so those that are blamed for it count as well.
    ranTokens: [...ran, ...attempted].sort((a, b) => b.lastAtMs - a.lastAtMs).map(({ token }) => token),
    hold: run.hold ?? (holdMs > 0 ? { untilMs: nowMs + holdMs, reason: "retry" } : undefined),
    startedAtMs: run.startedAtMs,
    keepsLease: run.keepsLease,
    crashed: (hasCrashed(before) && mayHoldCrashingEvent) || undefined,
    cursor: step.keepsCursor || wasCutShort ? head.cursor : items.at(-1)?.sk,
    failures,
    search: step.search,
    lastOutcome: stored.lastOutcome,
  };

  const leavesTakenItems = wasCutShort || step.blame === "none";
  // What is left stays due if this run had taken it, or if the batch's time had come. After an abort, all wait for the
  // newer event's window.
  const timeCameAtMs = cameDueAtMs(rules, before, run.startedAtMs ?? nowMs);
  const restStaysDue = (leavesTakenItems || timeCameAtMs !== undefined) && !wasAborted;
  // A time that had passed has been served by this run. A later one may be that of an event which is left.
  const leavesItems = hasMore || leavesTakenItems || notDue !== undefined || stillReady > 0 || dueTimesMs.length > 0;
  const laterRunByMs = leavesItems && (before.runByMs ?? 0) > claim.atMs ? before.runByMs : undefined;
  // The rest of a batch that was only full waits for its window, and a retry must not wait with it.
  const retryTimesMs = rules.batch && hasMore && !restStaysDue && !wasAborted ? dueTimesMs : [];
  const runByMs = earliestOf([laterRunByMs ?? Infinity, notDue?.runByMs ?? Infinity, ...retryTimesMs]);
  if (runByMs < Infinity) await keepRunBy(backend, claim, runByMs);

  if (hasMore || leavesTakenItems) {
    // This run may have been due earlier than the rest is, because it was full.
    const dueSinceMs = rules.batch && restStaysDue ? Math.max(taken.dueAtMs, timeCameAtMs ?? 0) : undefined;
    return continueRun(backend, claim, release, { wasAborted, wasDueAtMs: rules.batch && taken.dueAtMs, dueSinceMs });
  }
  if (notDue) {
    if (notDue.burstWaits) return continueRun(backend, claim, release, {});
    dueTimesMs.push(notDue.runByMs);
  }
  // The item of a serial set that must run again may have been flushed, and `releaseUntil` would end that flush.
  if (stillReady > 0 && !rules.batch) return continueRun(backend, claim, release, {});
  if (stillReady > 0) return releaseUntil(backend, claim, release, nowMs);
  // A newer event has replaced one that ran, and may have its own time. The next claim looks at its item.
  if (replaced > stored.replacedAfterFailure) return releaseUntil(backend, claim, release, undefined);
  if (dueTimesMs.length === 0) return settle(backend, claim, release);
  return releaseUntil(backend, claim, release, earliestOf(dueTimesMs));
}

/** A set can have more items than a call can have arguments. */
const earliestOf = (timesMs: number[]): number => timesMs.reduce((a, b) => Math.min(a, b));

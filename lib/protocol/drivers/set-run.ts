// The run of a set: it takes some items, stores what became of each, and leaves the head ready for the rest.
import type { Backend } from "../../aws/backend.js";
import { logProblem } from "../../aws/log.js";
import { isKeyedItem } from "../../format/address.js";
import type { Item, WaitingHead } from "../../format/rows.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder, isOvertaken } from "../../policies/order.js";
import { backoffMs, isLastAttempt, nextStateOf } from "../../policies/retry.js";
import { nextStep, type SearchStep } from "../../policies/search.js";
import { inParallel } from "../../support/collections.js";
import { advanceRunBy } from "../head.js";
import { type Claim, continueRun, type Release, retry, settle } from "../lease.js";
import { dueByTimeAtMs, dueOf, hasCrashed } from "../state.js";
import { countEnded, failuresAfter, type RunResult, type Sinks, type Work } from "./driver.js";
import { failItem, isolateItem, removeItem } from "./items.js";
import { type ReadyItems, readReadyItems, type SetLayout } from "./set-read.js";
import { readTombstones, type TombstoneOf, writeTombstone } from "./tombstones.js";

/** While every run of a batch fails, new events wait up to this long, so that each does not read all that has failed. */
const MAX_OUTAGE_HOLD_MS = 60_000;
/** After a result could not be stored, the set waits this long. */
const STORE_FAULT_HOLD_MS = 5000;

interface Taken extends ReadyItems {
  claim: Claim;
  layout: SetLayout;
  tombstoneOf: TombstoneOf;
  dueAtMs: number;
}

export async function takeItems(backend: Backend, claim: Claim, layout: SetLayout): Promise<Work> {
  const ready = await readReadyItems(backend, claim.before, layout);
  const tombstoneOf = await readTombstones(backend, ready.items);
  const outdated = new Set(ready.items.filter((item) => isKeyedItem(item.sk) && isOvertaken(item, tombstoneOf(item))));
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

/** A batch is due when its head's time has come. A full batch, or any other set, is due when its last item was. */
function dueAtMsOf({ job, runtime }: Backend, before: WaitingHead, items: Item[]): number {
  const rules = rulesOf(job);
  const nowMs = runtime.clock.now();
  const { atMs, reason } = dueOf(rules, { ...before, count: 0 });
  const isByTime = atMs <= nowMs && reason !== "arrival";
  const itemTimesMs = items.map(({ dueAtMs = Infinity, lastAtMs }) => (dueAtMs <= nowMs ? dueAtMs : lastAtMs));
  return Math.max(before.leaseUntilMs ?? 0, isByTime ? atMs : 0, ...(isByTime && rules.batch ? [] : itemTimesMs));
}

async function finish(backend: Backend, taken: Taken, run: RunResult, sinks: Sinks) {
  const { job, runtime } = backend;
  const { claim, items, hasMore, notDue } = taken;
  const { before, head } = claim;
  const { results, ran, wholeFailure, wasAborted } = run;
  const rules = rulesOf(job);
  const isBatch = rules.batch !== undefined;
  const wasCutShort = items.some((item) => !results.has(item));
  const attempted = items.filter((item) => ["failed", "succeeded"].includes(results.get(item)?.type ?? ""));

  // Do not advance the search for a bad event on the result of an event that is already isolated.
  const advancesSearch = isBatch && attempted.length > 0 && !attempted[0]?.isolated;
  const step: SearchStep = advancesSearch
    ? nextStep(head.search, {
        size: attempted.length,
        failedWhole: wholeFailure !== undefined,
        isSerious: wholeFailure === "crash" || attempted.some((item) => item.attempts || isLastAttempt(job, item)),
        hasMore: hasMore || wasCutShort,
        isOrdered: taken.layout.isOrdered === true,
      })
    : { search: head.search, blame: "attempt" };
  const { stillReady, dueTimesMs, fault } = await storeResults(backend, taken, run, step, sinks);
  if (fault) {
    logProblem(runtime, "WARN", "An outcome was not stored, so its event runs again", { job: job.name, ...fault });
  }

  const nowMs = runtime.clock.now();
  const failures = step.blame === "none" ? head.failures : failuresAfter(head, run);
  const isOutage = advancesSearch && step.blame === "attempt" && wholeFailure !== undefined && (failures ?? 0) >= 2;
  const othersWait = hasMore || taken.dueTimesMs.length > 0;
  const outageHoldMs = isOutage && othersWait ? Math.min(MAX_OUTAGE_HOLD_MS, backoffMs(job, 1, 0)) : 0;
  const holdMs = fault ? STORE_FAULT_HOLD_MS : outageHoldMs;
  // The head counts items as it is notified of them. A run that has seen the whole set makes that count exact.
  const firstAttempts = items.filter((item) => !item.attempts).length;
  const counted = hasMore ? Math.min(firstAttempts, head.count ?? 0) : (head.count ?? 0);
  const mayHoldCrashingEvent = step.search !== undefined || dueTimesMs.length > 0 || ran.length === 0;
  const release: Release = {
    consumed: counted - stillReady - (notDue?.count ?? 0),
    ranTokens: ran.toSorted((a, b) => b.lastAtMs - a.lastAtMs).map(({ token }) => token),
    hold: run.hold ?? (holdMs > 0 ? { untilMs: nowMs + holdMs, reason: "retry" } : undefined),
    startedAtMs: run.startedAtMs,
    keepsLease: run.keepsLease,
    crashed: (hasCrashed(before) && mayHoldCrashingEvent) || undefined,
    cursor: step.keepsCursor || wasCutShort ? head.cursor : items.at(-1)?.sk,
    failures,
    search: step.search,
  };

  const leavesTakenItems = wasCutShort || step.blame === "none";
  if (hasMore || leavesTakenItems) {
    // The rest of a batch that was only full has its window. After an abort, so has the newer event.
    const staysDue =
      isBatch &&
      !wasAborted &&
      (leavesTakenItems || dueByTimeAtMs(rules, before, run.startedAtMs ?? nowMs) !== undefined);
    return continueRun(backend, claim, release, { wasAborted, dueSinceMs: staysDue ? taken.dueAtMs : undefined });
  }
  if (notDue) {
    // Before the lease is given back, so that a crash cannot leave the events with no time in their head.
    await advanceRunBy(backend, head, notDue.runByMs);
    dueTimesMs.push(notDue.runByMs);
  }
  if (stillReady === 0 && dueTimesMs.length === 0) return settle(backend, claim, release);
  const dueAtMs = stillReady > 0 ? nowMs : dueTimesMs.reduce((a, b) => Math.min(a, b));
  return retry(backend, claim, release, { dueAtMs });
}

/** Returns how many of the items' rows still hold an event that is ready, and when the set's other items are due. */
async function storeResults(backend: Backend, taken: Taken, run: RunResult, { blame }: SearchStep, sinks: Sinks) {
  const { job, runtime } = backend;
  const { layout, tombstoneOf } = taken;
  const dueTimesMs = [...taken.dueTimesMs];
  // One draw for all, so that events which failed together come back together.
  const jitter = runtime.random();
  let stillReady = 0;
  let fault: { error: unknown } | undefined;

  async function store(item: Item): Promise<"stillReady" | "done"> {
    const result = run.results.get(item);
    const isBlameless = blame === "none" && result?.type === "failed" && result.runSize !== undefined;
    if (!result || isBlameless) return "stillReady";
    const next = nextStateOf(job, item, result, run.endedAtMs, jitter);
    if (next.type === "runAlone") {
      await isolateItem(backend, item);
      return "stillReady";
    }
    if (next.type === "retry") {
      const failed = await failItem(backend, item, next.retry, blame === "isolate");
      sinks.counts.retried++;
      dueTimesMs.push(next.retry.dueAtMs);
      if (failed) await layout.afterFailure?.(backend, failed, next.retry.dueAtMs);
      return failed ? "done" : "stillReady";
    }
    const isDead = next.type === "dead";
    if (isDead && !(await sinks.sendDeadLetter(item, next.error))) return "stillReady";
    const tombstone = tombstoneOf(item);
    const leavesTombstone = isKeyedItem(item.sk) && next.type !== "outdated" && (isDead || tombstone || hasOrder(item));
    if (leavesTombstone) await writeTombstone(backend, item, tombstone, isDead);
    const removal = await removeItem(backend, item);
    countEnded(sinks.counts, item, next.type);
    return removal === "replaced" ? "stillReady" : "done";
  }

  async function tryToStore(item: Item): Promise<void> {
    try {
      // In an ordered set, all behind an item that will run again must run again too, or it would run after them.
      if ((fault && layout.isOrdered) || (await store(item)) === "stillReady") stillReady++;
    } catch (error) {
      fault = { error };
      stillReady++;
    }
  }
  if (layout.isOrdered) for (const item of taken.items) await tryToStore(item);
  else await inParallel(taken.items, tryToStore);
  return { stillReady, dueTimesMs, fault };
}

// A run that is due starts, unless something blocks it. Every moment between its due time and its start must be covered
// by a wait that the guarantees name, or else by a fault that touched the run.
import { bucketsOf, isSet, isThrottle, sharesRowByKey } from "../jobs.js";
import { MAX_COST } from "../scenario.js";
import { highest, lowest } from "./collections.js";
import { arrivedBy, hasTime, latestDueMs, maxBackoffMs, ownDueMs, waitsOf } from "./due.js";
import { nameOf } from "./facts.js";
import { keyPlace } from "./faults.js";
import { holdEndMs, isHeldBy, NOTICE_MS, pausesOf } from "./holds.js";
import { chargesByLimit, excludes, HANDED_OUT_MS, limitsOfRun, runsOfNewPlan } from "./limits.js";
import { broken, excuse, KEPT, POLICY_CHANGED, SHARD_CHANGED } from "./verdicts.js";

/** How soon a run starts once nothing blocks it. */
export const PROMPT_MS = 5000;
/** How soon a run starts after a fault has healed or a lease has ended. */
const RECOVERY_MS = 30_000;
/** A lease outlasts its invocation's deadline by this much. */
export const LEASE_MARGIN_MS = 10_000;

/** A time in which the run need not start. It must start within `graceMs` of the end, unless another span takes over. */
const span = (why, fromMs, untilMs, graceMs = PROMPT_MS) => ({ why, fromMs, untilMs, graceMs });

/** A case is a run. It counts as excused only if it would have been late but for a fault. */
export function* late(facts) {
  const charges = chargesByLimit(facts);
  for (const run of facts.runs) yield judgeStart(facts, run, charges);
}

function judgeStart(facts, run, charges) {
  const { count = 0, bytes = 0, schemaMs = 0 } = facts.scenario.load ?? {};
  // A heavy set takes time to read and parse, and its partition takes 1 KB a millisecond.
  const slackMs = facts.skewMs + count * (2 * Math.ceil((bytes + 1) / 1024) + schemaMs);
  const endOf = ({ untilMs, graceMs }) => untilMs + graceMs + slackMs;
  /** The spans that reach from the due time without a gap, each further than the one before. */
  function chainOf(spans) {
    const chain = [span("its due time", 0, latestDueMs(facts, run))];
    for (const next of spans.toSorted((a, b) => a.fromMs - b.fromMs)) {
      const endMs = endOf(chain.at(-1));
      if (endMs < run.startMs && next.fromMs <= endMs && endOf(next) > endMs) chain.push(next);
    }
    return chain;
  }

  const unowed = reasonNotOwed(facts, run);
  if (unowed) return unowed;
  const waits = [
    ...promisedWaits(facts, run),
    ...fullLimits(facts, charges, run),
    ...keptForOthers(facts, charges, run),
  ];
  if (endOf(chainOf(waits).at(-1)) >= run.startMs) return KEPT;
  const faults = [...faultSpans(facts, run)];
  const chain = chainOf([...waits, ...faults]);
  const last = chain.at(-1);
  if (endOf(last) >= run.startMs) return excuse(chain.findLast((each) => faults.includes(each)).why);
  const since = `${facts.seconds(last.untilMs)} (${last.why})`;
  return broken(`${nameOf(run)} ran at ${facts.seconds(run.startMs)}, and had been free since ${since}`);
}

/** The excuse of a run that nobody was promised, if this is one. */
export function reasonNotOwed(facts, run) {
  const acked = run.events.filter(({ isAcked }) => isAcked);
  const hasSucceeded = (event) => facts.runsOf(event).some((r) => r.start < run.start && r.succeeded.includes(event));
  if (facts.isChangedBy(run.job, run.startMs)) return POLICY_CHANGED;
  if (facts.isInChangedShard(run)) return SHARD_CHANGED;
  if (acked.length === 0) return excuse("its publish failed");
  if (acked.every(hasSucceeded)) return excuse("it had succeeded before");
  const isCopyOfDead = (event) =>
    facts.mayHaveCopy(run, event) && facts.deadLettersOf(event).some(({ at }) => at < run.start);
  if (facts.redrivesBefore(run).length === 0 && acked.every(isCopyOfDead))
    return excuse("it is a copy of a dead letter");
  if (facts.redrivesBefore(run).some(({ isDone, process }) => !isDone || process.isInDoubt)) {
    return excuse("its redrive failed");
  }
  return undefined;
}

/** The waits that the guarantees name, apart from a full rate or concurrency limit. */
export function* promisedWaits(facts, run) {
  for (const other of facts.runs.filter(({ start }) => start < run.start)) {
    const { startMs, endMs, process } = other;
    const why = `the run of ${nameOf(other)}`;
    const isSameKey = other.job === run.job && other.key === run.key;
    if (isRetryOf(other, run) || excludes(other, run)) yield span(why, process.bornMs, endMs);

    const sharesRow = isSameKey && (sharesRowByKey(run.settings) || isRetryOf(other, run));
    if (other.waitMs && sharesRow) {
      // A run that holds others waits under that hold, once every consumer knows of it.
      const untilMs = isHeldBy(other, other) ? Math.max(holdEndMs(facts, other), endMs + NOTICE_MS) : Infinity;
      yield span(
        `the retryAfter of ${why}`,
        startMs,
        Math.min(endMs + other.waitMs, untilMs, flushedAtMs(facts, other)),
      );
    }
    if (isHeldBy(other, run)) yield span(`the hold of ${why}`, startMs, holdEndMs(facts, other));
    if (isRetryOf(other, run) && other.failed.length > 0) {
      const untilMs = endMs + maxBackoffMs(run.settings, other.attempt);
      yield span(`the backoff after ${why}`, startMs, Math.min(untilMs, flushedAtMs(facts, other)));
    }
  }
  const { windowMs } = waitsOf(facts, run, Math.max);
  const previous = facts.runsBefore(run).at(-1);
  if (previous && isThrottle(run.settings)) yield span("the throttle", previous.startMs, previous.startMs + windowMs);
  // A redriven event is due at once. Release 0.2 publishes it afresh, and so restarts the window of its set.
  for (const { startMs, endMs, process } of facts.redrivesBefore(run, facts.eventsBeside(run))) {
    const againMs = process.release === facts.previousRelease ? windowMs : 0;
    yield span("a redrive", facts.redrivesBefore(run).length > 0 ? 0 : startMs, endMs + againMs);
  }
  for (const { paused, resumes } of pausesOf(facts, run).filter((each) => each.paused.start < run.start)) {
    yield span(
      "the pause",
      paused.startMs,
      highest(resumes, ({ endMs }) => endMs),
    );
  }
}

/** The time by which nothing but its limits kept the run from starting, so that it was in their wait queue. */
export function latestQueuedMs(facts, run) {
  const unblockedMs = highest([...promisedWaits(facts, run)], ({ untilMs }) => untilMs);
  return Math.max(latestDueMs(facts, run), unblockedMs) + PROMPT_MS + facts.skewMs;
}

const isRetryOf = (other, run) =>
  other.job === run.job && other.key === run.key && (isSet(run.settings) || other.events[0] === run.events[0]);

/** When a `flush` or a `flushAll` had ended the backoff or the `retryAfter` that the run left. Infinity if none did. */
function flushedAtMs(facts, run) {
  const flushes = [...facts.operationsOn("flush", run), ...facts.flushAllsOf(run)];
  const isAfterRun = ({ isDone, startMs }) => isDone && facts.isStored(run) && startMs > run.process.diedAtMs;
  return lowest(flushes.filter(isAfterRun), ({ endMs }) => endMs);
}

/** A limit is full while it has no capacity for the most costly run, which may be the first in its wait queue. */
export function* fullLimits(facts, chargesOfLimits, run, limits = limitsOfRun(run)) {
  for (const limit of limits) {
    const charges = chargesOfLimits.get(limit.name);
    const earlier = charges.filter((charge) => charge.run.start < run.start);
    if (!limit.followsEvent) {
      yield* timesFull(run, limit, earlier);
      continue;
    }
    // The new plan's size is in force once one of its events has come to the limit.
    const { from, to } = facts.scenario.plan;
    const cameMs = ({ events, settings }) => events[0].endMs + settings.windowMs + PROMPT_MS;
    const changedMs = lowest(runsOfNewPlan(facts, charges), (each) =>
      Math.max(latestQueuedMs(facts, each), cameMs(each)),
    );
    for (const full of timesFull(run, { ...limit, limit: from }, earlier)) {
      if (full.fromMs < changedMs) yield { ...full, untilMs: Math.min(full.untilMs, changedMs) };
    }
    yield* timesFull(run, { ...limit, limit: to }, earlier);
  }
}

/**
 * A run of another job that waits for a second limit keeps its place at a bucket or a lock that the two runs share. The
 * run may pass it only if that leaves room for it.
 */
function* keptForOthers(facts, chargesOfLimits, run) {
  for (const other of facts.runs.filter(({ job, events }) => job !== run.job && events[0].start < run.start)) {
    const names = limitsOfRun(other).map(({ name }) => name);
    const shared = limitsOfRun(run).filter(({ name }) => names.includes(name));
    const wouldCrowd = (limit) => {
      const earlier = chargesOfLimits.get(limit.name).filter((charge) => charge.run.start < run.start);
      return limit.limit === 1
        ? [span("", 0, Infinity)]
        : [...timesFull(run, { ...limit, limit: limit.limit - 1 }, earlier)];
    };
    const crowded = excludes(other, run) ? [span("", 0, Infinity)] : shared.flatMap(wouldCrowd);
    if (crowded.length === 0) continue;

    const lockedOut = facts.runs.filter((each) => each.start < other.start && excludes(each, other));
    const waits = [
      ...fullLimits(facts, chargesOfLimits, other),
      ...lockedOut.map(({ startMs, endMs }) => span("", startMs, endMs)),
    ];
    for (const wait of waits) {
      for (const time of crowded) {
        const fromMs = Math.max(
          wait.fromMs,
          time.fromMs,
          lowest(arrivedBy(facts, other), ({ startMs }) => startMs),
        );
        const untilMs = Math.min(wait.untilMs, time.untilMs, other.startMs);
        if (fromMs <= untilMs) yield span(`the place of ${nameOf(other)}`, fromMs, untilMs);
      }
    }
  }
}

function* timesFull(run, limit, charges) {
  const maxCost = limit.hasCost ? (isSet(run.settings) ? limit.limit : MAX_COST) : 1;
  const earlier = charges.map(({ run: { startMs, endMs }, cost }) => {
    return { cost, startMs, freedMs: limit.perMs ? startMs + 1.01 * limit.perMs : endMs };
  });
  for (const [position, { startMs }] of earlier.entries()) {
    const counted = earlier.slice(0, position + 1).filter(({ freedMs }) => freedMs > startMs - PROMPT_MS);
    let used = 0;
    const lastToGo = counted
      .sort((a, b) => b.freedMs - a.freedMs)
      .find(({ cost }) => {
        used += cost;
        return used + maxCost > limit.limit;
      });
    if (lastToGo) yield span(`the limit ${limit.name}`, startMs, Math.max(startMs, lastToGo.freedMs));
  }
}

/** The times for which a fault excuses the run. Each `why` is a reason in the table of excuses. */
export function* faultSpans(facts, run) {
  const places = facts.placesOf(run);
  const key = keyPlace(run);
  const isTouched = (touched) => facts.touches({ reach: facts.withLimits(touched) }, places);
  // A start that a rate has reserved can be spent on a run that a fault then prevents.
  const wastedMs = Math.max(0, ...run.settings.rates.map(({ perMs }) => perMs));
  const recovery = (why, fromMs, untilMs) => span(why, fromMs, untilMs + wastedMs, RECOVERY_MS);
  const { windowMs, maxWaitMs } = waitsOf(facts, run, Math.max);
  const ownWaitMs = Math.max(windowMs, ...run.events.map(({ timing }) => timing?.delayMs ?? timing?.windowMs ?? 0));

  for (const fault of facts.faults) {
    const { reach, process, fromMs, untilMs } = fault;
    // A write that lands late on the run's own row can start the run's wait again.
    const againMs = fault.fault === "lateWrite" && fault.places.includes(key) ? ownWaitMs : 0;
    if (reach.has("everywhere")) yield recovery("an outage or a backlog", fromMs, untilMs);
    else if (reach.has(key)) yield recovery("a fault on its key", fromMs, untilMs + againMs);
    else if (facts.touches(fault, places)) yield recovery("a fault at its limit or wait queue", fromMs, untilMs);
    else if (process?.role === "consumer" && process.places.has(key)) {
      // An invocation reads the rows of all its messages before it runs any.
      yield span("a slow call for another key of its invocation", fromMs, Math.min(untilMs, process.diedAtMs));
    }
  }

  for (const process of facts.invocations) {
    const { bornMs, deadlineMs, hiddenMs, hasReturned, hasRun, written } = process;
    // A lost reply alone leaves nothing undone, since the request is repeated.
    const failures = facts.faultsIn(process).filter(({ fault }) => fault === "failedCall" || fault === "lateWrite");
    const isCutShort = (wanted) => !hasReturned || failures.some((fault) => facts.touches(fault, wanted));
    if (isCutShort(places) && written.size > 0 && isTouched(process.places)) {
      yield recovery("a lease or a reservation that had to run out", bornMs, deadlineMs + LEASE_MARGIN_MS);
    }
    // Release 0.2 can neither use nor free the slots of a later release's permit, which last 15 s longer than a lease.
    const permits = [...process.places].filter((place) => place.startsWith("permit "));
    const hasSlots = run.settings.isLocked || run.settings.slots.length > 0;
    if (process.release === facts.previousRelease && process.hasReceivedSlots && hasSlots && isTouched(permits)) {
      yield span("release 0.2 received a permit with slots", bornMs, deadlineMs + LEASE_MARGIN_MS + 20_000);
    }
    // Release 0.2 cannot read a dispatcher's row, and shows its message again after 20 s at most.
    const dispatchers = [...process.places].filter((place) => /^queue \w+ limits$/.test(place));
    if (process.release === facts.previousRelease && isTouched(dispatchers)) {
      yield span("release 0.2 received a dispatcher's message", bornMs, process.diedAtMs + 20_000);
    }
    // A job that a deploy has taken out of a bucket no longer knows the bucket's row, so its place there has to lapse.
    const hasLeftBucket = (bucket) =>
      bucketsOf(facts.jobs[process.job]).includes(bucket) && !bucketsOf(facts.laterJobs[process.job]).includes(bucket);
    const isDispatcher = written.has(`queue job${process.job} limits`);
    if (isDispatcher && facts.isChangedBy(process.job, bornMs) && bucketsOf(run.settings).some(hasLeftBucket)) {
      yield recovery("a deploy took another job out of its bucket", bornMs, process.diedAtMs);
    }
    // A process that dies while it runs events alone after a crash spends an attempt, wherever it had got to.
    // In an ordered batch that may be the attempt of an event ahead of the run, which the next run of the group shows.
    const next = run.settings.kind === "list" && facts.runsBefore(run).find((each) => each.process.born > process.born);
    const attempt = Math.max(run.attempt, next?.attempt ?? 1);
    if (isCutShort([key]) && written.has(key) && attempt > 1) {
      const untilMs = deadlineMs + LEASE_MARGIN_MS + maxBackoffMs(run.settings, attempt - 1);
      yield span("the backoff after a crash", bornMs, untilMs, RECOVERY_MS);
    }
    // A crash ends its burst, also before it has reached the handler. The events after it are a burst of their own.
    const isLastClaim = facts.runsBefore(run).every(({ start }) => start < process.born);
    const newBurst = arrivedBy(facts, run).filter(({ start }) => start > process.born);
    if (!hasReturned && !hasRun && written.has(key) && isLastClaim && newBurst.length > 0) {
      const windowEndMs = highest(newBurst, ({ endMs }) => endMs) + windowMs;
      yield span(
        "a crash had ended its burst",
        newBurst[0].startMs,
        Math.min(windowEndMs, newBurst[0].endMs + maxWaitMs),
      );
    }
    // Only its receiver can show a message early, and for that it must live and reach SQS.
    const diedFirst = !hasReturned && !hasRun && facts.faultsIn(process).length > 0;
    const hidden = diedFirst ? process.places : [...process.unansweredRequests].flatMap((request) => request.places);
    if (isTouched(hidden)) yield recovery("a message that stayed hidden", bornMs, bornMs + hiddenMs);
  }

  for (const other of facts.runs.filter((each) => each.start < run.start && isRetryOf(each, run))) {
    if (other.failed.length === 0 || facts.isStored(other)) continue;
    const untilMs = other.process.deadlineMs + LEASE_MARGIN_MS + maxBackoffMs(run.settings, other.attempt);
    yield span("the backoff after a crash", other.startMs, untilMs, RECOVERY_MS);
  }

  for (const operation of facts.operations.filter(({ type, start }) => type === "cancel" && start < run.start)) {
    const permit = `permit job${operation.job} ${facts.runKeyOf(operation)}`;
    if (wastedMs > 0 && isTouched([permit])) {
      yield span("a cancel wasted a start of its rate", operation.startMs, operation.endMs + wastedMs);
    }
  }

  for (const event of wastedMs > 0 ? facts.events.filter(({ start }) => start < run.start) : []) {
    const permit = `permit job${event.job} ${facts.runKeyOf(event)}`;
    if (changesTerms(facts, event) && isTouched([permit]) && hasMetPermit(facts, event, permit)) {
      yield span(
        "a newer event with another limit or priority met its key's permit",
        event.startMs,
        event.endMs + wastedMs,
      );
    }
  }
  if (run.settings.kind === "list") yield* waitsBehindOwnTimes(facts, run);
}

/** In an ordered batch, a consumer of release 0.2 makes events wait behind an earlier one whose time has not come. */
function* waitsBehindOwnTimes(facts, run) {
  const isBeforeRun = (timed) => run.events.every(({ end }) => end > timed.start);
  for (const timed of arrivedBy(facts, run).filter(hasTime).filter(isBeforeRun)) {
    const oldConsumers = facts.invocations.filter(
      ({ release, written, silent }) =>
        release === facts.previousRelease && written.has(keyPlace(run)) && silent > timed.start,
    );
    if (oldConsumers.length === 0) continue;
    const isLastWord = ({ isDone, start }) => isDone && start > highest(oldConsumers, ({ silent }) => silent);
    const untilMs = Math.min(
      ownDueMs(timed, timed.endMs, 0),
      lowest(facts.runsOf(timed), ({ startMs }) => startMs),
      lowest(facts.operationsOn("flush", run).filter(isLastWord), ({ endMs }) => endMs),
    );
    yield span("release 0.2 kept it behind an earlier event's own time", timed.startMs, untilMs);
  }
}

/** Whether the event brings another limit or head start than the last one of its run key. */
function changesTerms({ events, runKeyOf }, event) {
  const last = events.findLast(
    (other) => other.start < event.start && other.job === event.job && runKeyOf(other) === runKeyOf(event),
  );
  return last !== undefined && (last.size !== event.size || last.headStartMs !== event.headStartMs);
}

/** Whether a permit of the event's run key arrived just after the event, and started no run. */
function hasMetPermit({ invocations, runs, runKeyOf }, event, permit) {
  const isUsedBy = (process) => runs.some((run) => run.process === process && run.key === runKeyOf(event));
  const isSoonAfter = ({ bornMs }) => bornMs >= event.startMs && bornMs <= event.endMs + HANDED_OUT_MS;
  return invocations.some((process) => isSoonAfter(process) && process.places.has(permit) && !isUsedBy(process));
}

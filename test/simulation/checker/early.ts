// No run starts before its time: that of a delay, a window, a throttle, a backoff or a `retryAfter`.
import { hasWindow, isSet, isThrottle, keepsLast, sharesRowByKey } from "../jobs.js";
import { lowest } from "./collections.js";
import { arrivedBy, hasTime, ownDueMs, waitsOf } from "./due.js";
import { isRanked, nameOf } from "./facts.js";
import { DOUBTFUL, keyPlace } from "./faults.js";
import { excuseOfEndedHold } from "./holds.js";
import { LEASE_MARGIN_MS } from "./late.js";
import { broken, COPIED, excuse, KEPT, POLICY_CHANGED, PREVIOUS_RELEASE, SHARD_CHANGED } from "./verdicts.js";

const FLUSHED = excuse("its key was flushed");
const REDRIVEN = excuse("a dead letter of its key was redriven");

/** A case is one wait of one run. */
export function* early(facts) {
  for (const run of facts.runs) {
    for (const judge of waitsToJudge(facts, run)) {
      if (facts.isChangedBy(run.job, run.startMs)) yield POLICY_CHANGED;
      else yield facts.isInChangedShard(run) ? SHARD_CHANGED : judge();
    }
  }
}

function* waitsToJudge(facts, run) {
  const job = run.settings;
  const [event] = run.events;
  const isFirstTry = (each) => facts.runsOf(each)[0] === run;
  if (isSet(job)) {
    if (run.events.every(isFirstTry)) yield () => judgeWindow(facts, run);
  } else if (isFirstTry(event)) {
    if (hasTime(event)) yield () => judgeTime(facts, run);
    else if (hasWindow(job)) yield () => judgeWindow(facts, run);
  }
  const previous = (sharesRowByKey(job) ? facts.runsBefore(run) : runsBefore(facts, run, event)).at(-1);
  if (previous?.waitMs) yield () => judgeRetryAfter(facts, run, previous);
  else if (previous && isThrottle(job) && run.events.every(isFirstTry)) yield () => judgeThrottle(facts, run, previous);

  for (const retried of run.events) {
    const failure = runsBefore(facts, run, retried).at(-1);
    // A batch that fails as a whole may be tried again at once, in the search for its bad event.
    const backsOff = failure?.failed.includes(retried) && (!isSet(job) || failure.act === "failItem");
    if (backsOff) yield () => judgeBackoff(facts, run, failure, retried);
  }
}

const runsBefore = (facts, run, event) => facts.runsOf(event).filter(({ start }) => start < run.start);

function startsBy(facts, run, dueMs, what) {
  if (run.startMs >= dueMs - facts.skewMs) return KEPT;
  return broken(`${nameOf(run)} ran at ${facts.seconds(run.startMs)}, and ${what} ended at ${facts.seconds(dueMs)}`);
}

/** Whether one of the operations may have written after the moment `since`, and before the run. */
const anyBetween = (operations, since, run) =>
  operations.some(({ start, silent }) => silent > since && start < run.start);

/** The `flushAll` of release 0.2 also ends the window or the delay of a key that has had a `retryAfter`. */
function isFlushedByPreviousRelease(facts, run, since) {
  const isOfKey = ({ process }) => process.release === facts.previousRelease && process.written.has(keyPlace(run));
  return anyBetween(facts.operationsOf("flushAll", run.job).filter(isOfKey), since, run);
}

function judgeTime(facts, run) {
  const [event] = run.events;
  if (anyBetween(facts.operationsOn("flush", run), event.start, run)) return FLUSHED;
  if (isFlushedByPreviousRelease(facts, run, event.start)) return PREVIOUS_RELEASE;
  return startsBy(facts, run, ownDueMs(event, event.startMs, 0), "its delay");
}

/** The excuse for a run that started before the wait which an earlier run had left was over, if it has one. */
function excuseAfter(facts, run, earlier) {
  const since = earlier.process.born;
  if (!facts.isStored(earlier)) return excuse("a fault struck the invocation that had to store the wait");
  if (anyBetween(facts.operationsOn("flush", run), since, run)) return FLUSHED;
  if (anyBetween(facts.flushAllsOf(run), since, run)) return excuse("flushAll ended the wait");
  return undefined;
}

function judgeRetryAfter(facts, run, previous) {
  if (anyBetween(facts.operationsOn("cancel", run), previous.process.born, run)) {
    return excuse("a cancel ended the wait");
  }
  const holdsOthers = previous.holdsAll || previous.holdsBucket;
  return (
    excuseAfter(facts, run, previous) ??
    (holdsOthers ? excuseOfEndedHold(facts, previous, run) : undefined) ??
    startsBy(facts, run, previous.endMs + previous.waitMs, "its retryAfter")
  );
}

function judgeBackoff(facts, run, failure, event) {
  if (facts.redrivesBefore(run, [event]).length > 0) return REDRIVEN;
  if (facts.mayHaveCopy(run, event)) return COPIED;
  if (event.end > failure.process.born) return excuse("its publish may have stored it again");
  // `run.attempt` is that of a batch's most tried event, and says nothing of the others.
  const doublings = isSet(run.settings) ? 0 : failure.attempt - 1;
  const backoffMs = Math.min(run.settings.backoffMs * 2 ** doublings, Math.max(run.settings.backoffMs, 900_000));
  return excuseAfter(facts, run, failure) ?? startsBy(facts, run, failure.endMs + backoffMs, "its backoff");
}

/** The runs of a throttle start at least a window apart. */
function judgeThrottle(facts, run, previous) {
  const job = run.settings;
  const since = previous.process.born;
  const burst = burstOf(facts, run, lastSettled(facts, run));
  if (facts.metPreviousRelease(run, previous.process.bornMs)) return PREVIOUS_RELEASE;
  if (burst.some(({ timing }) => timing)) return excuse("an event brought its own window or time to a throttle");
  if (anyBetween(facts.redrivesBefore(run, facts.eventsBeside(run)), since, run)) return REDRIVEN;
  const leftBehind = isSet(job) ? arrivedBy(facts, previous).filter((event) => run.events.includes(event)) : [];
  if (leftBehind.some(({ end }) => end < since)) return excuse("it is a later part of a batch");
  if (leftBehind.length > 0 && facts.faultsIn(previous.process).length > 0) {
    return excuse("it may be the rest of a batch that a slow invocation cut short");
  }
  // A batch that has come due stays due, also if a newer event then replaces the one whose retry it was due for.
  const retryMs = previous.endMs + (previous.act === "failItem" ? job.backoffMs : 0) - facts.skewMs;
  if (isSet(job) && previous.failed.length > 0 && run.events.some(({ endMs }) => endMs >= retryMs)) {
    return excuse("it is a retry that had come due before a newer event replaced the failed one");
  }
  const { windowMs } = waitsOf(facts, run, Math.min);
  return (
    excuseOfFullBatch(facts, run, burst) ??
    excuseAfter(facts, run, previous) ??
    startsBy(facts, run, previous.startMs + windowMs, "the window after the last start")
  );
}

/** The events that may have a say in the timing of the run. */
export function burstOf(facts, run, settled) {
  return arrivedBy(facts, run).filter(
    (event) => event.end > (settled?.process.born ?? 0) || run.events.includes(event),
  );
}

function excuseOfFullBatch(facts, run, burst) {
  if (!isSet(run.settings)) return undefined;
  if (burst.length >= run.settings.maxSize) return excuse("the batch may have been full");
  // Each repeated write may count the events of its call once more.
  const isRepeat = ({ fault, process }) => DOUBTFUL.includes(fault) && process.role !== "consumer";
  const repeats = facts.faultsOn([keyPlace(run)], burst[0].startMs, run.startMs).filter(isRepeat);
  if (burst.length * (1 + repeats.length) < run.settings.maxSize) return undefined;
  return excuse("a repeated write of its key may have counted twice towards a full batch");
}

/**
 * The last earlier run that is known to have ended its burst: it stored a success, and left no event of a set behind.
 * Whatever arrived before that run's invocation began has no say in the timing of this run.
 */
export function lastSettled(facts, run) {
  const job = run.settings;
  const before = facts.runsBefore(run);
  return before.findLast((earlier) => {
    if (earlier.succeeded.length < earlier.events.length || !facts.isStored(earlier)) return false;
    if (!isSet(job)) return true;
    const handled = new Set(
      before.filter((r) => r.start <= earlier.start && facts.isStored(r)).flatMap((r) => r.succeeded),
    );
    const newestByKey = new Map([...handled].map((event) => [event.key, event]));
    const isReplaced = (event) => keepsLast(job) && event.end < newestByKey.get(event.key)?.start && !isRanked(job);
    return arrivedBy(facts, earlier).every((event) => handled.has(event) || isReplaced(event));
  });
}

function judgeWindow(facts, run) {
  const job = run.settings;
  const { windowMs, maxWaitMs } = waitsOf(facts, run, Math.min);
  const settled = lastSettled(facts, run);
  const since = settled?.process.born ?? 0;
  const burst = burstOf(facts, run, settled);
  // In a set, only events without a time open a window, restart it or let a full batch run.
  const untimed = isSet(job) ? burst.filter((event) => !hasTime(event)) : burst;
  const timed = isSet(job) ? burst.filter(hasTime) : [];

  if (anyBetween(facts.operationsOn("flush", run), since, run)) return FLUSHED;
  if (anyBetween(facts.redrivesBefore(run, facts.eventsBeside(run)), since, run)) return REDRIVEN;
  if (isTakenAlongByFlushAll(facts, run, since)) return excuse("it joined a retry that flushAll had made due");
  if (isFlushedByPreviousRelease(facts, run, since)) return PREVIOUS_RELEASE;
  if (timed.length > 0 && facts.metPreviousRelease(run, burst[0].startMs)) return PREVIOUS_RELEASE;
  if (isDueByCrash(facts, run, since)) return excuse("a run of its set crashed, and its key had been published twice");
  if (untimed.length > 0) {
    if (job.leading && mayLead(facts, run, settled, burst, windowMs)) return excuse("it may be a leading edge");
    const mayBeFull = excuseOfFullBatch(facts, run, burst);
    if (mayBeFull) return mayBeFull;
  }

  // A set is due once a window has ended that no later event had restarted.
  const endOf = (event) => ownDueMs(event, event.startMs, windowMs);
  const restarts = (later, event) =>
    later.isAcked &&
    (!isRanked(job) || later.outcome === "accepted") &&
    later.start > event.end &&
    later.endMs < endOf(event) - facts.skewMs;
  const windows = isSet(job) ? untimed.filter((event) => !untimed.some((later) => restarts(later, event))) : run.events;
  const times = timed.filter((event) => !wasCancelled(facts, run, event));
  const maxWaitEndMs = lowest(sinceLastDelay(facts, run, untimed), ({ startMs }) => startMs) + maxWaitMs;
  const judged = startsBy(facts, run, Math.min(lowest([...windows, ...times], endOf), maxWaitEndMs), "its wait");
  const isAtCancelledTime = run.startMs >= lowest(timed, endOf) - facts.skewMs && mayRunAtCancelledTime(facts, run);
  return judged !== KEPT && isAtCancelledTime ? excuse("it ran at the time of a cancelled event") : judged;
}

/** Outside a batch, an event with its own time ends the burst, so `maxWait` counts from an event after it. */
function sinceLastDelay(facts, run, burst) {
  if (isSet(run.settings) || facts.metPreviousRelease(run, burst[0].startMs)) return burst;
  const isAccepted = ({ isAcked, outcome }) => isAcked && (!isRanked(run.settings) || outcome === "accepted");
  const delayed = burst.findLast((event) => hasTime(event) && isAccepted(event) && event.end < run.events[0].start);
  return burst.filter(({ end }) => !delayed || end > delayed.start);
}

/** A key's newer event stands for the one that it has replaced, which may have been in the run that crashed. */
function isDueByCrash(facts, run, since) {
  if (run.settings.kind !== "batch") return false;
  const isCrashed = ({ written, hasReturned, born, deadlineMs }) =>
    written.has(keyPlace(run)) && !hasReturned && born > since && deadlineMs <= run.startMs + facts.skewMs;
  const isRepublished = (event) =>
    arrivedBy(facts, run).some((other) => other !== event && other.key === event.key && other.end > since);
  return facts.invocations.some(isCrashed) && run.events.some(isRepublished);
}

/** Whether the event was surely cancelled before its own time came. */
function wasCancelled(facts, run, timed) {
  const isCancel = ({ key, isDone, start, endMs }) =>
    key === timed.key && isDone && start > timed.end && endMs < ownDueMs(timed, timed.startMs, 0) - facts.skewMs;
  return timed.isAcked && !run.events.includes(timed) && facts.operationsOn("cancel", run).some(isCancel);
}

/** The time of a cancelled event may still start the run of events that have no time, or have replaced another. */
function mayRunAtCancelledTime(facts, run) {
  const hasReplaced = (event) => arrivedBy(facts, run).some((other) => other !== event && other.key === event.key);
  return run.events.some((event) => !hasTime(event) || hasReplaced(event));
}

/** Whether the burst may have begun after a quiet window. It has not if it began within the window of the last one. */
function mayLead(facts, run, settled, burst, windowMs) {
  if (!settled || anyBetween(facts.operationsOn("cancel", run), settled.process.born, run)) return true;
  const last = arrivedBy(facts, settled).filter(
    (event) => event.end > settled.process.born || settled.events.includes(event),
  );
  // An event with its own window or time may have made the quiet begin sooner.
  if ([...last, ...burst].some(({ timing }) => timing)) return true;
  const quietAtMs = lowest(settled.events, ({ startMs }) => startMs) + windowMs - facts.skewMs;
  return burst.some(({ endMs }) => endMs >= quietAtMs);
}

/**
 * `flushAll` leaves windows alone. But a key that was waiting for its retry is then due, and takes along an event that
 * comes before the consumer does. A batch takes along all that wait.
 */
function isTakenAlongByFlushAll(facts, run, since) {
  const hasWaited = (earlier) => earlier.start > since && (earlier.waitMs || earlier.failed.length > 0);
  const waiting = facts.runsBefore(run).filter(hasWaited);
  return facts
    .operationsOf("flushAll", run.job)
    .filter(({ start, silent }) => start < run.start && waiting.some(({ end }) => end < silent))
    .some(({ start }) => isSet(run.settings) || run.events[0].end > start);
}

/** `run.dueAt` says when the run was due. A case is a run, and once more the first run of an event with `at`. */
export function* dueAt(facts) {
  for (const run of facts.runs.filter(({ process }) => process.release !== facts.previousRelease)) {
    const isPast = run.dueAt instanceof Date && run.dueAt.getTime() <= run.startMs + facts.skewMs;
    yield isPast ? KEPT : broken(`${nameOf(run)} ran at ${facts.seconds(run.startMs)}, and was told ${run.dueAt}`);

    const [event] = run.events;
    const atMs = event.startMs + event.timing?.inMs;
    const isForLater = atMs > event.endMs + facts.skewMs;
    if (isPast && isForLater && !isSet(run.settings) && facts.runsOf(event)[0] === run) yield judgeAt(facts, run, atMs);
  }
}

function judgeAt(facts, run, atMs) {
  const [event] = run.events;
  if (anyBetween(facts.operationsOn("flush", run), event.start, run)) return FLUSHED;
  if (isFlushedByPreviousRelease(facts, run, event.start)) return PREVIOUS_RELEASE;
  const waitsPast = (other) => other.waitMs && other.endMs + other.waitMs + facts.skewMs + 1000 > atMs;
  if (facts.runsBefore(run).some(waitsPast)) return excuse("a retryAfter of its key ended later");
  const keptLease = ({ written, hasReturned, bornMs, deadlineMs }) =>
    written.has(keyPlace(run)) &&
    !hasReturned &&
    bornMs < run.process.bornMs &&
    deadlineMs + LEASE_MARGIN_MS + facts.skewMs > atMs;
  if (facts.invocations.some(keptLease)) {
    return excuse("the lease of a crashed run of its key ended later");
  }
  if (facts.faultsOn([keyPlace(run)], event.startMs, run.startMs).length > 0) return excuse("a fault touched its key");
  if (run.dueAt.getTime() === atMs) return KEPT;
  return broken(`${nameOf(run)} was for ${facts.seconds(atMs)}, and was told ${facts.seconds(run.dueAt.getTime())}`);
}

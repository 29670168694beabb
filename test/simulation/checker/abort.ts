// Under `abortOnNewer`, a run is aborted for a newer event, and only then.
import { isSet, TIMEOUT_MS } from "../jobs.js";
import { highest, lowest } from "./collections.js";
import { arrivedBy, hasTime, maxBackoffMs, ownDueMs } from "./due.js";
import { burstOf, lastSettled } from "./early.js";
import { isRanked, nameOf } from "./facts.js";
import { keyPlace } from "./faults.js";
import { PROMPT_MS } from "./late.js";
import { broken, excuse, KEPT } from "./verdicts.js";

const ABORT_WITHIN_MS = 3000;

/** A case is a run that was aborted, or one during which a newer event came in time to abort it. */
export function* abort(facts) {
  for (const run of facts.runs) {
    if (run.abortedAtMs) yield judgeAborted(facts, run);
    if (run.abortedAtMs || !run.settings.abortOnNewer) continue;
    const untilMs = Math.min(run.endMs, run.startMs + TIMEOUT_MS - 1000) - ABORT_WITHIN_MS;
    const newer = facts.eventsBeside(run).filter((e) => e.isAcked && e.start > run.start && e.endMs < untilMs);
    if (newer.length > 0) yield judgeNotAborted(facts, run, newer);
  }
}

function judgeAborted(facts, run) {
  const { eventsBeside, redrivesBefore, skewMs } = facts;
  if (run.startMs > latestBurstStartMs(facts, run) + run.settings.maxWaitMs + skewMs) {
    return broken(`the run of ${nameOf(run)} was aborted, although it had started past maxWait`);
  }
  const mayBeNewer = ({ startMs, end }) => startMs <= run.abortedAtMs && end > run.process.born;
  if (run.settings.abortOnNewer && eventsBeside(run).some(mayBeNewer)) return KEPT;
  const redrives = redrivesBefore({ ...run, start: run.end }, eventsBeside(run));
  if (redrives.some(({ silent }) => silent > run.process.born)) return excuse("a redrive counts as a newer event");
  return broken(`the run of ${nameOf(run)} was aborted with no newer event`);
}

const isCutShort = ({ abortedAtMs, succeeded, failed, waitMs }) =>
  abortedAtMs && succeeded.length + failed.length === 0 && !waitMs;

/** When `maxWait` had surely begun for the run. Aborts do not restart it, but any other end of a run may. */
function latestBurstStartMs(facts, run) {
  const hasFailed = ({ written, born, hasReturned, isInDoubt }) =>
    written.has(keyPlace(run)) && born < run.process.born && (!hasReturned || isInDoubt);
  const arrived = arrivedBy(facts, run);
  const ends = [
    ...facts.runsBefore(run).flatMap((each) => (isCutShort(each) ? [] : each.process.silent)),
    ...facts.invocations.filter(hasFailed).map(({ silent }) => silent),
    ...facts.operationsOn("cancel", run).map(({ silent }) => silent),
    ...(isSet(run.settings) ? [] : arrived.filter(hasTime).map(({ end }) => end)),
  ];
  const since = Math.max(0, ...ends);
  const untimed = arrived.filter((event) => !hasTime(event) && event.end > since);
  // The retry of a batch has no burst until an event with no time of its own opens one. It counts from its due time.
  const ended = facts.runsBefore(run).filter((each) => !isCutShort(each));
  const isUndisturbed = facts.faults.length === 0 && facts.operations.every(({ start }) => start > run.start);
  if (isSet(run.settings) && untimed.length === 0 && ended.at(-1)?.failed.length > 0 && isUndisturbed) {
    return (
      highest(ended, ({ endMs, attempt, waitMs = 0 }) => endMs + waitMs + maxBackoffMs(run.settings, attempt)) +
      PROMPT_MS
    );
  }
  const burst = untimed.filter(({ start }) => start > since);
  const isSure = ({ isAcked, outcome, end }) =>
    isAcked && end < run.process.born && (!isRanked(run.settings) || outcome === "accepted");
  return lowest(burst.filter(isSure), ({ endMs }) => endMs);
}

function judgeNotAborted(facts, run, newer) {
  const { faultsIn, touches, operationsOn, runsOf, skewMs } = facts;
  const job = run.settings;
  const accepted = newer.find(({ outcome }) => !isRanked(job) || outcome === "accepted");
  if (!accepted) return excuse("the event may have been an older version");
  if (faultsIn(run.process).some((fault) => fault.untilMs >= run.startMs && touches(fault, [keyPlace(run)]))) {
    return excuse("a fault struck the reads that watch its key");
  }
  if (operationsOn("cancel", run).some(({ start, silent }) => start < run.end && silent > accepted.start)) {
    return excuse("the newer event may have been cancelled");
  }
  const isCut = run.events.length === job.maxSize || job.rates.some(({ hasCost }) => hasCost);
  const isLeftBehind = (event) => !run.events.includes(event) && runsOf(event).some(({ start }) => start > run.start);
  if (isSet(job) && (isCut || arrivedBy(facts, run).some(isLeftBehind))) {
    return excuse("the batch may have left events behind");
  }
  const isPastItsTime = (event) => hasTime(event) && ownDueMs(event, event.startMs, 0) <= run.startMs + skewMs;
  const burst = burstOf(facts, run, lastSettled(facts, run));
  // The time of an event that has been replaced still counts.
  if (isSet(job) && burst.some(isPastItsTime)) return excuse("it started past the time of one of its events");
  if (run.startMs + skewMs >= burst[0].startMs + job.maxWaitMs) {
    return excuse("it may have started past maxWait");
  }
  return broken(`event ${accepted.id} did not abort the run of ${nameOf(run)}`);
}

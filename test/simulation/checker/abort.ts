// Under `abortOnNewer`, a run is aborted for a newer event, and only then.
import { isSet, TIMEOUT_MS } from "../jobs.js";
import { arrivedBy, hasTime, ownDueMs } from "./due.js";
import { isRanked, nameOf } from "./facts.js";
import { keyPlace } from "./faults.js";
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

function judgeAborted({ eventsBeside, redrivesBefore }, run) {
  const mayBeNewer = ({ startMs, end }) => startMs <= run.abortedAtMs && end > run.process.born;
  if (run.settings.abortOnNewer && eventsBeside(run).some(mayBeNewer)) return KEPT;
  const redrives = redrivesBefore({ ...run, start: run.end }, eventsBeside(run));
  if (redrives.some(({ silent }) => silent > run.process.born)) return excuse("a redrive counts as a newer event");
  return broken(`the run of ${nameOf(run)} was aborted with no newer event`);
}

function judgeNotAborted(facts, run, newer) {
  const { eventsBeside, faultsIn, touches, operationsOn, runsOf, skewMs } = facts;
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
  if (isSet(job) && run.events.some(isPastItsTime)) return excuse("it started past the time of one of its events");
  if (run.startMs + skewMs >= eventsBeside(run)[0].startMs + job.maxWaitMs) {
    return excuse("it may have started past maxWait");
  }
  return broken(`event ${accepted.id} did not abort the run of ${nameOf(run)}`);
}

// When a run is due, at the earliest and at the latest, since an event arrives at some time during its publish.
import { hasWindow, isSet } from "../jobs.js";
import { highest, isClean, isRanked, lowest, secondsOf } from "./facts.js";

const ABORT_WITHIN_MS = 3000;

const isExact = ({ timing }) => timing?.inMs !== undefined || timing?.delayMs !== undefined;

/** When an event that arrived at `atMs` is due, `maxWait` aside. */
function ownDueMs({ timing = {}, startMs }, atMs, windowMs) {
  if (timing.inMs !== undefined) return Math.max(atMs, startMs + timing.inMs);
  return atMs + (timing.delayMs ?? timing.windowMs ?? windowMs);
}

/** A deploy may have changed them. `pick` is Math.min or Math.max. */
function waitsOf({ jobs, laterJobs }, job, pick) {
  return ["windowMs", "maxWaitMs"].map((name) => pick(jobs[job][name], laterJobs[job][name]));
}

const isFor = (job, operation, run) => (isSet(job) ? operation.group : operation.key) === run.key;

export function latestDueMs(facts, run) {
  const job = facts.jobs[run.job];
  const [windowMs, maxWaitMs] = waitsOf(facts, run.job, Math.max);
  const arrived = facts.eventsBeside(run).filter(({ start }) => start < run.start);
  const previous = facts.runsBefore(run).at(-1);
  const lastStart = highest(arrived, ({ isAcked, start, end }) => (isAcked && end < run.start ? start : 0));
  // Any event of a set restarts its window.
  const deciding = isSet(job) ? arrived.filter(({ end }) => isRanked(job) || end > lastStart) : run.events;
  const times = [highest(deciding, (event) => ownDueMs(event, event.endMs, windowMs))];

  const isPlain = hasWindow(job) && !isRanked(job) && facts.operationsOf("cancel", run.job).length === 0;
  if (isPlain && !arrived.some(isExact)) {
    // Crashes can make a dead letter of an event that never reached the handler.
    const letters = facts.letters.filter(({ event, at }) => at < run.start && arrived.includes(event));
    const since = Math.max(previous?.end ?? 0, ...letters.map(({ at }) => at));
    const burst = arrived.filter(({ isAcked, start }) => isAcked && start > since);
    times.push(lowest(burst, ({ endMs }) => endMs) + maxWaitMs);
    // An event whose publish failed may not have been counted.
    if (!previous && isSet(job) && run.events.length === job.maxSize && arrived.every(({ isAcked }) => isAcked))
      times.push(highest(arrived, ({ endMs }) => endMs));
    const [newest, ...older] = arrived.toReversed();
    const followsQuiet = older.every(({ endMs }) => endMs + 2 * windowMs + facts.skewMs < newest.startMs);
    if (job.leading && followsQuiet && !newest.timing && run.events.every((event) => event === newest)) {
      if (!(previous?.endMs + 2 * windowMs > newest.startMs)) times.push(newest.endMs);
    }
  }
  for (const flush of facts.operationsOf("flush", run.job)) {
    const isAfterAll = arrived.every(({ end }) => end < flush.start) && !(previous?.process.silent > flush.start);
    if (flush.isDone && isFor(job, flush, run) && isAfterAll) times.push(flush.endMs);
  }
  return Math.min(...times);
}

function earliestDueMs(facts, run) {
  const job = facts.jobs[run.job];
  const [windowMs, maxWaitMs] = waitsOf(facts, run.job, Math.min);
  const [event] = run.events;
  if (isExact(event)) return ownDueMs(event, event.startMs, windowMs);
  // An event may take over the place of one that had waited already.
  if (!hasWindow(job) || job.isLocked || job.rates.length > 0 || job.concurrency) return 0;

  const arrived = facts.eventsBeside(run).filter(({ start }) => start < run.start);
  const before = facts.runsBefore(run);
  const settled = before.findLast(
    (r) => r.succeeded.length === r.events.length && !r.abortedAtMs && isClean(r.process),
  );
  // A set's burst lasts until its last part has run.
  const since = Math.min(settled?.process.born ?? 0, isSet(job) ? lowest(run.events, ({ start }) => start) : Infinity);
  const burst = arrived.filter((other) => run.events.includes(other) || other.end > since);
  if (job.leading) {
    const isRecent = (other) => other.isAcked && !other.timing && event.endMs - other.startMs < windowMs - facts.skewMs;
    const follows = settled?.start < event.start && settled.events.some(isRecent);
    if (!follows || isSet(job) || event.timing || facts.operationsOf("cancel", run.job).length > 0) return 0;
  }
  // A write that is repeated can count twice towards a full batch.
  if (isSet(job) && (arrived.length >= job.maxSize || facts.struck("lostReply", "lateWrite", "failedCall"))) return 0;
  const ownMs = lowest(isSet(job) ? burst : [event], (other) => ownDueMs(other, other.startMs, windowMs));
  return Math.min(ownMs, lowest(burst, ({ startMs }) => startMs) + maxWaitMs);
}

export function* early(facts) {
  for (const run of facts.runs.filter(({ start }) => !(start > facts.repairedAt))) {
    const flushes = facts.operationsOf("flush", run.job).filter((flush) => isFor(facts.jobs[run.job], flush, run));
    if ([...flushes, ...facts.operationsOf("redrive", run.job)].some(({ start }) => start < run.start)) continue;
    const dueMs = earliestDueMs(facts, run);
    if (run.startMs < dueMs - facts.skewMs) {
      yield `early: event ${run.events[0].id} ran at ${secondsOf(facts, run.startMs)}, and was due at ${secondsOf(facts, dueMs)}`;
    }
  }
}

/** A run is aborted for a newer event, and only then. */
export function* misaborted({ runs, jobs, eventsBeside, disturbances, operations }) {
  for (const run of runs.filter(() => disturbances.length === 0 && operations.length === 0)) {
    const job = jobs[run.job];
    const others = eventsBeside(run).filter((event) => !run.events.includes(event));
    if (run.abortedAtMs && !(job.abortOnNewer && others.some(({ startMs }) => startMs <= run.abortedAtMs))) {
      yield `abort: the run of event ${run.events[0].id} was aborted with no newer event`;
    }
    const isFull = isSet(job) && run.events.length === job.maxSize;
    if (!job.abortOnNewer || run.abortedAtMs || isRanked(job) || isFull) continue;
    const mayBePastMaxWait = run.startMs + 5000 > eventsBeside(run)[0].startMs + job.maxWaitMs;
    const untilMs = Math.min(run.endMs, run.startMs + 9000) - ABORT_WITHIN_MS;
    const newer = others.find(({ isAcked, start, endMs }) => isAcked && start > run.start && endMs < untilMs);
    if (newer && !mayBePastMaxWait) yield `abort: event ${newer.id} did not abort the run of event ${run.events[0].id}`;
  }
}

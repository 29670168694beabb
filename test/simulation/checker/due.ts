// When a run is due at the latest, and what `early` and `late` both need to know of an event's timing.
import { hasWindow, isSet } from "../jobs.js";
import { highest, lowest } from "./collections.js";
import { isRanked } from "./facts.js";

/** Whether the event was published with `at` or `delay`. */
export const hasTime = ({ timing }) => timing?.inMs !== undefined || timing?.delayMs !== undefined;

/** When an event that arrived at `atMs` is due, `maxWait` aside. `windowMs` is its job's. */
export function ownDueMs({ timing = {}, startMs }, atMs, windowMs) {
  if (timing.inMs !== undefined) return Math.max(atMs, startMs + timing.inMs);
  return atMs + (timing.delayMs ?? timing.windowMs ?? windowMs);
}

/** The run's window and `maxWait`. Once a deploy has changed them, `pick` chooses: it is Math.min or Math.max. */
export function waitsOf({ jobs, laterJobs, deployedAtMs }, run, pick) {
  const [before, after] = [jobs[run.job], run.startMs >= deployedAtMs ? laterJobs[run.job] : jobs[run.job]];
  return { windowMs: pick(before.windowMs, after.windowMs), maxWaitMs: pick(before.maxWaitMs, after.maxWaitMs) };
}

/** The events of the run's run key whose publish had begun when the run started. */
export const arrivedBy = (facts, run) => facts.eventsBeside(run).filter(({ start }) => start < run.start);

/** Each of several things can make a run due, so this is the first of their times. */
export function latestDueMs(facts, run) {
  const job = facts.jobs[run.job];
  const { windowMs, maxWaitMs } = waitsOf(facts, run, Math.max);
  const arrived = arrivedBy(facts, run);
  const previous = facts.runsBefore(run).at(-1);
  const lastStart = highest(arrived, ({ isAcked, start, end }) => (isAcked && end < run.start ? start : 0));
  // Any event of a set restarts its window.
  const deciding = isSet(job) ? arrived.filter(({ end }) => isRanked(job) || end > lastStart) : run.events;
  const times = [highest(deciding, (event) => ownDueMs(event, event.endMs, windowMs))];

  // An older version or a cancelled event does not count towards maxWait or a full batch.
  const isCancelled = facts.operationsOn("cancel", run).some(({ start }) => start < run.start);
  if (hasWindow(job) && !isRanked(job) && !isCancelled && !arrived.some(hasTime)) {
    // Crashes can make a dead letter of an event that never reached the handler.
    const deadLetters = arrived.flatMap(facts.deadLettersOf).filter(({ at }) => at < run.start);
    const since = Math.max(previous?.end ?? 0, ...deadLetters.map(({ at }) => at));
    const burst = arrived.filter(({ isAcked, start }) => isAcked && start > since);
    times.push(lowest(burst, ({ endMs }) => endMs) + maxWaitMs);
    // An event whose publish failed may not have been counted.
    if (!previous && isSet(job) && run.events.length === job.maxSize && arrived.every(({ isAcked }) => isAcked)) {
      times.push(highest(arrived, ({ endMs }) => endMs));
    }
    const [newest, ...older] = arrived.toReversed();
    const followsQuiet = older.every(({ endMs }) => endMs + 2 * windowMs + facts.skewMs < newest.startMs);
    if (job.leading && followsQuiet && !newest.timing && run.events.every((event) => event === newest)) {
      if (!(previous?.endMs + 2 * windowMs > newest.startMs)) times.push(newest.endMs);
    }
  }
  for (const flush of facts.operationsOn("flush", run)) {
    const isAfterAll = arrived.every(({ end }) => end < flush.start) && !(previous?.process.silent > flush.start);
    if (flush.isDone && isAfterAll) times.push(flush.endMs);
  }
  return Math.min(...times);
}

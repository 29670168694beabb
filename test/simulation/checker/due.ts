// When a run is due at the latest, and what `early` and `late` both need to know of an event's timing.
import { hasWindow, isSet } from "../jobs.js";
import { highest, lowest } from "./collections.js";
import { isRanked } from "./facts.js";
import { keyPlace } from "./faults.js";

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
  const { windowMs } = waitsOf(facts, run, Math.max);
  const arrived = arrivedBy(facts, run);
  const previous = facts.runsBefore(run).at(-1);
  const times = isSet(job) ? [...dueTimesOfSet(facts, run)] : [ownDueMs(run.events[0], run.events[0].endMs, windowMs)];
  if (hasWindow(job)) times.push(...dueTimesOfBurst(facts, run));
  for (const flush of facts.operationsOn("flush", run)) {
    const isAfterAll = arrived.every(({ end }) => end < flush.start) && !(previous?.process.silent > flush.start);
    if (flush.isDone && isAfterAll) times.push(flush.endMs);
  }
  return Math.min(...times);
}

/** Whether the event surely counts towards a window, `maxWait` or a full batch. An older version or a cancelled event does not. */
function isCounted(facts, run, event) {
  const mayDrop = ({ key, start, silent }) => key === event.key && start < run.start && silent > event.start;
  const isAccepted = event.isAcked && (!isRanked(facts.jobs[run.job]) || event.outcome === "accepted");
  return isAccepted && !facts.operationsOn("cancel", run).some(mayDrop);
}

/** The counted events that no earlier run can have taken. */
function freshEvents(facts, run) {
  const arrived = arrivedBy(facts, run);
  // Crashes can make a dead letter of an event that never reached the handler.
  const deadLetters = arrived.flatMap(facts.deadLettersOf).filter(({ at }) => at < run.start);
  const since = Math.max(facts.runsBefore(run).at(-1)?.end ?? 0, ...deadLetters.map(({ at }) => at));
  return arrived.filter((event) => event.start > since && isCounted(facts, run, event));
}

/** By `maxWait`, by a full batch, or as a leading edge. */
function* dueTimesOfBurst(facts, run) {
  const job = facts.jobs[run.job];
  const { windowMs, maxWaitMs } = waitsOf(facts, run, Math.max);
  const arrived = arrivedBy(facts, run);
  const previous = facts.runsBefore(run).at(-1);
  // A run that crashed before it reached the handler has ended its burst too.
  const isCrashed = ({ written, hasReturned, born }) =>
    written.has(keyPlace(run)) && !hasReturned && born < run.process.born;
  const crashedAt = highest(facts.invocations.filter(isCrashed), ({ silent }) => silent);
  // Outside a batch, an event with its own time also ends the burst.
  const endedAt = isSet(job)
    ? 0
    : Math.max(
        crashedAt,
        highest(arrived.filter(hasTime), ({ end }) => end),
      );
  const burst = freshEvents(facts, run).filter((event) => !hasTime(event) && event.start > endedAt);
  yield lowest(burst, ({ endMs }) => endMs) + maxWaitMs;

  if (!arrived.every((event) => !hasTime(event) && (isCounted(facts, run, event) || !event.isAcked))) return;
  // An event whose publish failed may not have been counted.
  if (!previous && isSet(job) && run.events.length === job.maxSize && arrived.every(({ isAcked }) => isAcked)) {
    yield highest(arrived, ({ endMs }) => endMs);
  }
  const [newest, ...older] = arrived.toReversed();
  // After a change of policy, a run's key can be one under which nothing was published.
  if (!newest) return;
  const followsQuiet = older.every(({ endMs }) => endMs + 2 * windowMs + facts.skewMs < newest.startMs);
  const isAlone = !newest.timing && run.events.every((event) => event === newest);
  if (job.leading && followsQuiet && isAlone && !(previous?.endMs + 2 * windowMs > newest.startMs)) yield newest.endMs;
}

/** By the time of an event, by the end of a window, or by a retry. */
function* dueTimesOfSet(facts, run) {
  const job = facts.jobs[run.job];
  const { windowMs } = waitsOf(facts, run, Math.max);
  const endOf = (event) => ownDueMs(event, event.endMs, windowMs);
  const arrived = arrivedBy(facts, run);
  const untimed = arrived.filter((event) => !hasTime(event));
  const own = run.events.filter(({ isAcked }) => isAcked);

  // The newest event without a time decides when the window ends.
  const lastStart = highest(untimed, ({ isAcked, start, end }) => (isAcked && end < run.start ? start : 0));
  const deciding = untimed.filter(({ end }) => isRanked(job) || end > lastStart);
  const metPreviousRelease = facts.metPreviousRelease(
    run,
    lowest(run.events, ({ startMs }) => startMs),
  );
  if (own.some((event) => !hasTime(event))) yield highest(deciding, endOf);

  if (metPreviousRelease) {
    // That release lets every event restart the wait of its set.
    yield highest(arrived, endOf);
    return;
  }
  for (const event of own.filter(hasTime)) {
    // A failed attempt uses up the event's time. A window can put its retry off, like any other retry of a batch.
    const hasFailed = facts.runsOf(event).some(({ start, failed }) => start < run.start && failed.includes(event));
    yield hasFailed ? Math.max(endOf(event), highest(deciding, endOf)) : endOf(event);
  }
  const fresh = freshEvents(facts, run).filter(({ startMs }) => !facts.metPreviousRelease(run, startMs));
  // The time of an event that has been replaced still counts.
  yield* fresh.filter(hasTime).map(endOf);

  // A set that has come due stays due. Until then, each event without a time may put that off.
  const dueAfter = (since, firstMs) => {
    let dueMs = firstMs;
    for (const event of untimed.filter(({ end }) => end > since)) {
      if (event.startMs <= dueMs + facts.skewMs) dueMs = Math.max(dueMs, endOf(event));
    }
    return dueMs;
  };
  const previous = facts.runsBefore(run).at(-1);
  if (previous && isAbortedByOwnTimes(facts, previous, run)) yield previous.endMs;
  const isRetry = previous?.failed.some((event) => own.includes(event)) && facts.isStored(previous);
  const backoffEndMs = isRetry ? previous.endMs + maxBackoffMs(job, previous.attempt) : 0;
  const retryDueMs = isRetry ? dueAfter(previous.process.born, backoffEndMs) : Infinity;
  yield retryDueMs;

  // In an ordered batch, an event whose window ends during the backoff waits behind the retry. So it also waits with the
  // retry, if that comes due within a newer event's window.
  const waitsWithRetry = (dueMs) => job.kind === "list" && dueMs < backoffEndMs && retryDueMs > backoffEndMs;
  const isReplacedByTimed = (event) => arrived.some((other) => hasTime(other) && other.key === event.key);
  // The events of one call arrive together, so one of them stands for all.
  for (const event of new Map(fresh.filter((each) => !hasTime(each)).map((each) => [each.start, each])).values()) {
    const dueMs = dueAfter(event.start, endOf(event));
    if ((job.kind === "list" || !isReplacedByTimed(event)) && !waitsWithRetry(dueMs)) yield dueMs;
  }
}

/** Whether the retry before this run was aborted by events that have no window to wait for. */
function isAbortedByOwnTimes(facts, retry, run) {
  const { abortedAtMs, attempt, succeeded, failed, waitMs, settings, process } = retry;
  if (!abortedAtMs || attempt === 1 || succeeded.length + failed.length > 0 || waitMs) return false;
  if (settings.leading || retry.events.length === settings.maxSize || !facts.isStored(retry)) return false;
  const newer = arrivedBy(facts, run).filter(({ end }) => end > process.born);
  return newer.every(hasTime) && retry.events.every((event) => isCounted(facts, run, event));
}

/** Chance adds up to a quarter to a backoff. */
export const maxBackoffMs = (job, attempt) => 1.25 * job.backoffMs * 2 ** (attempt - 1);

// What several rules ask of a history.
//
// Things are ordered by moments, such as `start` and `end`, and timed by `startMs` and `endMs`. An event arrives at some
// point between the start and the end of its publish. A publish that failed ends when none of its writes can land any
// more. A run key is what a run is for: a key, the group of a batch, or a shard of that.
import { isOneAtATime, isSamePolicy, keepsLast, runKeyIn, withoutShard } from "../jobs.js";
import { MAX_SKEW_MS } from "../scenario.js";
import { indexBy } from "./collections.js";
import { faultsOf, keyPlace } from "./faults.js";

export function factsOf(history) {
  const { jobs, laterJobs, scenario, events, runs, operations, deadLetters, deployedAtMs, previousRelease } = history;
  const runKeyOf = (target) => runKeyIn(jobs[target.job], target);
  const eventsByRunKey = indexBy(events, (event) => `${event.job} ${runKeyOf(event)}`);
  const runsByRunKey = indexBy(runs, keyOf);
  const callsByEvent = indexBy(callsOf(runs), ({ event }) => event);
  const deadLettersByEvent = indexBy(deadLetters, ({ event }) => event);
  const operationsOf = (type, job) => operations.filter((each) => each.type === type && each.job === job);
  const isChanged = (job) => !isSamePolicy(jobs[job], laterJobs[job]);
  const runKeysOf = (event) => [jobs, laterJobs].map((definitions) => runKeyIn(definitions[event.job], event));
  const changesShard = (event) => !isChanged(event.job) && new Set(runKeysOf(event)).size > 1;
  const shardsOfMovedKeys = new Set(
    events.filter(changesShard).flatMap((event) => runKeysOf(event).map((key) => keyOf({ job: event.job, key }))),
  );
  const deadLettersOf = (event) => deadLettersByEvent.get(event) ?? [];
  const eventsBeside = (run) => eventsByRunKey.get(keyOf(run)) ?? [];

  const oldProcesses = [...history.invocations, ...[...events, ...operations].map(({ process }) => process)].filter(
    ({ release }) => release === previousRelease,
  );

  return {
    ...history,
    ...faultsOf(history),
    /** How far apart two clocks may be. */
    skewMs: scenario.faults.skew ? 2 * MAX_SKEW_MS : 0,
    runKeyOf,
    /** All events of the run's run key, in the order in which their publishes began. */
    eventsBeside,
    runsBefore: (run) => runsByRunKey.get(keyOf(run)).filter(({ start }) => start < run.start),
    runsOf: (event) => (callsByEvent.get(event) ?? []).map(({ run }) => run),
    deadLettersOf,
    operationsOf,
    /** The calls of `flushAll` that cover the run. */
    flushAllsOf: (run) =>
      operationsOf("flushAll", run.job).filter(({ tenant }) => tenant === undefined || tenant === tenantOf(run)),
    /** The flushes or the cancels of the run's run key. A flush names a whole group, with all its shards. */
    operationsOn: (type, run) =>
      operationsOf(type, run.job).filter((operation) =>
        type === "flush"
          ? withoutShard(runKeyOf(operation)) === withoutShard(run.key)
          : runKeyOf(operation) === run.key,
      ),
    /** The redrives that may have put one of these events back before the run started. */
    redrivesBefore: (run, among = run.events) =>
      operationsOf("redrive", run.job).filter(
        ({ start, over }) => start < run.start && among.flatMap(deadLettersOf).some(({ at }) => at < over),
      ),
    /** Whether a process of the previous release may have written to the run's run key after `sinceMs`. */
    metPreviousRelease: (run, sinceMs) =>
      oldProcesses.some(({ places, lastCallAtMs }) => places.has(keyPlace(run)) && lastCallAtMs >= sinceMs),
    /**
     * Under `withoutOverlapping`, a failed event is copied to the time of its retry, and then removed from where it
     * was. A fault in between leaves both, and each is then retried by itself.
     */
    mayHaveCopy: (run, event) =>
      isOneAtATime(run.settings) &&
      run.attempt > 1 &&
      history.invocations.some(
        ({ written, born, silent, hasReturned, isInDoubt }) =>
          written.has(keyPlace(run)) && silent > event.start && born < run.process.born && (!hasReturned || isInDoubt),
      ),
    isChanged,
    /** Whether a deploy had begun to change the job's policy by that time. */
    isChangedBy: (job, atMs) => isChanged(job) && atMs >= deployedAtMs,
    /** Whether by that time a deploy had begun to move the event's key, and the event may be in the key's former shard. */
    hasMovedBy: (event, atMs) =>
      changesShard(event) && atMs >= deployedAtMs && event.startMs <= deployedAtMs + scenario.deploy.sideBySideMs,
    /** Whether such a deploy had begun to move a key into or out of the run's shard when the run started. */
    isInChangedShard: (run) => shardsOfMovedKeys.has(keyOf(run)) && run.startMs >= deployedAtMs,
    /** A time as the story of a replay shows it. */
    seconds: (atMs) => `${((atMs - history.startMs) / 1000).toFixed(1)} s`,
  };
}

export const keyOf = ({ job, key }) => `${job} ${key}`;
/** Whether an event's `rank`, as its version or its source's time, decides which of two events is newer. */
export const isRanked = (job) => job.isVersioned || (job.bySource && keepsLast(job));
/** Publishes that overlap may land in either order. Of two events in one call, the later is the newer. */
export const cameBefore = (a, b) => a.end < b.start || (a.start === b.start && a.id < b.id && a.isAcked && b.isAcked);
/** Each time that a handler was given an event. */
export const callsOf = (runs) => runs.flatMap((run) => run.events.map((event) => ({ event, run })));
/** In a job with tenants, a tenant is a group. */
export const tenantOf = (run) => run.events[0].group;
export const nameOf = (run) => `event ${run.events[0].id}`;

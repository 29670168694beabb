// What several rules ask of a history. `start` and `end` order things, and `startMs` and `endMs` time them.
import { isSet, keepsLast } from "../jobs.js";
import { MAX_SKEW_MS } from "../scenario.js";

export function factsOf(history) {
  const { jobs, laterJobs, scenario, injected, events, runs, operations } = history;
  /** What runs one after another: a key, or a set's group. */
  const laneOf = (event) => `${event.job} ${isSet(jobs[event.job]) ? event.group : event.key}`;
  const eventsByLane = indexBy(events, laneOf);
  const runsByLane = indexBy(runs, ({ job, key }) => `${job} ${key}`);
  return {
    ...history,
    skewMs: scenario.faults.skew ? 2 * MAX_SKEW_MS : 0,
    laneOf,
    eventsBeside: (run) => eventsByLane.get(`${run.job} ${run.key}`) ?? [],
    runsBefore: (run) => runsByLane.get(`${run.job} ${run.key}`).filter(({ start }) => start < run.start),
    isChanged: (job) => jobs[job].kind !== laterJobs[job].kind,
    operationsOf: (type, job) => operations.filter((operation) => operation.type === type && operation.job === job),
    struck: (...faults) => faults.some((fault) => injected[fault]),
  };
}

export const keyOf = ({ job, key }) => `${job} ${key}`;
export const isRanked = (job) => job.isVersioned || (job.bySource && keepsLast(job));
/** Publishes that overlap may land in either order. One that failed ends when it can no longer land. */
export const cameBefore = (a, b) => a.end < b.start || (a.start === b.start && a.id < b.id && a.isAcked && b.isAcked);
/** Whether an invocation is known to have stored all that it meant to. */
export const isClean = (process) => process.hasReturned && !process.isInDoubt;
export const highest = (list, of) => list.reduce((most, item) => Math.max(most, of(item)), Number.NEGATIVE_INFINITY);
export const lowest = (list, of) => -highest(list, (item) => -of(item));

export function indexBy(list, nameOf) {
  const index = new Map();
  for (const item of list) {
    const name = nameOf(item);
    if (index.has(name)) index.get(name).push(item);
    else index.set(name, [item]);
  }
  return index;
}

/** Each two that have one name, the earlier first. */
export function* pairsBy(list, nameOf) {
  for (const named of indexBy(list, nameOf).values()) {
    for (const [index, later] of named.entries()) for (const earlier of named.slice(0, index)) yield [earlier, later];
  }
}

/** Each time that a handler was given an event. */
export const callsOf = (runs) => runs.flatMap((run) => run.events.map((event) => ({ event, run })));

export const secondsOf = ({ startMs }, atMs) => `${((atMs - startMs) / 1000).toFixed(1)} s`;

// What each fault touched. The places are those of ../places.ts.
import { hasTenants, limitsOf, runKeyIn } from "../jobs.js";
import { indexBy } from "./collections.js";

/** A run that waits longer than this is kept among the job's scheduled runs. The product's bound is an hour. */
const LONG_WAIT_MS = 3_500_000;
/** After one of these, a process cannot know whether its write has landed. */
export const DOUBTFUL = ["failedCall", "lostReply", "lateWrite"];

export const keyPlace = ({ job, key }) => `key job${job} ${key}`;
const isKey = (place) => place.startsWith("key ");

export function faultsOf({ disturbances, events, jobs, laterJobs }) {
  /** The limits whose capacity a permit or a wait queue has a share in. */
  const limitsBehind = new Map();
  for (const event of events) {
    for (const job of [jobs[event.job], laterJobs[event.job]]) {
      const key = runKeyIn(job, event);
      const limits = limitsOf(job, key, event.group);
      const queues = ["limits", ...limits.map(({ scope }) => scope)].map((name) => `queue ${job.name} ${name}`);
      for (const place of [`permit ${job.name} ${key}`, ...queues]) {
        limitsBehind.set(place, new Set([...(limitsBehind.get(place) ?? []), ...limits.map((limit) => limit.place)]));
      }
    }
  }
  const withLimits = (places) => new Set([...places].flatMap((place) => [place, ...(limitsBehind.get(place) ?? [])]));

  /**
   * A consumer works for several keys at once. A fault on one key's row leaves the other keys alone, but keeps the
   * capacity that the consumer has reserved. A crash, or a fault on a row that keys share, touches all of its work.
   */
  function reachOf({ fault, places, process }) {
    if (process?.role !== "consumer") return withLimits(places);
    const isOnOneKey = fault !== "crash" && places.every(isKey);
    const own = [...process.places].filter((place) => !isOnOneKey || !isKey(place));
    return withLimits([...places, ...own]);
  }

  const faults = disturbances.map((disturbance) => ({ ...disturbance, reach: reachOf(disturbance) }));
  const faultsByProcess = indexBy(faults, ({ process }) => process);
  const faultsIn = (process) => faultsByProcess.get(process) ?? [];
  const touches = ({ reach }, places) => reach.has("everywhere") || places.some((place) => reach.has(place));
  /** The places of the event's run key, before and after a deploy that may have moved it to another shard. */
  const keyPlacesOf = (event) =>
    [jobs, laterJobs].map((definitions) => keyPlace({ job: event.job, key: runKeyIn(definitions[event.job], event) }));
  // A request whose reply is lost is repeated, so only one that fails for good or lands late can lose an outcome.
  const leavesUndone = (fault, run) =>
    ["failedCall", "lateWrite"].includes(fault.fault) &&
    fault.untilMs >= run.endMs &&
    touches(fault, [keyPlace(run), ...run.events.flatMap(keyPlacesOf)]);

  return {
    faults,
    faultsIn,
    touches,
    keyPlacesOf,
    withLimits,
    /** The faults that touched one of the places at some time in the span. */
    faultsOn: (places, fromMs, untilMs) =>
      faults.filter((fault) => fault.fromMs <= untilMs && fault.untilMs >= fromMs && touches(fault, places)),
    /** Whether the invocation of a run is known to have stored the run's outcome. */
    isStored: (run) =>
      run.process.hasReturned === true && !faultsIn(run.process).some((fault) => leavesUndone(fault, run)),
    /** Every place at which a run can wait. */
    placesOf(run) {
      const { job, key, settings, startMs, events: own } = run;
      const limits = limitsOf(settings, key, own[0].group).map(({ place }) => place);
      const isScheduled = own.some((event) => startMs - event.startMs > LONG_WAIT_MS);
      // The dispatcher serves the runs of a paused tenant, also in a job with no limit.
      const queues = ["pause", isScheduled && "schedule", limits.length === 0 && hasTenants(settings) && "limits"];
      return [keyPlace(run), ...limits, ...queues.flatMap((name) => (name ? `queue job${job} ${name}` : []))];
    },
  };
}

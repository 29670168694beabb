// The order in which a key's or a group's events run.
import { isSet, keepsLast } from "../jobs.js";
import { DAY_MS } from "../scenario.js";
import { callsOf, cameBefore, isClean, isRanked, keyOf, pairsBy } from "./facts.js";

const REMEMBERED_MS = 14 * DAY_MS;
const callPairs = (runs) => pairsBy(callsOf(runs), ({ event }) => keyOf(event));

/**
 * Without a version or a source's time, order is promised neither to a publish that failed nor across policies. A
 * version that has run is known only to the policy that ran it.
 */
export function* goneBack({ runs, jobs, laterJobs, isChanged, skewMs }) {
  for (const [{ event: a, run: earlier }, { event: b, run }] of callPairs(runs)) {
    if (earlier.kind !== run.kind) continue;
    const job = jobs[a.job];
    if (!keepsLast(job) || !keepsLast(laterJobs[a.job]) || (isChanged(a.job) && !job.isVersioned)) continue;
    const isOlder =
      isRanked(job) && a.rank !== b.rank
        ? b.rank < a.rank && run.startMs - a.startMs < REMEMBERED_MS - skewMs
        : b.isAcked && cameBefore(b, a) && !isChanged(a.job);
    if (isOlder) yield `order: event ${b.id} ran after the newer event ${a.id}`;
  }
}

/** A write that lands twice must not bring back an event that has run, while its row remembers that. */
export function* repeated({ runs, jobs, operationsOf, runsBefore }) {
  for (const [first, second] of callPairs(runs)) {
    const { event } = first;
    const job = jobs[event.job];
    if (event !== second.event || !event.isAcked || !(keepsLast(job) || job.kind === "unique")) continue;
    if (!isClean(first.run.process) || !first.run.succeeded.includes(event)) continue;
    if (operationsOf("redrive", event.job).length > 0) continue;
    if (event.end < first.run.start) yield `repeat: event ${event.id} ran again after it had succeeded`;
    const isBetween = ({ event: other, run }) =>
      keyOf(other) === keyOf(event) && other.start > first.run.start && run.start < second.run.start;
    const newer = keepsLast(job) && callsOf(runs).find(isBetween);
    const between = runsBefore(second.run).filter(({ start }) => start >= first.run.start);
    const isForgotten = new Set(between.flatMap(({ events }) => events)).size > (isSet(job) ? 16 : 4);
    if (newer && !isForgotten)
      yield `repeat: event ${event.id} ran, then event ${newer.event.id}, and then ${event.id} again`;
  }
}

/** In a batch that keeps all, an event is handled only once each earlier one has ended or stands before it. */
export function* outOfLine({ runs, letters, jobs, eventsBeside, runsBefore }) {
  for (const run of runs.filter(({ job }) => jobs[job].kind === "list")) {
    const ahead = new Set([
      ...runsBefore(run).flatMap(({ succeeded }) => succeeded),
      ...letters.filter(({ at }) => at < run.start).map(({ event }) => event),
    ]);
    for (const event of run.events) {
      const passed = eventsBeside(run).find((other) => other.isAcked && cameBefore(other, event) && !ahead.has(other));
      if (passed) yield `order: event ${event.id} was handled ahead of the earlier event ${passed.id}`;
      ahead.add(event);
    }
  }
}

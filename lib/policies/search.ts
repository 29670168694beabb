// How a batch that fails as a whole finds its bad events, without an outage turning it into a call for each event.
//
//   no search    a second failure, or one that would be the last, spends no attempt and starts the probes
//   probes: n    single events are tried. If one succeeds, the handler's dependencies are up
//   probes: 0    none did, so this is an outage. The next failure counts for all, and leads to probes: 1, so that one
//                probe precedes each retry
//   suspects: 0  the dependencies are up, and the rest run together once more
//   suspects: n  a bad event is among the next n. Half of them run, until it has failed alone. Then back to 0
import type { Search } from "../format/rows.js";

const PROBES = 3;
/** If this many events in a row fail alone, with no success between them, an outage has begun during the search. */
const MAX_FAILED_ALONE = 16;

export interface BatchResult {
  size: number;
  /** The handler threw, timed out or crashed, which does not say which event is to blame. */
  failedWhole: boolean;
  /** One of the events has failed before, or has no attempt left after this. */
  warrantsSearch: boolean;
  /** More events were ready than the run took. */
  hasMore: boolean;
  /** No event may run before those ahead of it, so there is none to probe with. */
  isOrdered: boolean;
}

export interface SearchStep {
  search: Search | undefined;
  /** What a failure does to the run's events: nothing, spend an attempt, or that and make the event run alone from now on. */
  blame: "none" | "attempt" | "isolate";
  /** The next run starts at the same event. */
  keepsCursor?: boolean;
}

/** The most events that the next run takes. */
export function maxRunSize(search: Search | undefined, batchSize: number): number {
  if (search && "probes" in search) return search.probes > 0 ? 1 : batchSize;
  return search?.suspects ? Math.min(batchSize, Math.ceil(search.suspects / 2)) : batchSize;
}

export function nextStep(search: Search | undefined, result: BatchResult): SearchStep {
  const { size, failedWhole, warrantsSearch, hasMore, isOrdered } = result;
  const probes = search && "probes" in search ? search.probes : undefined;
  const { suspects = undefined, failedAlone = 0 } = search && "suspects" in search ? search : {};

  if (!failedWhole) {
    if (probes) return { search: { suspects: 0 }, blame: "attempt" };
    const suspectsLeft = hasMore ? (suspects ?? 0) - size : 0;
    return { search: suspectsLeft > 0 ? { suspects: suspectsLeft } : undefined, blame: "attempt" };
  }
  if (suspects !== undefined || (isOrdered && warrantsSearch)) {
    if (size > 1) return { search: { suspects: size, failedAlone }, blame: "none", keepsCursor: true };
    // In an ordered batch, the others now wait for this event's retry, and much can change until then.
    if (!hasMore || isOrdered) return { search: undefined, blame: "isolate" };
    const isOutage = failedAlone + 1 === MAX_FAILED_ALONE;
    return { search: isOutage ? { probes: 0 } : { suspects: 0, failedAlone: failedAlone + 1 }, blame: "isolate" };
  }
  if (probes && hasMore) return { search: { probes: probes - 1 }, blame: "none" };
  if (probes !== undefined) return { search: { probes: 1 }, blame: "attempt" };
  if (size > 1 && warrantsSearch)
    return { search: { probes: Math.min(PROBES, size) }, blame: "none", keepsCursor: true };
  return { search: undefined, blame: "attempt" };
}

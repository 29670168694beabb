// How a batch that fails as a whole finds its bad event, without an outage turning it into a call for each event.
//
//   no search    a second failure, or one that would be the last, spends no attempt and starts the probes
//   probes: n    single events are tried. If one succeeds, the handler's dependencies are up
//   probes: 0    none did, so this is an outage: the next failure counts for all, and one probe precedes each retry
//   suspects: 0  a probe has succeeded, and the rest run together once more
//   suspects: n  the bad event is among the next n. Half of them run, until it has failed alone
import type { Search } from "../format/rows.js";

const PROBES = 3;

export interface BatchResult {
  size: number;
  /** The handler threw, timed out or crashed, which says nothing of any one event. */
  failedWhole: boolean;
  /** One of the events has failed before, or has no attempt left after this. */
  isSerious: boolean;
  /** More events were ready than the run took. */
  hasMore: boolean;
  /** No event may run before those ahead of it, so there is none to probe with. */
  isOrdered: boolean;
}

export interface SearchStep {
  search: Search | undefined;
  /** What a failure does to the run's events: nothing, spend an attempt, or that and keep the event apart from now on. */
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
  const { size, failedWhole, isSerious, hasMore, isOrdered } = result;
  const probes = search && "probes" in search ? search.probes : undefined;
  const suspects = search && "suspects" in search ? search.suspects : undefined;

  if (!failedWhole) {
    if (probes) return { search: { suspects: 0 }, blame: "attempt" };
    return {
      search: suspects && suspects > size && hasMore ? { suspects: suspects - size } : undefined,
      blame: "attempt",
    };
  }
  if (suspects !== undefined || (isOrdered && isSerious)) {
    if (size > 1) return { search: { suspects: size }, blame: "none", keepsCursor: true };
    return { search: undefined, blame: "isolate" };
  }
  if (probes && hasMore) return { search: { probes: probes - 1 }, blame: "none" };
  if (probes !== undefined) return { search: { probes: 1 }, blame: "attempt" };
  if (size > 1 && isSerious) return { search: { probes: Math.min(PROBES, size) }, blame: "none", keepsCursor: true };
  return { search: undefined, blame: "attempt" };
}

// Locks, rates and concurrency limits are never exceeded.
import { limitsOf, sharesRowByKey, withoutShard } from "../jobs.js";
import { indexBy, pairsBy, sum } from "./collections.js";
import { nameOf } from "./facts.js";
import { broken, KEPT, KEY_MOVED, POLICY_CHANGED } from "./verdicts.js";

/** Starts are handed out up to 5 s ahead, and runs that get their permits together start within 2 s of each other. */
export const HANDED_OUT_MS = 7000;

/** Whether two runs may not overlap. */
export function excludes(a, b) {
  if (a.settings.isLocked && b.settings.isLocked) return withoutShard(a.key) === withoutShard(b.key);
  return a.key === b.key && a.job === b.job && sharesRowByKey(a.settings) && sharesRowByKey(b.settings);
}

/** Whether two runs of a batch have versions of one key. They may not overlap, even in different shards. */
const shareVersionedKey = (a, b) =>
  a.job === b.job &&
  [a, b].every(({ settings }) => settings.kind === "batch" && settings.isVersioned) &&
  a.events.some(({ key }) => b.events.some((event) => event.key === key));

/** An event with no version runs in the shard that it was published to. One with a version runs in its consumer's. */
function mayBeInTwoShards(hasMovedBy, a, b) {
  const hasMoved = [...a.events, ...b.events].some((event) => hasMovedBy(event, b.startMs));
  return hasMoved && (!a.settings.isVersioned || (a.settings !== b.settings && a.key !== b.key));
}

/** A case is two runs that exclude each other. */
export function* overlap({ runs, jobs, laterJobs, isChangedBy, hasMovedBy }) {
  // Two policies keep a key's runs apart only if both keep its one event in the same row.
  const sharesRow = (job) => [jobs[job], laterJobs[job]].every(({ kind }) => kind === "unique" || kind === "debounce");
  for (const [a, b] of pairsBy(runs, ({ key }) => withoutShard(key))) {
    if (!excludes(a, b) && !shareVersionedKey(a, b)) continue;
    const isLocked = a.settings.isLocked && b.settings.isLocked;
    if (!isLocked && isChangedBy(a.job, b.startMs) && !sharesRow(a.job)) yield POLICY_CHANGED;
    else if (!isLocked && mayBeInTwoShards(hasMovedBy, a, b)) yield KEY_MOVED;
    else yield a.end < b.start ? KEPT : broken(`the runs of ${nameOf(a)} and ${nameOf(b)} share the key ${a.key}`);
  }
}

/** The rates and the concurrency limit of a run. */
export const limitsOfRun = ({ settings, key, events }) =>
  limitsOf(settings, key, events[0].group).filter(({ isLock }) => !isLock);

/** For each rate or concurrency limit, what each run was charged, in the order of their starts. */
export function chargesByLimit({ runs }) {
  const charges = runs.flatMap((run) =>
    limitsOfRun(run).map((limit) => ({ run, limit, cost: limit.hasCost ? sum(run.events, ({ cost }) => cost) : 1 })),
  );
  return indexBy(charges, ({ limit }) => limit.name);
}

/** The runs of the limit's row that had an event which is newer than all those with the size before the plan's change. */
export function runsOfNewPlan({ events }, charges) {
  const isAfterOldPlan = (event) => events.every((other) => other.hasNewPlan || other.end < event.start);
  return charges
    .map(({ run }) => run)
    .filter((run) => run.events.some((event) => event.isAcked && isAfterOldPlan(event) && event.hasNewPlan));
}

/** The most that a limit can have allowed when the run started. One that follows the event is lowered by a newer one. */
function largestSize(facts, charges, { run, limit }) {
  if (!limit.followsEvent) return limit.limit;
  const { from, to } = facts.scenario.plan;
  if (!facts.events.some(({ hasNewPlan, start }) => hasNewPlan && start < run.start)) return from;
  const isInForce = runsOfNewPlan(facts, charges).some(({ startMs }) => startMs + HANDED_OUT_MS < run.startMs);
  return isInForce ? to : Math.max(from, to);
}

/** A case is a start at a rate. */
export function* rate(facts) {
  for (const charges of chargesByLimit(facts).values()) {
    if (!charges[0].limit.perMs) continue;
    for (const [index, { run, limit }] of charges.entries()) {
      const size = largestSize(facts, charges, { run, limit });
      const isRecent = (charge) => run.startMs - charge.run.startMs < limit.perMs - facts.skewMs;
      const used = sum(charges.slice(0, index + 1).filter(isRecent), ({ cost }) => cost);
      yield used <= size ? KEPT : broken(`${used} of ${size} for ${limit.name} at ${facts.seconds(run.startMs)}`);
    }
  }
}

/** A case is a start at a concurrency limit. */
export function* concurrency(facts) {
  for (const charges of chargesByLimit(facts).values()) {
    if (charges[0].limit.perMs) continue;
    for (const { run, limit } of charges) {
      const { length } = charges.filter((charge) => charge.run.start <= run.start && charge.run.end > run.start);
      yield length <= largestSize(facts, charges, { run, limit })
        ? KEPT
        : broken(`${length} runs for ${limit.name} at ${facts.seconds(run.startMs)}`);
    }
  }
}

// Locks, rates and concurrency limits are never exceeded, and nothing runs during a hold or a pause.
// A hold is what `retryAfter(…, { all: true })` puts on other runs.
import { limitsOf, sharesRowByKey } from "../jobs.js";
import { highest, indexBy, pairsBy, sum } from "./collections.js";
import { nameOf } from "./facts.js";
import { broken, excuse, KEPT, POLICY_CHANGED } from "./verdicts.js";

/** A consumer may take this long to learn of a pause or a hold. */
const NOTICE_MS = 5000;

/** Whether two runs may not overlap. */
export function excludes(a, b) {
  if (a.key !== b.key) return false;
  return a.job === b.job
    ? sharesRowByKey(a.settings) && sharesRowByKey(b.settings)
    : a.settings.isLocked && b.settings.isLocked;
}

/** A case is two runs that exclude each other. */
export function* overlap({ runs, jobs, laterJobs, isChangedBy }) {
  // Two policies keep a key's runs apart only if both keep its one event in the same row.
  const sharesRow = (job) => [jobs[job], laterJobs[job]].every(({ kind }) => kind === "unique" || kind === "debounce");
  for (const [a, b] of pairsBy(runs, ({ key }) => key)) {
    if (!excludes(a, b)) continue;
    const isLocked = a.settings.isLocked && b.settings.isLocked;
    if (!isLocked && isChangedBy(a.job, b.startMs) && !sharesRow(a.job)) yield POLICY_CHANGED;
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

/** A case is a start at a rate. */
export function* rate(facts) {
  for (const charges of chargesByLimit(facts).values()) {
    if (!charges[0].limit.perMs) continue;
    for (const [index, { run, limit }] of charges.entries()) {
      const isRecent = (charge) => run.startMs - charge.run.startMs < limit.perMs - facts.skewMs;
      const used = sum(charges.slice(0, index + 1).filter(isRecent), ({ cost }) => cost);
      yield used <= limit.limit
        ? KEPT
        : broken(`${used} of ${limit.limit} for ${limit.name} at ${facts.seconds(run.startMs)}`);
    }
  }
}

/** A case is a start at a concurrency limit. */
export function* concurrency(facts) {
  for (const charges of chargesByLimit(facts).values()) {
    if (charges[0].limit.perMs) continue;
    for (const { run, limit } of charges) {
      const { length } = charges.filter((charge) => charge.run.start <= run.start && charge.run.end > run.start);
      yield length <= limit.limit ? KEPT : broken(`${length} runs for ${limit.name} at ${facts.seconds(run.startMs)}`);
    }
  }
}

/** A hold is on the tenant's limits if the job has any, else on all its limits, and else on the job. */
export function isHeldBy(holder, run) {
  const limits = limitsOfRun(holder);
  if (limits.length === 0) return run.job === holder.job;
  const ofTenant = limits.filter(({ byTenant }) => byTenant);
  const held = (ofTenant.length > 0 ? ofTenant : limits).map(({ name }) => name);
  return limitsOfRun(run).some(({ name }) => held.includes(name));
}

/** A case is a hold, and a later run under it whose event was published before the hold's end. */
export function* hold(facts) {
  for (const holder of facts.runs.filter(({ holdsAll }) => holdsAll)) {
    const untilMs = holder.endMs + holder.waitMs - facts.skewMs;
    const hasWaited = (run) => run.start > holder.end && run.events.some(({ startMs }) => startMs < untilMs);
    for (const run of facts.runs.filter((each) => hasWaited(each) && isHeldBy(holder, each))) {
      yield judgeHold(facts, holder, run, untilMs);
    }
  }
}

function judgeHold({ faultsIn, operationsOf }, holder, run, untilMs) {
  const { process, endMs } = holder;
  const isOnHoldRow = ({ places }) => places.some((place) => /^(limit|stop) /.test(place));
  const faults = faultsIn(process).filter((fault) => fault.untilMs >= endMs && isOnHoldRow(fault));
  const mayHaveDiedFirst = !process.hasReturned && process.diedAtMs < highest(faults, (fault) => fault.untilMs) + 3000;
  if (faults.some(({ fault }) => fault === "failedCall") || mayHaveDiedFirst) {
    return excuse("a fault struck the write of the hold");
  }
  if (!process.hasReturned && process.diedAtMs < endMs + 1000) return excuse("its holder died at the end of the run");
  if (operationsOf("flushAll", holder.job).some(({ start, silent }) => silent > holder.end && start < run.start)) {
    return excuse("flushAll may have ended the hold");
  }
  const storedAtMs = Math.max(
    endMs,
    highest(faults, (fault) => fault.untilMs),
  );
  const isInHold = run.process.bornMs > storedAtMs + NOTICE_MS && run.startMs < untilMs;
  return isInHold ? broken(`${nameOf(run)} ran during the hold that ${nameOf(holder)} had asked for`) : KEPT;
}

/** A case is a pause, and a later run of its job whose event was published before the resume. */
export function* pause({ runs, operations, operationsOf }) {
  for (const paused of operations.filter(({ type }) => type === "pause")) {
    const [resume] = operationsOf("resume", paused.job);
    const hasWaited = (run) => run.start > paused.start && run.events.some(({ start }) => start < resume.start);
    for (const run of runs.filter((each) => each.job === paused.job && hasWaited(each))) {
      const isInPause = run.process.bornMs > paused.endMs + NOTICE_MS && run.start < resume.start;
      if (!paused.isDone) yield excuse("the call of pause failed");
      else yield isInPause ? broken(`${nameOf(run)} ran while its job was paused`) : KEPT;
    }
  }
}

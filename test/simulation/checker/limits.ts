// Locks, rate limits, concurrency and pauses are never exceeded.
import { hasWindow, keepsLast } from "../jobs.js";
import { indexBy, isClean, pairsBy, secondsOf } from "./facts.js";

/** A run that had been let through may still start this long after a pause or a hold. */
const UNDER_WAY_MS = 5000;

const isSerial = (job) => hasWindow(job) || job.kind === "unique" || job.kind === "serial" || job.isLocked;

/** Whether two runs may not overlap. */
export function excludes({ jobs }, a, b) {
  return a.key === b.key && (a.job === b.job ? isSerial(jobs[a.job]) : jobs[a.job].isLocked && jobs[b.job].isLocked);
}

export function* overlapping(facts) {
  const { jobs, laterJobs, isChanged } = facts;
  // Two policies keep a key's runs apart only if both hold its one event.
  const holdsOne = (job) => job.kind === "unique" || (keepsLast(job) && job.kind !== "batch");
  const runs = facts.runs.filter(({ job }) => !isChanged(job) || (holdsOne(jobs[job]) && holdsOne(laterJobs[job])));
  for (const [a, b] of pairsBy(runs, ({ key }) => key)) {
    if (excludes(facts, a, b) && !(a.end < b.start)) {
      yield `overlap: the runs of events ${a.events[0].id} and ${b.events[0].id} share the key ${a.key}`;
    }
  }
}

/** What each run takes from each of its limits, by the limit's name, in the order of their starts. */
export function usesOf({ runs, jobs }) {
  const uses = runs.flatMap((run) => {
    const { rates, concurrency, name: job } = jobs[run.job];
    return [...rates, ...(concurrency ? [concurrency] : [])].map((limit) => {
      const scope = limit.perKey ? `key ${run.key}` : limit.byTenant ? `tenant ${run.events[0].group}` : "all";
      const cost = limit.hasCost ? run.events.reduce((sum, event) => sum + event.cost, 0) : 1;
      return { run, limit, cost, name: `${limit.bucket ?? job} (${scope}, ${limit.perMs ?? "at once"})` };
    });
  });
  return [...indexBy(uses, ({ name }) => name).values()];
}

export function* tooFast(facts) {
  for (const uses of usesOf(facts).filter(([{ limit }]) => limit.perMs)) {
    for (const [index, { run, limit, name }] of uses.entries()) {
      const recent = uses
        .slice(0, index + 1)
        .filter((use) => run.startMs - use.run.startMs < limit.perMs - facts.skewMs);
      const used = recent.reduce((sum, { cost }) => sum + cost, 0);
      if (used > limit.limit) yield `rate: ${used} of ${limit.limit} for ${name} at ${secondsOf(facts, run.startMs)}`;
    }
  }
}

export function* tooMany(facts) {
  for (const uses of usesOf(facts).filter(([{ limit }]) => !limit.perMs)) {
    for (const { run, limit, name } of uses) {
      const { length } = uses.filter((use) => use.run.start <= run.start && use.run.end > run.start);
      if (length > limit.limit) yield `concurrency: ${length} runs for ${name} at ${secondsOf(facts, run.startMs)}`;
    }
  }
}

/** After `retryAfter(…, { all: true })`. A fault could delay a run that had been let through for any time. */
export function* notHeld({ runs, jobs, disturbances, invocations, skewMs }) {
  if (disturbances.length > 0 || !invocations.every(isClean)) return;
  for (const holder of runs.filter(({ holdsAll, job }) => holdsAll && jobs[job].rates.some(({ perKey }) => !perKey))) {
    const { rates, concurrency } = jobs[holder.job];
    const hasTenants = concurrency?.byTenant || rates.some(({ byTenant }) => byTenant);
    for (const { job, events, process, startMs } of runs) {
      const isHeld = job === holder.job && (!hasTenants || events[0].group === holder.events[0].group);
      const isInHold = process.bornMs > holder.endMs + UNDER_WAY_MS && startMs < holder.endMs + holder.waitMs - skewMs;
      if (isHeld && isInHold)
        yield `hold: event ${events[0].id} ran while event ${holder.events[0].id} held its limits`;
    }
  }
}

export function* notPaused({ runs, operations, operationsOf }) {
  for (const pause of operations.filter(({ type, isDone }) => type === "pause" && isDone)) {
    const [resume] = operationsOf("resume", pause.job);
    for (const { job, events, process, start } of runs) {
      const isInPause = process.bornMs > pause.endMs + UNDER_WAY_MS && start < resume.start;
      if (job === pause.job && isInPause) yield `pause: event ${events[0].id} ran while its job was paused`;
    }
  }
}

// Who goes first at a rate or a concurrency limit.
import { sharesRowByKey } from "../jobs.js";
import { highest, lowest } from "./collections.js";
import { arrivedBy, latestDueMs } from "./due.js";
import { nameOf } from "./facts.js";
import { faultSpans, fullLimits, PROMPT_MS, promisedWaits, reasonNotOwed } from "./late.js";
import { chargesByLimit, limitsOfRun } from "./limits.js";
import { broken, excuse, KEPT } from "./verdicts.js";

/** Runs that get their permits together start in any order, within this time. */
const TOGETHER_MS = 2000;
/** Starts are handed out up to 5 s ahead, and can then no longer go to another run. */
const HANDED_OUT_MS = 5000 + TOGETHER_MS;

const TWO_JOBS = excuse("the limiter keeps no order between two jobs that share a bucket");
const TWO_COMBINATIONS = excuse("the limiter keeps no order across combinations of limits");
const FAULT = excuse("a fault touched the run or its limit while it waited");

const tenantOf = (run) => run.events[0].group;
const hasTenants = (run) => limitsOfRun(run).some(({ byTenant }) => byTenant);
const namesOf = (run) => limitsOfRun(run).map(({ name }) => name);

/** The time by which nothing but its limits kept the run from starting, so that it was in their wait queue. */
function latestQueuedMs(facts, run) {
  const unblockedMs = highest([...promisedWaits(facts, run)], ({ untilMs }) => untilMs);
  return Math.max(latestDueMs(facts, run), unblockedMs) + PROMPT_MS + facts.skewMs;
}

/** The time before which the run had no position in a wait queue. An event keeps that of the one it has replaced. */
function earliestQueuedMs(facts, run) {
  const isOwnRow = !sharesRowByKey(run.settings);
  const before = isOwnRow
    ? facts.runsOf(run.events[0]).filter(({ start }) => start < run.start)
    : facts.runsBefore(run);
  const previous = before.findLast(facts.isStored);
  return previous?.endMs ?? lowest(isOwnRow ? run.events : arrivedBy(facts, run), ({ startMs }) => startMs);
}

function isDisturbed(facts, run, fromMs, untilMs) {
  return [...faultSpans(facts, run)].some((span) => span.fromMs <= untilMs && span.untilMs + span.graceMs >= fromMs);
}

/** Runs pass first come, first served. A case is a run that waited at a limit, and one that came while it waited. */
export function* fifo(facts) {
  const limited = facts.runs.filter((run) => limitsOfRun(run).length > 0);
  const earliest = new Map(limited.map((run) => [run, earliestQueuedMs(facts, run)]));
  for (const first of limited.filter((run) => !facts.isChangedBy(run.job, run.startMs))) {
    const queuedMs = latestQueuedMs(facts, first);
    const own = namesOf(first);
    const disturbedFromMs = lowest(
      [...faultSpans(facts, first)].filter((span) => span.untilMs + span.graceMs >= queuedMs - PROMPT_MS),
      (span) => span.fromMs,
    );
    for (const second of limited) {
      const cameLater = earliest.get(second) > queuedMs && earliest.get(second) < first.startMs;
      const takesTurns = second.job === first.job && hasTenants(first) && tenantOf(second) !== tenantOf(first);
      if (!cameLater || takesTurns || !namesOf(second).some((name) => own.includes(name))) continue;
      const isDisturbedRun = disturbedFromMs <= Math.min(first.startMs, second.startMs);
      yield judgeOrder(facts, first, second, isDisturbedRun);
    }
  }
}

function judgeOrder(facts, first, second, isDisturbedRun) {
  if (first.job !== second.job) return TWO_JOBS;
  if (first.settings.isLocked || namesOf(first).join() !== namesOf(second).join()) return TWO_COMBINATIONS;
  if (isDisturbedRun) return FAULT;
  const isOvertaken = second.startMs < first.startMs - TOGETHER_MS - facts.skewMs;
  const verdict = isOvertaken
    ? broken(`${nameOf(second)} overtook ${nameOf(first)}, which was waiting at its limit`)
    : KEPT;
  return reasonNotOwed(facts, first) ?? verdict;
}

/**
 * Tenants take turns at the limits that they share. A case is a run that waited for such a limit while its tenant's own
 * limits had capacity. Between two starts of its tenant, each other tenant of the job may have one start.
 */
export function* turns(facts) {
  const charges = chargesByLimit(facts);
  for (const run of facts.runs.filter((each) => hasTenants(each) && limitsOfRun(each).some(isShared))) {
    const earlier = facts.runs.filter(({ job, start }) => job === run.job && start < run.start);
    const ownLimits = limitsOfRun(run).filter((limit) => !isShared(limit));
    const lastTurn = earlier.findLast((other) => tenantOf(other) === tenantOf(run));
    const readyMs = Math.max(
      latestQueuedMs(facts, run),
      lastTurn?.startMs ?? 0,
      // A rate counts each start for up to a second longer than its span.
      highest([...fullLimits(charges, run, ownLimits)], ({ untilMs }) => untilMs) + 1000 + facts.skewMs,
    );
    const fromMs = readyMs + HANDED_OUT_MS;
    if (fromMs >= run.startMs) continue;
    const others = earlier.filter(
      ({ startMs }) => startMs > fromMs && startMs < run.startMs - TOGETHER_MS - facts.skewMs,
    );
    yield reasonNotOwed(facts, run) ?? judgeTurn(facts, run, readyMs, others);
  }
}

const isShared = ({ scope }) => scope === "all";

/** `others` are the runs of other tenants that started while this one was next for its tenant. A job has two tenants. */
function judgeTurn(facts, run, readyMs, others) {
  if (run.settings.isLocked || limitsOfRun(run).some(({ perKey }) => perKey)) return TWO_COMBINATIONS;
  if (isDisturbed(facts, run, readyMs - PROMPT_MS, run.startMs)) return FAULT;
  if (others.length <= 1) return KEPT;
  return broken(`another tenant had ${others.length} starts while ${nameOf(run)} waited for its turn`);
}

// Who goes first at a rate or a concurrency limit.
import { hasTenants, keepsLast, sharesRowByKey } from "../jobs.js";
import { highest, indexBy, lowest } from "./collections.js";
import { arrivedBy } from "./due.js";
import { nameOf, tenantOf } from "./facts.js";
import { faultSpans, fullLimits, latestQueuedMs, PROMPT_MS, reasonNotOwed } from "./late.js";
import { chargesByLimit, HANDED_OUT_MS, limitsOfRun } from "./limits.js";
import { broken, excuse, KEPT, PREVIOUS_RELEASE } from "./verdicts.js";

/** Runs that get their permits together start in any order, within this time. */
const TOGETHER_MS = 2000;
/** Between two jobs, the order is kept to a second. */
const BETWEEN_JOBS_MS = 1000;

const OTHER_LIMIT = excuse("it may have waited for a limit that the other run does not need");
const OWN_KEY = excuse("it may have waited for its key's lock or limit");
const LOST_ROUND = excuse("a fault may have cut short a round of its job's dispatcher");
const REFILED = excuse("its newer event brought another limit just as the starts were handed out");
const DEARER = excuse("its event had replaced a cheaper one, for which its turn was reserved");
const LATE_TURN = excuse("a fault had delayed the start of its tenant's last turn, which counts from its permit");
const MANY_TENANTS = excuse("more tenants shared its bucket than the bucket's row keeps the turns of");
const SAME_MOMENT = excuse("two jobs each gave the other tenant a turn at the same moment");
const FAULT = excuse("a fault touched the run or its limit while it waited");

const ownerOf = (run) => (hasTenants(run.settings) ? tenantOf(run) : "");
const headStartOf = (run) => (run.settings.hasPriority ? run.events[0].headStartMs : 0);
const namesOf = (run) => limitsOfRun(run).map(({ name }) => name);
const isShared = ({ scope }) => scope === "all";
const hasKeyLimit = (run) => run.settings.isLocked || limitsOfRun(run).some(({ perKey }) => perKey);

/** The time before which the run had no position in a wait queue. An event keeps that of the one it has replaced. */
function earliestQueuedMs(facts, run) {
  const isOwnRow = !sharesRowByKey(run.settings);
  const before = isOwnRow
    ? facts.runsOf(run.events[0]).filter(({ start }) => start < run.start)
    : facts.runsBefore(run);
  const previous = before.findLast(facts.isStored);
  return previous?.endMs ?? lowest(isOwnRow ? run.events : arrivedBy(facts, run), ({ startMs }) => startMs);
}

function hasBecomeDearer(facts, run) {
  if (!keepsLast(run.settings) || !limitsOfRun(run).some(({ hasCost }) => hasCost)) return false;
  const fromMs = earliestQueuedMs(facts, run);
  const waited = arrivedBy(facts, run).filter((event) => event.endMs >= fromMs || facts.runsOf(event).length > 0);
  return run.events.some((event) => waited.some(({ key, cost }) => key === event.key && cost < event.cost));
}

/** A newer event with another limit takes its run out of the wait queue for a moment, and a round then plans without it. */
function wasRefiledWhenPlanned(facts, run, other) {
  if (!keepsLast(run.settings)) return false;
  const waited = arrivedBy(facts, run).filter(({ endMs }) => endMs >= earliestQueuedMs(facts, run));
  const changesLimit = (event) =>
    waited.some((old) => old.key === event.key && old.start < event.start && old.size !== event.size);
  const isAtThatMoment = ({ startMs, endMs }) =>
    other.startMs >= startMs && other.startMs <= endMs + run.settings.windowMs + PROMPT_MS;
  return waited.some((event) => changesLimit(event) && isAtThatMoment(event));
}

function isDisturbed(facts, run, fromMs, untilMs) {
  return [...faultSpans(facts, run)].some((span) => span.fromMs <= untilMs && span.untilMs + span.graceMs >= fromMs);
}

/** Whether only their arrivals and head starts decide between two runs, since no other tenant's turn comes between. */
function shareTurns(a, b) {
  if (ownerOf(a) !== ownerOf(b)) return false;
  if (a.job === b.job) return true;
  const takesTurns = (run) => hasTenants(run.settings) && limitsOfRun(run).some(isShared);
  return headStartOf(a) === headStartOf(b) && !takesTurns(a) && !takesTurns(b);
}

/** A tenant's runs pass first come, first served. A case is a run that waited at a limit, and a later one of its tenant. */
export function* fifo(facts) {
  const limited = facts.runs.filter((run) => limitsOfRun(run).length > 0);
  const earliest = new Map(limited.map((run) => [run, earliestQueuedMs(facts, run)]));
  for (const first of limited.filter(
    (run) => !facts.isChangedBy(run.job, run.startMs) && !facts.isInChangedShard(run),
  )) {
    const queuedMs = latestQueuedMs(facts, first);
    const own = namesOf(first);
    const disturbedFromMs = lowest(
      [...faultSpans(facts, first)].filter((span) => span.untilMs + span.graceMs >= queuedMs - PROMPT_MS),
      (span) => span.fromMs,
    );
    for (const second of limited) {
      const cameLater = earliest.get(second) > queuedMs && earliest.get(second) < first.startMs;
      const isAlike = shareTurns(first, second) && headStartOf(second) <= headStartOf(first);
      if (!cameLater || !isAlike || !namesOf(second).some((name) => own.includes(name))) continue;
      const isDisturbedRun = disturbedFromMs <= Math.min(first.startMs, second.startMs);
      yield judgeOrder(facts, first, second, isDisturbedRun);
    }
  }
}

function judgeOrder(facts, first, second, isDisturbedRun) {
  if (first.settings.isLocked) return OWN_KEY;
  if (namesOf(first).some((name) => !namesOf(second).includes(name))) return OTHER_LIMIT;
  if (isDisturbedRun) return FAULT;
  if (hasBecomeDearer(facts, first)) return DEARER;
  if (wasRefiledWhenPlanned(facts, first, second)) return REFILED;
  // Release 0.2 keeps no order between jobs, and a run can be passed while it moves out of that release's wait queue.
  const wasParkedByOld =
    facts.metPreviousRelease(first, first.events[0].startMs) && second.startMs >= facts.deployedAtMs;
  if (wasParkedByOld || (first.job !== second.job && facts.previousRelease)) return PREVIOUS_RELEASE;
  const isOvertaken = second.startMs < first.startMs - TOGETHER_MS - facts.skewMs;
  const verdict = isOvertaken
    ? broken(`${nameOf(second)} overtook ${nameOf(first)}, which was waiting at its limit`)
    : KEPT;
  return reasonNotOwed(facts, first) ?? verdict;
}

/** Each run that waited while it was next for its tenant, with nothing but shared limits in its way from `readyMs` on. */
function* nextForTheirTenants(facts) {
  const charges = chargesByLimit(facts);
  for (const run of facts.runs.filter((each) => limitsOfRun(each).some(isShared))) {
    const earlier = facts.runs.filter(({ start }) => start < run.start);
    const ownLimits = limitsOfRun(run).filter((limit) => !isShared(limit));
    // A tenant's start in another job of a bucket is its turn too.
    const isTurn = (other) =>
      ownerOf(other) === ownerOf(run) &&
      (other.job === run.job ||
        (hasTenants(run.settings) && namesOf(other).some((name) => namesOf(run).includes(name))));
    const lastTurnMs = earlier.findLast(isTurn)?.startMs ?? 0;
    const readyMs = Math.max(
      latestQueuedMs(facts, run),
      lastTurnMs,
      // A rate counts each start for up to a second longer than its span.
      highest([...fullLimits(facts, charges, run, ownLimits)], ({ untilMs }) => untilMs) + 1000 + facts.skewMs,
    );
    const fromMs = readyMs + HANDED_OUT_MS;
    const passing = earlier.filter(
      ({ startMs }) => startMs > fromMs && startMs < run.startMs - TOGETHER_MS - facts.skewMs,
    );
    if (fromMs < run.startMs) yield { run, readyMs, passing };
  }
}

function excuseOfWait(facts, { run, readyMs }) {
  if (hasKeyLimit(run)) return OWN_KEY;
  return reasonNotOwed(facts, run) ?? (isDisturbed(facts, run, readyMs - PROMPT_MS, run.startMs) ? FAULT : undefined);
}

/** After a round of the job's dispatcher is cut short, a tenant that is in its index twice may get a turn for each. */
function hasLostRound({ invocations, faultsIn }, { job, start }) {
  const hasFailed = (process) => !process.hasReturned || faultsIn(process).some(({ fault }) => fault === "failedCall");
  return invocations.some((each) => each.born < start && each.written.has(`queue job${job} limits`) && hasFailed(each));
}

/**
 * Tenants take turns at the limits that they share. A case is a run that was next for its tenant, and waited. Meanwhile
 * each other tenant of the job may have one start, unless it has a larger head start.
 */
export function* turns(facts) {
  for (const wait of nextForTheirTenants(facts)) {
    const { run, passing } = wait;
    if (!hasTenants(run.settings)) continue;
    const peers = passing.filter((other) => other.job === run.job && headStartOf(other) <= headStartOf(run));
    const most = highest([...indexBy(peers, tenantOf).values()], ({ length }) => length);
    const verdict =
      most <= 1 ? KEPT : broken(`another tenant had ${most} starts while ${nameOf(run)} waited for its turn`);
    yield excuseOfWait(facts, wait) ?? (hasLostRound(facts, run) ? LOST_ROUND : verdict);
  }
  yield* turnsAcrossJobs(facts);
}

/** A limit's row keeps the last turns of this many tenants and head starts. */
const REMEMBERED_TURNS = 12;
/** Runs of two jobs that start this close together may have been planned before either job had stored its plan. */
const SAME_MOMENT_MS = 250;

/** How many runs in a row a tenant may start ahead of another job's tenant: a second of a rate, or half of the slots. */
const longestTurnAt = ({ limit, perMs }) => Math.max(1, perMs ? (limit * BETWEEN_JOBS_MS) / perMs : limit / 2);

/**
 * A tenant's turn in one job counts in the other jobs of a bucket. A case is a run that was next for its tenant, and waited
 * while other tenants started in another job. Each of those may have one turn, in whichever jobs it waits.
 */
function* turnsAcrossJobs(facts) {
  const turnIdOf = (run) => `${ownerOf(run)} ${headStartOf(run)}`;
  for (const wait of nextForTheirTenants(facts)) {
    const { run, passing } = wait;
    const shared = limitsOfRun(run).filter(isShared);
    const isPeer = (other) =>
      hasTenants(other.settings) &&
      ownerOf(other) !== ownerOf(run) &&
      headStartOf(other) <= headStartOf(run) &&
      shared.every(({ name }) => namesOf(other).includes(name));
    const peers = passing.filter(isPeer);
    if (!hasTenants(run.settings) || peers.every(({ job }) => job === run.job)) continue;
    const mostOf = (runs) => highest([...indexBy(runs, turnIdOf).values()], ({ length }) => length);
    const most = mostOf(peers);
    const isBeside = (earlier, later) =>
      earlier.job !== later.job &&
      turnIdOf(earlier) === turnIdOf(later) &&
      earlier.start < later.start &&
      later.startMs - earlier.startMs <= SAME_MOMENT_MS;
    const apart = peers.filter((later) => !peers.some((earlier) => isBeside(earlier, later)));
    const reason = excuseOfWait(facts, wait);
    const inBucket = facts.runs.filter((other) => shared.some(({ name }) => namesOf(other).includes(name)));
    if (reason) yield reason;
    else if (facts.previousRelease) yield PREVIOUS_RELEASE;
    else if (peers.some((other) => hasLostRound(facts, other))) yield LOST_ROUND;
    else if (indexBy(inBucket, turnIdOf).size > REMEMBERED_TURNS) yield MANY_TENANTS;
    else if (most <= lowest(shared, longestTurnAt)) yield KEPT;
    else if (mostOf(apart) <= lowest(shared, longestTurnAt)) yield SAME_MOMENT;
    else yield broken(`another tenant had ${most} starts in the bucket while ${nameOf(run)} waited for its turn`);
  }
}

/**
 * All runs have one order: the later of a run's arrival and its tenant's last turn, less its head start. A case is a run
 * that was next for its tenant, and one of another job or with another head start that started while it waited.
 */
export function* priority(facts) {
  for (const wait of nextForTheirTenants(facts)) {
    const { run, passing } = wait;
    const shared = limitsOfRun(run).filter(isShared);
    const isRival = (other) =>
      (other.job !== run.job || headStartOf(other) !== headStartOf(run)) &&
      shared.some(({ name }) => namesOf(other).includes(name));
    for (const other of passing.filter(isRival)) {
      if (shared.some(({ name }) => !namesOf(other).includes(name))) yield OTHER_LIMIT;
      else if (facts.previousRelease) yield PREVIOUS_RELEASE;
      else
        yield excuseOfWait(facts, wait) ?? (hasLostRound(facts, other) ? LOST_ROUND : judgePassing(facts, run, other));
    }
  }
}

function judgePassing(facts, run, other) {
  // A tenant's turn in another job may count too.
  const ofSameTenant = facts.runs.filter((each) => ownerOf(each) === ownerOf(run) && each !== other);
  const turnMs = highest(
    ofSameTenant.filter(({ start }) => start < run.start),
    ({ startMs }) => startMs,
  );
  const sharesTurns = shareTurns(run, other);
  const latestOrderMs = Math.max(latestQueuedMs(facts, run), sharesTurns ? 0 : turnMs) - headStartOf(run);

  const ownTurn = facts.runs.findLast(
    (each) => each.start < other.start && each.job === other.job && ownerOf(each) === ownerOf(other),
  );
  // A wait queue that has been empty starts anew, from the arrival of its next run.
  const hasTurn = ownTurn && !sharesTurns && latestQueuedMs(facts, other) < ownTurn.startMs - HANDED_OUT_MS;
  const earliestOrderMs =
    Math.max(earliestQueuedMs(facts, other), hasTurn ? ownTurn.startMs - HANDED_OUT_MS : 0) - headStartOf(other);
  const sharesOrder = ownerOf(run) === ownerOf(other) && headStartOf(run) === headStartOf(other);
  if (sharesOrder && earliestQueuedMs(facts, other) <= latestQueuedMs(facts, run)) return KEPT;
  const isInOrder = (orderMs) => orderMs <= latestOrderMs + BETWEEN_JOBS_MS + facts.skewMs;
  if (isInOrder(earliestOrderMs)) return KEPT;
  const wasTurnLate = hasTurn && isDisturbed(facts, ownTurn, ownTurn.startMs - PROMPT_MS, ownTurn.startMs);
  if (wasTurnLate && isInOrder(earliestQueuedMs(facts, other) - headStartOf(other))) return LATE_TURN;
  return broken(`${nameOf(other)} passed ${nameOf(run)}, which was ahead of it in the order`);
}

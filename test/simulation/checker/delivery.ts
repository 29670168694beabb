// What becomes of each event.
import { isSet, keepsLast } from "../jobs.js";
import { indexBy, pairsBy } from "./collections.js";
import { cameBefore, isRanked, keyOf } from "./facts.js";
import { keyPlace } from "./faults.js";
import { broken, excuse, KEPT, POLICY_CHANGED, PREVIOUS_RELEASE } from "./verdicts.js";

/** Each time that an event was handled, dead-lettered or cancelled: from `start`, and until its row's last write. */
function outcomesOf({ runs, deadLetters, events, operations }) {
  const ran = ({ succeeded, start, process }) => succeeded.map((event) => ({ event, start, until: process.silent }));
  // A cancel may drop only an event whose publish began before the caller of `cancel` had an answer, or died.
  const cancelled = (operation) =>
    events
      .filter((event) => keyOf(event) === keyOf(operation) && event.start < operation.over)
      .map((event) => ({ event, start: operation.end, until: operation.end }));
  return [
    ...runs.flatMap(ran),
    ...deadLetters.map(({ event, at, copies }) => ({
      event,
      start: at,
      until: Infinity,
      isRedriven: copies.size === 0,
    })),
    ...operations.filter(({ type }) => type === "cancel").flatMap(cancelled),
  ];
}

/** Whether the job's policy lets the outcome of another event of the key stand for this event. */
function standsFor(job, { event: other, start, until }, event, skewMs) {
  if (keepsLast(job)) {
    if (isRanked(job) && other.rank !== event.rank) return other.rank > event.rank;
    return !cameBefore(other, event) && start > event.start;
  }
  if (job.kind !== "unique") return false;
  if (job.isVersioned && other.rank > event.rank) return true;
  if (job.until === "started") return start > event.start;
  const isInPeriod = other.start < event.end && event.startMs <= other.endMs + job.forMs + skewMs;
  if (job.until === "expired" && event.outcome !== "accepted" && isInPeriod) return true;
  return until > event.start && (event.outcome !== "accepted" || job.forMs !== undefined);
}

const mayBeInTwoShards = ({ hasMovedBy }, a, b) => hasMovedBy(a, Infinity) || hasMovedBy(b, Infinity);

/** Between two shards, the publishers' clocks decide whether an event with no version has superseded a dead letter. */
const mayLookNewer = (facts, other, event) =>
  mayBeInTwoShards(facts, other, event) && !event.settings.isVersioned && other.endMs + facts.skewMs >= event.startMs;

/** Returns a function that tells whether an event is accounted for. A dead letter that was redriven no longer counts. */
function accountsOf(facts) {
  const outcomesByKey = indexBy(outcomesOf(facts), ({ event }) => keyOf(event));
  return (event) => {
    const outcomes = outcomesByKey.get(keyOf(event)) ?? [];
    const policies = [facts.jobs[event.job], facts.laterJobs[event.job]];
    const wasRedriven = outcomes.some((outcome) => outcome.event === event && outcome.isRedriven);
    return outcomes.some((outcome) => {
      if (outcome.event === event) return !outcome.isRedriven;
      if (wasRedriven && policies[0].kind === "unique" && !cameBefore(outcome.event, event)) return true;
      // Across policies or shards, either of two equal versions may be kept.
      const hasTwoRows = facts.isChanged(event.job) || mayBeInTwoShards(facts, outcome.event, event);
      const isTie = hasTwoRows && policies[0].isVersioned && outcome.event.rank === event.rank;
      if (isTie && outcome.start > event.start) return true;
      if (wasRedriven && mayLookNewer(facts, outcome.event, event) && outcome.start > event.start) return true;
      return policies.some((job) => standsFor(job, outcome, event, facts.skewMs));
    });
  };
}

/** A case is an event. */
export function* lost(facts) {
  const isAccountedFor = accountsOf(facts);
  for (const event of facts.events) {
    if (!event.isAcked) yield excuse("its publish failed");
    else yield isAccountedFor(event) ? KEPT : broken(`event ${event.id} was acknowledged, and nothing accounts for it`);
  }
}

/** A cancel drops what waits, and nothing that is published later. A case is a cancel and an event of its key. */
export function* cancel(facts) {
  const cancels = facts.operations.filter(({ type }) => type === "cancel");
  const isAccountedFor = cancels.length > 0 && accountsOf(facts);
  for (const operation of cancels) {
    for (const event of facts.events.filter((each) => each.isAcked && keyOf(each) === keyOf(operation))) {
      if (event.start < operation.over) yield judgeCancelled(facts, operation, event);
      else yield isAccountedFor(event) ? KEPT : broken(`event ${event.id} was published after a cancel, and is gone`);
    }
  }
}

function judgeCancelled({ runsOf, redrivesBefore }, operation, event) {
  if (!operation.isDone) return excuse("the call of cancel failed");
  if (event.end > operation.start) return excuse("its publish overlapped the cancel");
  // A run that is under way is not stopped.
  const run = runsOf(event).find(({ process }) => process.born > operation.end);
  if (!run) return KEPT;
  if (redrivesBefore(run, [event]).some(({ silent }) => silent > operation.start)) return excuse("it was redriven");
  return broken(`event ${event.id} ran after it was cancelled`);
}

/** A case is two events of a key that `unique` has both accepted. */
export function* unique(facts) {
  const accepted = facts.events.filter(({ outcome, settings }) => outcome === "accepted" && settings.kind === "unique");
  for (const [a, b] of pairsBy(accepted, keyOf)) yield judgeAccepted(facts, a, b);
}

function judgeAccepted({ runsOf, deadLettersOf, operationsOn, invocations, isChangedBy, skewMs }, a, b) {
  const { until, forMs } = a.settings;
  if (isChangedBy(a.job, b.endMs)) return POLICY_CHANGED;
  if (operationsOn("cancel", a).some(({ start, silent }) => silent > a.start && start < b.end)) {
    return excuse("a cancel came between them");
  }
  if (!cameBefore(a, b)) return excuse("their publishes overlapped");
  if (forMs !== undefined && b.endMs - a.startMs >= forMs - skewMs) return KEPT;
  if (until === "expired") return broken(`event ${b.id} was accepted within the period of event ${a.id}`);
  if (until === "started") {
    // An event has started once a consumer has claimed it, which is before the handler is called.
    const mayHaveClaimed = ({ written, born, silent }) => written.has(keyPlace(a)) && silent > a.start && born < b.end;
    if (invocations.some(mayHaveClaimed)) return KEPT;
    return broken(`event ${b.id} was accepted before event ${a.id} had started`);
  }
  const hadFinished =
    runsOf(a).some((run) => run.succeeded.includes(a) && run.end < b.end) ||
    deadLettersOf(a).some(({ at }) => at < b.end);
  return hadFinished ? KEPT : broken(`event ${b.id} was accepted before event ${a.id} had finished`);
}

/** The runs in which an event had failed by the moment `at`. */
const failuresBefore = ({ runsOf }, { event, at }) =>
  runsOf(event).filter((run) => run.failed.includes(event) && run.start < at);

/**
 * How many invocations a fault kept from reporting back on the event's run key, while the event was in the table. The
 * product cannot tell such an invocation from one that the event itself has crashed.
 */
function falseCrashes({ invocations, faultsIn, touches, keyPlacesOf }, { event, at }) {
  const places = keyPlacesOf(event);
  const isCause = (fault) => ["crash", "failedCall", "lateWrite"].includes(fault.fault) && touches(fault, places);
  return invocations.filter(
    (process) =>
      places.some((place) => process.written.has(place)) &&
      process.born < at &&
      process.silent > event.start &&
      (process.hasTimedOut || faultsIn(process).some(isCause)),
  ).length;
}

const FALSE_CRASH = excuse("a fault on its key passed for a crash of its own");

/** Only a failure spends an attempt. A case is a run that is told that it is a retry, or a dead letter. */
export function* attempts(facts) {
  for (const run of facts.runs.filter(({ attempt }) => attempt > 1)) {
    const sofar = run.events.map((event) => ({ event, at: run.start }));
    const missing = (each) => run.attempt - 1 - failuresBefore(facts, each).length;
    if (sofar.some((each) => missing(each) <= 0)) yield KEPT;
    else if (facts.isChangedBy(run.job, run.startMs)) yield POLICY_CHANGED;
    else if (sofar.some((each) => falseCrashes(facts, each) >= missing(each))) yield FALSE_CRASH;
    else yield broken(`event ${run.events[0].id} ran as attempt ${run.attempt}, after too few failures`);
  }
  for (const deadLetter of facts.deadLetters) {
    const { id, job } = deadLetter.event;
    const failures = failuresBefore(facts, deadLetter);
    const missing = facts.jobs[job].attempts - failures.length;
    if (missing <= 0 || failures.some(({ act }) => act === "failPermanently")) yield KEPT;
    else if (facts.isChangedBy(job, deadLetter.atMs)) yield POLICY_CHANGED;
    else if (falseCrashes(facts, deadLetter) >= missing) yield FALSE_CRASH;
    else yield broken(`event ${id} was dead-lettered after ${failures.length} failures`);
  }
}

/** No event is dead-lettered until it has failed alone. A case is a dead letter of a batch. */
export function* neighbour(facts) {
  for (const deadLetter of facts.deadLetters.filter(({ event }) => isSet(facts.jobs[event.job]))) {
    yield judgeNeighbour(facts, deadLetter);
  }
}

function judgeNeighbour(facts, deadLetter) {
  const { event, atMs } = deadLetter;
  const last = failuresBefore(facts, deadLetter).at(-1);
  if (last && (last.events.length === 1 || last.act === "failItem" || last.act === "failPermanently")) return KEPT;
  if (facts.isChangedBy(event.job, atMs)) return POLICY_CHANGED;
  if (facts.metPreviousRelease({ job: event.job, key: event.group }, last?.startMs ?? 0)) return PREVIOUS_RELEASE;
  if (falseCrashes(facts, deadLetter) > 0) return FALSE_CRASH;
  return broken(`event ${event.id} was dead-lettered, and had not failed alone`);
}

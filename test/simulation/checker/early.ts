// No run starts before its time: that of a delay, a window, a backoff or a `retryAfter`.
import { hasWindow, isSet, keepsLast, sharesRowByKey } from "../jobs.js";
import { lowest } from "./collections.js";
import { arrivedBy, hasTime, ownDueMs, waitsOf } from "./due.js";
import { isRanked, nameOf } from "./facts.js";
import { DOUBTFUL, keyPlace } from "./faults.js";
import { broken, excuse, KEPT, POLICY_CHANGED } from "./verdicts.js";

const FLUSHED = excuse("its key was flushed");
const REDRIVEN = excuse("a dead letter of its key was redriven");

/** A case is one wait of one run. */
export function* early(facts) {
  for (const run of facts.runs) {
    for (const judge of waitsToJudge(facts, run)) {
      yield facts.isChangedBy(run.job, run.startMs) ? POLICY_CHANGED : judge();
    }
  }
}

function* waitsToJudge(facts, run) {
  const job = run.settings;
  const [event] = run.events;
  if (facts.runsOf(event)[0] === run || isSet(job)) {
    if (hasTime(event)) yield () => judgeTime(facts, run);
    else if (hasWindow(job)) yield () => judgeWindow(facts, run);
  }
  const previous = (sharesRowByKey(job) ? facts.runsBefore(run) : runsBefore(facts, run, event)).at(-1);
  if (previous?.waitMs) yield () => judgeRetryAfter(facts, run, previous);

  for (const retried of run.events) {
    const failure = runsBefore(facts, run, retried).at(-1);
    // A batch that fails as a whole may be tried again at once, in the search for its bad event.
    const backsOff = failure?.failed.includes(retried) && (!isSet(job) || failure.act === "failItem");
    if (backsOff) yield () => judgeBackoff(facts, run, failure, retried);
  }
}

const runsBefore = (facts, run, event) => facts.runsOf(event).filter(({ start }) => start < run.start);

function startsBy(facts, run, dueMs, what) {
  if (run.startMs >= dueMs - facts.skewMs) return KEPT;
  return broken(`${nameOf(run)} ran at ${facts.seconds(run.startMs)}, and ${what} ended at ${facts.seconds(dueMs)}`);
}

/** Whether one of the operations may have written after the moment `since`, and before the run. */
const anyBetween = (operations, since, run) =>
  operations.some(({ start, silent }) => silent > since && start < run.start);

function judgeTime(facts, run) {
  const [event] = run.events;
  if (anyBetween(facts.operationsOn("flush", run), event.start, run)) return FLUSHED;
  return startsBy(facts, run, ownDueMs(event, event.startMs, 0), "its delay");
}

/** The excuse for a run that started before the wait which an earlier run had left was over, if it has one. */
function excuseAfter(facts, run, earlier) {
  const since = earlier.process.born;
  if (!facts.isStored(earlier)) return excuse("a fault struck the invocation that had to store the wait");
  if (anyBetween(facts.operationsOn("flush", run), since, run)) return FLUSHED;
  if (anyBetween(facts.operationsOf("flushAll", run.job), since, run)) return excuse("flushAll ended the wait");
  return undefined;
}

function judgeRetryAfter(facts, run, previous) {
  if (anyBetween(facts.operationsOn("cancel", run), previous.process.born, run)) {
    return excuse("a cancel ended the wait");
  }
  return excuseAfter(facts, run, previous) ?? startsBy(facts, run, previous.endMs + previous.waitMs, "its retryAfter");
}

function judgeBackoff(facts, run, failure, event) {
  if (facts.redrivesBefore(run, [event]).length > 0) return REDRIVEN;
  if (event.end > failure.process.born) return excuse("its publish may have stored it again");
  // `run.attempt` is that of a batch's most tried event, and says nothing of the others.
  const doublings = isSet(run.settings) ? 0 : failure.attempt - 1;
  const backoffMs = Math.min(run.settings.backoffMs * 2 ** doublings, Math.max(run.settings.backoffMs, 900_000));
  return excuseAfter(facts, run, failure) ?? startsBy(facts, run, failure.endMs + backoffMs, "its backoff");
}

/**
 * The last earlier run that is known to have ended its burst: it stored a success, and left no event of a set behind.
 * Whatever arrived before that run's invocation began has no say in the timing of this run.
 */
function lastSettled(facts, run) {
  const job = run.settings;
  const before = facts.runsBefore(run);
  return before.findLast((earlier) => {
    if (earlier.succeeded.length < earlier.events.length || !facts.isStored(earlier)) return false;
    if (!isSet(job)) return true;
    const handled = new Set(
      before.filter((r) => r.start <= earlier.start && facts.isStored(r)).flatMap((r) => r.succeeded),
    );
    const newestByKey = new Map([...handled].map((event) => [event.key, event]));
    const isReplaced = (event) => keepsLast(job) && event.end < newestByKey.get(event.key)?.start && !isRanked(job);
    return arrivedBy(facts, earlier).every((event) => handled.has(event) || isReplaced(event));
  });
}

function judgeWindow(facts, run) {
  const job = run.settings;
  const { windowMs, maxWaitMs } = waitsOf(facts, run, Math.min);
  const settled = lastSettled(facts, run);
  const since = settled?.process.born ?? 0;
  const burst = arrivedBy(facts, run).filter((event) => event.end > since || run.events.includes(event));

  if (anyBetween(facts.operationsOn("flush", run), since, run)) return FLUSHED;
  if (anyBetween(facts.redrivesBefore(run, facts.eventsBeside(run)), since, run)) return REDRIVEN;
  if (isTakenAlongByFlushAll(facts, run, since)) return excuse("it joined a retry that flushAll had made due");
  if (job.leading && mayLead(facts, run, settled, burst, windowMs)) return excuse("it may be a leading edge");
  if (isSet(job)) {
    if (burst.length >= job.maxSize) return excuse("the batch may have been full");
    const faults = facts.faultsOn([keyPlace(run)], settled?.process.bornMs ?? 0, run.startMs);
    if (faults.some(({ fault }) => DOUBTFUL.includes(fault))) {
      return excuse("a repeated write of its key may have counted twice towards a full batch");
    }
  }

  // A set is due once a window has ended that no later event had restarted.
  const endOf = (event) => ownDueMs(event, event.startMs, windowMs);
  const restarts = (later, event) =>
    later.isAcked &&
    (!isRanked(job) || later.outcome === "accepted") &&
    later.start > event.end &&
    later.endMs < endOf(event) - facts.skewMs;
  const deciding = isSet(job) ? burst.filter((event) => !burst.some((later) => restarts(later, event))) : run.events;
  const dueMs = Math.min(lowest(deciding, endOf), lowest(burst, ({ startMs }) => startMs) + maxWaitMs);
  return startsBy(facts, run, dueMs, "its window");
}

/** Whether the burst may have begun after a quiet window. It has not if it began within the window of the last one. */
function mayLead(facts, run, settled, burst, windowMs) {
  if (!settled || anyBetween(facts.operationsOn("cancel", run), settled.process.born, run)) return true;
  const last = arrivedBy(facts, settled).filter(
    (event) => event.end > settled.process.born || settled.events.includes(event),
  );
  // An event with its own window or time may have made the quiet begin sooner.
  if ([...last, ...burst].some(({ timing }) => timing)) return true;
  const quietAtMs = lowest(settled.events, ({ startMs }) => startMs) + windowMs - facts.skewMs;
  return burst.some(({ endMs }) => endMs >= quietAtMs);
}

/**
 * `flushAll` leaves windows alone. But a key that was waiting for its retry is then due, and takes along an event that
 * comes before the consumer does. A batch takes along all that wait.
 */
function isTakenAlongByFlushAll(facts, run, since) {
  const hasWaited = (earlier) => earlier.start > since && (earlier.waitMs || earlier.failed.length > 0);
  const waiting = facts.runsBefore(run).filter(hasWaited);
  return facts
    .operationsOf("flushAll", run.job)
    .filter(({ start, silent }) => start < run.start && waiting.some(({ end }) => end < silent))
    .some(({ start }) => isSet(run.settings) || run.events[0].end > start);
}

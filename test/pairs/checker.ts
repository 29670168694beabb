// The rules of docs/guarantees.md and docs/policies.md. Each is a sentence, and a function that is true if it holds.
import { hasRoom, isCertainlyHeld, limitsOf, usedOf } from "./limits.js";
import { isFull, isWaiting } from "./model.js";
import { dueOf, msOf, NEVER, windowOf } from "./times.js";

/** A run that is due and has room starts within this time. A pause takes effect within it too. */
const GRACE_MS = 5000;
/** `abortOnNewer` takes "about a second". */
const ABORT_MS = 2000;

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const highest = (events, name) => Math.max(...events.map((event) => event[name]));
const idsOf = (list) => `${list.map(({ payload }) => payload.id).sort()}`;
const timeoutMs = ({ options }) => msOf(options.timeout ?? "30s");

/** One event that is due takes the rest of its batch along. */
function earliestDueMs({ queue, events }) {
  return Math.min(...(queue.options.batch ? queue.waiting : events).map((event) => dueOf(event).earliestMs));
}

/** Each gets the run, with the handler's `run` as `facts`, and the model as it was before. */
export const WHEN_A_RUN_STARTS = {
  "only an event that waits runs": ({ events, payloads }) => events.length === payloads.length,
  "no run is early": (run) => run.startMs >= earliestDueMs(run),
  "a retry waits for its backoff": ({ events, startMs }) => {
    return events.every(({ backoff }) => !backoff || startMs >= backoff.earliestMs);
  },
  "retryAfter holds the key": ({ queue, startMs }) => startMs >= queue.held.earliestMs,
  "retryAfter with all holds the others": (run, { holds }) => {
    const isOn = (hold) => run.startMs > hold.run.endMs + GRACE_MS && run.startMs < hold.untilMs;
    return !holds.some((hold) => isOn(hold) && isCertainlyHeld(run, hold.run));
  },
  "a paused job starts no run": ({ queue, startMs }, { pause }) => {
    return pause?.job !== queue.options.name || startMs <= pause.atMs + GRACE_MS;
  },
  "a throttle's runs start a window apart": ({ queue: { options, waiting, lastStartMs }, startMs }) => {
    const { isThrottle, windowMs } = windowOf(options) ?? {};
    if (!isThrottle || isFull(options, waiting)) return true;
    return waiting.some((event) => event.runs > 0 || event.maySkipThrottle) || startMs >= lastStartMs + windowMs;
  },
  "runs of a key or a lock do not overlap": ({ limits, startMs }, { runs }) => {
    return limits.every((limit) => !limit.isLock || usedOf(limit, runs, startMs) === 0);
  },
  "no limit is exceeded": ({ limits, startMs }, { runs }) => {
    return limits.every((limit) => usedOf(limit, runs, startMs) + limit.cost <= limit.limit);
  },
  "a batch has at most maxSize events": ({ queue, events }) => events.length <= (queue.options.batch?.maxSize ?? 1),
  "a batch takes all that wait": ({ queue: { options, waiting, hasFailed }, events }) => {
    const mayBeCut = hasFailed || [options.rateLimit ?? []].flat().some(({ cost }) => cost);
    return !options.batch || mayBeCut || events.length === Math.min(options.batch.maxSize, waiting.length);
  },
  "a batch that keeps all keeps their order": ({ queue, events }) => {
    return queue.options.batch?.keep !== "all" || events.every((event, index) => event === queue.waiting[index]);
  },
  "the handler gets the schema's output": ({ queue, payloads }) => {
    return !queue.options.schema || payloads.every((payload) => payload.isParsed);
  },
  "run.key is the key or the group": ({ queue, facts }) => facts.key === queue.runKey,
  "run.attempt counts only failures": ({ events, facts }) => {
    return facts.attempt > highest(events, "attempts") && facts.attempt <= highest(events, "failures") + 1;
  },
  "run.events counts the replaced events": ({ queue, events, facts }) => {
    const isExact = !queue.hasFailed && !queue.wasInterrupted && !queue.options.unique;
    return isExact ? facts.events === sum(events.map((event) => event.standsFor)) : facts.events >= events.length;
  },
  "run.dueAt is not before the run was due": (run) => {
    // A run may carry on from an earlier one, or stand for an event that was due when it was replaced.
    const inherited = [run.queue.unfinishedDueAtMs, ...run.queue.waiting.map((event) => event.replacedDueAtMs)];
    return run.dueAtMs >= Math.min(earliestDueMs(run), ...inherited);
  },
  "run.dueAt is not before the end of a retryAfter": ({ queue, dueAtMs }) => {
    return !queue.hasUnfinishedBurst || dueAtMs >= queue.held.earliestMs;
  },
  "run.dueAt leaves out a wait at a limit, a lock or a pause": ({ queue, events, dueAtMs, startMs }) => {
    const { isThrottle, windowMs } = windowOf(queue.options) ?? {};
    const carriedOn = queue.unfinishedDueAtMs === NEVER ? 0 : queue.unfinishedDueAtMs;
    const waits = [carriedOn, queue.held.latestMs, queue.flushedAtMs, isThrottle ? queue.lastStartMs + windowMs : 0];
    return dueAtMs <= Math.min(startMs, Math.max(...waits, ...events.map((event) => dueOf(event).latestMs)));
  },
  "an event keeps its own idempotency key": ({ events, ids, facts }, model) => {
    const idsOfEvent = (event) => model.runs.flatMap((run) => run.ids[run.events.indexOf(event)] ?? []);
    const isOwn = (event, id) =>
      model.events.every((other) => idsOfEvent(other).every((old) => (old === id) === (other === event)));
    return typeof facts.id === "string" && events.every((event, index) => isOwn(event, ids[index]));
  },
  "a run has its whole timeout left": ({ queue, facts }) => {
    return facts.lambdaContext.getRemainingTimeInMillis() >= timeoutMs(queue);
  },
};

/** Each gets the run, how it ended and when. */
export const WHEN_A_RUN_ENDS = {
  "the signal aborts at the timeout": ({ queue, startMs }, { type }, nowMs) => {
    return type === "TIMEOUT" ? nowMs === startMs + timeoutMs(queue) : nowMs <= startMs + timeoutMs(queue);
  },
  "a newer event aborts the run, under abortOnNewer alone": ({ queue, newerAtMs, mustAbort }, { type }, nowMs) => {
    const isStale = queue.options.abortOnNewer && newerAtMs !== undefined;
    return isStale ? !mustAbort || nowMs <= newerAtMs + ABORT_MS : type !== "SUPERSEDED";
  },
};

/** Each gets the event, and what `onFailure` was told. */
export const WHEN_AN_EVENT_IS_DEAD_LETTERED = {
  "it has failed alone on its last attempt, or for good": (event) => event.mayDie && !event.failureReport,
  "it has had all its attempts": ({ isPermanent, queue }, { attempts }) => {
    return isPermanent || attempts === queue.options.retry?.attempts;
  },
};

/** Each gets a job's events, counters, dead letters and rows, and what `onDebounced` was told. */
export const AT_THE_END = {
  "the dead letters are the events that failed for good": ({ dead, deadLetters }) => {
    return idsOf(deadLetters) === idsOf(dead.filter((event) => !event.wasRedriven));
  },
  "onFailure is told of each": ({ dead }) => dead.every((event) => event.failureReport),
  "onDebounced is told of replaced events": ({ options, succeeded, counters, reportedDrops }) => {
    const isPlain = ({ queue }) => !options.unique && !queue.hasFailed && !queue.wasInterrupted;
    const replaced = sum(succeeded.filter(isPlain).map((event) => event.standsFor - 1));
    return reportedDrops >= replaced && reportedDrops <= counters.debounced;
  },
  "Published counts every publish": ({ events, counters }) => {
    return counters.published === events.filter((event) => !event.isRedrive).length;
  },
  "Succeeded and DeadLettered count their events": ({ succeeded, dead, counters }) => {
    return counters.succeeded === succeeded.length && counters.deadLettered === dead.length;
  },
  "Retried counts failures": ({ events, counters }) => {
    const retried = events.filter((event) => event.state === "succeeded").map((event) => event.attempts);
    return counters.retried >= sum(retried) && counters.retried <= sum(events.map((event) => event.failures));
  },
  // metrics.md says that a cancel can put these out.
  "Debounced and Duplicates count the rest": ({ events, dropped, counters }) => {
    const hasCancel = events.some((event) => event.state === "cancelled");
    return hasCancel || counters.debounced + counters.duplicates === dropped.length;
  },
  "no row is left with an event, or without a TTL": ({ rows }) => {
    return rows.every((row) => row.ttl !== undefined && !("event" in row));
  },
};

/** Returns the events that have been ready to start for too long. Call it every second. */
export function findLateEvents(model) {
  const nowMs = model.now();
  for (const event of model.events) {
    event.readySinceMs = isWaiting(event) && isReady(event, model) ? (event.readySinceMs ?? nowMs) : undefined;
  }
  return model.events.filter((event) => nowMs - event.readySinceMs >= GRACE_MS);
}

/** It is due for certain, nothing holds it, and its limits have room. */
function isReady(event, model) {
  const { options, waiting, held, lastStartMs, runKey } = event.queue;
  const nowMs = model.now();
  const withoutBackoff = waiting.filter(({ backoff }) => !backoff);
  const isInFullBatch = withoutBackoff.includes(event) && isFull(options, withoutBackoff);
  if (nowMs < dueOf(event).latestMs && !isInFullBatch) return false;
  if (nowMs < held.latestMs || model.pause?.job === options.name) return false;
  // "Later events wait behind a failing one."
  if (options.batch?.keep === "all" && waiting[0].backoff && nowMs < dueOf(waiting[0]).latestMs) return false;

  const { isThrottle, windowMs } = windowOf(options) ?? {};
  const isThrottled = isThrottle && event.runs === 0 && !event.hasOwnTime && !event.wasFlushed && !isInFullBatch;
  if (isThrottled && nowMs < lastStartMs + windowMs) return false;

  // A key's events start in about the order of arrival, so one may wait behind another tenant's.
  const rivals = options.batch ? [event] : waiting.filter((other) => dueOf(other).earliestMs <= nowMs);
  return rivals.every(({ payload, queue }) => hasRoom({ queue, limits: limitsOf(options, runKey, [payload]) }, model));
}

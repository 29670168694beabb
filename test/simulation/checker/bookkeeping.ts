// Errors, the shape of batches, ids, counters, costs, and what is left in the table.
import { isSamePolicy, isSet, runKeyIn } from "../jobs.js";
import { sum } from "./collections.js";
import { DOUBTFUL, keyPlace } from "./faults.js";
import { broken, excuse, KEPT, KEY_MOVED, POLICY_CHANGED, PREVIOUS_RELEASE } from "./verdicts.js";

/** The product throws only what a fault explains, and sends no request that AWS refuses. A case is a schedule. */
export function* error({ errors }) {
  if (errors.length === 0) yield KEPT;
  for (const sentence of errors) yield broken(sentence);
}

/** A case is a run. */
export function* shape({ runs, isChangedBy, hasMovedBy }) {
  for (const { job, key, events, settings, startMs } of runs) {
    const isValid =
      events.length <= (isSet(settings) ? settings.maxSize : 1) &&
      new Set(events.map((event) => (settings.kind === "list" ? event : event.key))).size === events.length &&
      events.every((event) => event.job === job && runKeyIn(settings, event) === key);
    // A consumer of the new policy moves an event that has a version, and one of the old may then find it there.
    const mayBeMisplaced = (event) => !isSamePolicy(event.settings, settings) || settings.isVersioned;
    if (isChangedBy(job, startMs) && events.some(mayBeMisplaced)) yield POLICY_CHANGED;
    else if (!isValid && !settings.isVersioned && events.some((event) => hasMovedBy(event, startMs))) yield KEY_MOVED;
    else yield isValid ? KEPT : broken(`a run of ${key} got the events ${events.map((event) => event.id)}`);
  }
}

/** An event's id is an idempotency key, so it is the same in every run. A case is a later run of an event. */
export function* id({ events, runsOf, redrivesBefore, isChangedBy, previousRelease }) {
  for (const event of events) {
    const runs = runsOf(event);
    const isOld = ({ process }) => process.release === previousRelease;
    const idIn = (run) => run.ids[run.events.indexOf(event)];
    for (const [index, run] of runs.slice(1).entries()) {
      const previous = runs[index];
      const isRedriven = redrivesBefore(run, [event]).some(({ silent }) => silent > previous.process.born);
      if (isRedriven) yield excuse("a redrive makes a new event");
      else if (isChangedBy(run.job, run.startMs)) yield POLICY_CHANGED;
      // Release 0.2 takes the whole token for the id, of which an event from the producer now has only the start.
      else if (event.settings.bySource && isOld(run) !== isOld(previous)) yield PREVIOUS_RELEASE;
      else yield idIn(run) === idIn(previous) ? KEPT : broken(`the id of event ${event.id} changed`);
    }
  }
}

/** A case is a job, whose counters must add up, or an invocation that removed events of a batch. */
export function* counters(facts) {
  for (const job of facts.jobs.keys()) yield judgeTotals(facts, job);

  // A fault with one event must not keep a consumer from counting the others.
  for (const process of facts.invocations.filter((each) => each.removedItems > 0 && isSet(facts.jobs[each.job]))) {
    const { name, job, removedItems, board, hasReturned, diedAtMs } = process;
    const { debounced, succeeded, deadLettered } = board.of(facts.jobs[job].name);
    const counted = debounced + succeeded + deadLettered;
    if (!hasReturned) yield excuse("the invocation died");
    else if (facts.isChangedBy(job, diedAtMs)) yield POLICY_CHANGED;
    else if (counted < removedItems && mayHaveMoved(facts, process)) yield excuse("it moved an event to another shard");
    else
      yield counted >= removedItems ? KEPT : broken(`${name} removed ${removedItems} events, and counted ${counted}`);
  }
}

/** An event with a version that is moved to its key's new shard is counted there. */
function mayHaveMoved({ events, hasMovedBy, keyPlacesOf }, { written, diedAtMs }) {
  const isInBothShards = (event) => keyPlacesOf(event).every((place) => written.has(place));
  return events.some((event) => event.settings.isVersioned && hasMovedBy(event, diedAtMs) && isInBothShards(event));
}

/**
 * Counters are kept for a job and not for a key. So each fault, cancel or redrive allows the totals to be off by the
 * number of events that it could have touched: those of its run key that had been published by then.
 */
function judgeTotals(facts, job) {
  const { events, faults, invocations, operationsOf, deadLetters, keyPlacesOf, board, jobs } = facts;
  const counts = board.of(jobs[job].name);
  const { published, debounced, duplicates, succeeded, deadLettered } = counts;
  const offBy = Math.abs(published - (debounced + duplicates + succeeded + deadLettered));
  if (facts.isChanged(job)) return POLICY_CHANGED;
  if (offBy === 0) return KEPT;

  const own = events.filter((event) => event.job === job);
  const eventsAt = (places, untilMs) =>
    own.filter((event) => event.startMs <= untilMs && keyPlacesOf(event).some((place) => places.has(place))).length;
  const doubts = faults.filter(({ fault }) => DOUBTFUL.includes(fault));
  const deaths = invocations.filter(({ hasReturned }) => !hasReturned);
  const allowances = {
    "a cancel or a redrive changed the number of events":
      own.filter((event) => operationsOf("cancel", job).some((c) => mayDrop(c, event))).length +
      deadLetters.filter(({ event, at }) => event.job === job && operationsOf("redrive", job).some((r) => r.over > at))
        .length,
    "a fault may have miscounted the events of its key":
      own.filter(({ isAcked }) => !isAcked).length +
      sum(doubts, ({ reach, untilMs }) => eventsAt(reach, untilMs)) +
      sum(deaths, ({ written, diedAtMs }) => eventsAt(written, diedAtMs)),
  };
  let allowed = 0;
  for (const [reason, count] of Object.entries(allowances)) {
    allowed += count;
    if (offBy <= allowed) return excuse(reason);
  }
  return broken(`the counters of ${jobs[job].name} do not add up: ${JSON.stringify(counts)}`);
}

const mayDrop = (operation, event) => operation.key === event.key && event.start < operation.over;

/** While a batch keeps failing and events keep coming, reads stay in step with attempts. A case is such a schedule. */
export function* reads({ scenario, rowsRead, runs }) {
  if (scenario.maxReadsPerAttempt === undefined) return;
  const tries = sum(runs, ({ events }) => events.length);
  yield rowsRead <= scenario.maxReadsPerAttempt * tries
    ? KEPT
    : broken(`${rowsRead} rows were read for ${tries} attempts`);
}

/** A publish fails only for a fault, and a partition that is out of write units is no fault. A case is an event. */
export function* pace({ events, faultsIn }) {
  for (const { id: number, isAcked, process, startMs, endMs } of events) {
    const isCause = ({ fault, fromMs }) =>
      ["crash", "failedCall"].includes(fault) && fromMs >= startMs && fromMs <= endMs;
    if (isAcked) yield KEPT;
    else if (faultsIn(process).some(isCause)) yield excuse("a fault struck its publisher during the call");
    else yield broken(`event ${number} could not be published`);
  }
}

/** Time has run until every row with a TTL is gone, so any row that is left would stay for ever. A case is a row. */
export function* ttl(facts) {
  for (const row of facts.rows) {
    const reason = row.isLeft && !facts.repairedAt && reasonToNeedRepair(facts, row);
    if (reason) yield excuse(reason);
    else yield row.isLeft ? broken(`the row ${row.pk} ${row.sk} stays for ever`) : KEPT;
  }
}

function reasonToNeedRepair(facts, { place }) {
  const { events, operations, faults, invocations, isChangedBy } = facts;
  const placeOf = (event) => keyPlace({ job: event.job, key: runKeyIn(event.settings, event) });
  if (events.some((event) => !event.isAcked && placeOf(event) === place)) {
    return "a publish of its key failed, so it stayed until repair";
  }
  // The deliveries after it are dropped by the event's id, so they send no timer for the copy that it has stored.
  const hasFailedToStore = ({ isAcked, process }) => !isAcked && process.written.has(place);
  if (events.some((event) => event.hasOwnId && placeOf(event) === place && event.deliveries?.some(hasFailedToStore))) {
    return "a publish of its key failed, so it stayed until repair";
  }
  if (operations.some(({ isDone, process }) => (!isDone || process.isInDoubt) && process.places.has(place))) {
    return "an operation on it failed, so it stayed until repair";
  }
  if (faults.some(({ fault, places }) => fault === "lateWrite" && places.includes(place))) {
    return "a write to it landed late, so it stayed until repair";
  }
  const hasFailedToQueue = ({ written, hasReturned, isInDoubt }) => written.has(place) && (!hasReturned || isInDoubt);
  if (place.startsWith("queue ") && invocations.some(hasFailedToQueue)) {
    return "a consumer wrote an entry and then failed, and its run had moved on, so it stayed until repair";
  }
  const hasFailedToMove = ({ job, written, diedAtMs, hasReturned, isInDoubt }) =>
    isChangedBy(job, diedAtMs) && written.has(place) && (!hasReturned || isInDoubt);
  if (invocations.some(hasFailedToMove)) return "a move to the new policy's rows failed, so it stayed until repair";
  const hasFailedToReshard = (process) =>
    process.written.has(place) && (!process.hasReturned || process.isInDoubt) && mayHaveMoved(facts, process);
  if (invocations.some(hasFailedToReshard)) return "a move to another shard failed, so it stayed until repair";
  return undefined;
}

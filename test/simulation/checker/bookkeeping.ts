// Errors, the shape of batches, counters, and what is left in the table.
import { isSet } from "../jobs.js";

export function* thrown({ errors }) {
  for (const error of errors) yield `error: ${error}`;
}

export function* misshapen({ runs, jobs }) {
  for (const { job, key, events } of runs) {
    const settings = jobs[job];
    const isSound =
      events.length <= (isSet(settings) ? settings.maxSize : 1) &&
      new Set(events.map((event) => (settings.kind === "list" ? event : event.key))).size === events.length &&
      events.every((event) => event.job === job && (isSet(settings) ? event.group : event.key) === key);
    if (!isSound) yield `shape: a run of ${key} got the events ${events.map(({ id }) => id)}`;
  }
}

/** Counters are exact while nothing is written twice, cut short, cancelled or redriven. */
export function* miscounted({ board, jobs, struck, runs }) {
  if (struck("crash", "lostReply", "lateWrite", "failedCall", "hotPartition", "lambdaTimeout")) return;
  if (struck("cancel", "publisherCancel", "redrive") || runs.some(({ act }) => act === "crash")) return;
  for (const { name } of jobs) {
    const { published, debounced, duplicates, succeeded, deadLettered } = board.of(name);
    if (published !== debounced + duplicates + succeeded + deadLettered) {
      yield `counters: those of ${name} do not add up: ${JSON.stringify(board.of(name))}`;
    }
  }
}

/** A fault with one item must not keep a consumer from counting the others. */
export function* uncounted({ invocations, jobs }) {
  for (const { name, job, removed, board } of invocations.filter((c) => c.hasReturned && isSet(jobs[c.job]))) {
    const { debounced, succeeded, deadLettered } = board.of(jobs[job].name);
    const counted = debounced + succeeded + deadLettered;
    if (counted < removed) yield `counters: ${name} removed ${removed} items, and counted ${counted}`;
  }
}

/** An event's id is an idempotency key, so it must not depend on its company. A redrive makes a new event. */
export function* renamed({ runs, operationsOf }) {
  const ids = new Map();
  for (const run of runs.filter(({ job }) => operationsOf("redrive", job).length === 0)) {
    for (const [index, event] of run.events.entries()) {
      if ((ids.get(event) ?? run.ids[index]) !== run.ids[index]) yield `id: that of event ${event.id} changed`;
      ids.set(event, run.ids[index]);
    }
  }
}

/** While a batch keeps failing and events keep coming, reads stay in step with attempts. */
export function* overread({ scenario, rowsRead, runs }) {
  const attempts = runs.flatMap(({ events }) => events).length;
  if (scenario.mostReads && rowsRead > scenario.mostReads * attempts) {
    yield `reads: ${rowsRead} rows were read for ${attempts} attempts`;
  }
}

/** A partition's limit is no fault: with no other, every publish succeeds and no success has to be repeated. */
export function* unpaced({ scenario, disturbances, events, runs, invocations }) {
  if (!scenario.load || disturbances.length > 0) return;
  const refused = events.filter(({ isAcked }) => !isAcked).length;
  if (refused > 0) yield `pace: ${refused} of ${events.length} events could not be published`;
  const successes = runs.flatMap(({ succeeded }) => succeeded);
  const again = successes.length - new Set(successes).size;
  if (again > 0) yield `pace: ${again} events ran again after they had succeeded, in ${invocations.length} invocations`;
}

/** All rows with a TTL are gone by now. Until a repair, a late write, or a call that failed, may have left one. */
export function* leftBehind({ rows, events, operations, repairedAt, struck }) {
  const hasFailure = events.some(({ isAcked }) => !isAcked) || operations.some(({ process }) => process.isInDoubt);
  if (!repairedAt && (hasFailure || struck("lateWrite") || operations.some(({ isDone }) => !isDone))) return;
  for (const { pk, sk } of rows) yield `ttl: the row ${pk} ${sk} stays for ever`;
}

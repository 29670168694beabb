// The second half of a publish to a set: the head learns of the new items, and gets a timer.
import type { Backend } from "../../aws/backend.js";
import { above, all, any, type Condition, missing, present } from "../../aws/expression.js";
import { type Address, type TableKey, tableKey } from "../../format/address.js";
import { type Head, isWaiting, OBSOLETE } from "../../format/rows.js";
import type { EventTiming } from "../../job/parse-publish-options.js";
import { rulesOf } from "../../policies/index.js";
import { cameDueAtMs } from "../batch-timing.js";
import { advanceRunBy, keepDue, makeParkingObsolete, type Notification, notify, notifyWithoutWindow } from "../head.js";
import { rewriteHead } from "../races.js";
import { ensureTimer } from "../timers.js";

/** What the head of a set must know of an event. */
export type Notified = EventTiming & Pick<Head, "terms">;

/** Call it after items have been written, `added` of them new. `events` are the accepted ones, oldest first. */
export async function notifySet(backend: Backend, address: Address, added: number, events: Notified[] = [{}]) {
  const key = tableKey(address);
  const token = backend.runtime.newId();
  const { batch } = rulesOf(backend.job);
  const notification = { token, added, terms: events.at(-1)?.terms };
  const head = batch
    ? await notifyBatch(backend, key, notification, events, batch.windowMs)
    : (await notify(backend, key, notification)).row;
  if (!isWaiting(head)) return;
  // The head keeps only the newest event's terms, but the priority of any of a set's events can move its parked run.
  const parkedWith = head.parking?.terms;
  const movesRun =
    parkedWith && parkedWith !== OBSOLETE && events.some(({ terms = parkedWith }) => terms !== parkedWith);
  await ensureTimer(backend, address, (movesRun && (await makeParkingObsolete(backend, head))) || head, token);
}

/** Events with no time of their own restart the batch's window. The others only set the latest time for its run. */
async function notifyBatch(
  backend: Backend,
  key: TableKey,
  notification: Notification,
  timings: EventTiming[],
  jobWindowMs: number,
) {
  const timesMs = timings.flatMap(({ dueAtMs }) => dueAtMs ?? []);
  const runByMs = timesMs.length > 0 ? timesMs.reduce((a, b) => Math.min(a, b)) : undefined;
  const windowsMs = timings.filter(({ dueAtMs }) => dueAtMs === undefined).map(({ windowMs }) => windowMs);
  // The newest event's window counts. But an event with a window of 0 has made the batch due before the next one came.
  const windowMs = windowsMs.includes(0) ? 0 : windowsMs.at(-1);

  // With only refused events, a settled head waits for a window, in which the publisher of their item usually notifies it.
  const arrivesAtMs = runByMs ?? backend.runtime.clock.now() + jobWindowMs;
  const head =
    windowsMs.length === 0
      ? (await notifyWithoutWindow(backend, key, { ...notification, runByMs }, arrivesAtMs)).row
      : await restartWindow(backend, key, { ...notification, windowMs, runByMs }, jobWindowMs);
  // DynamoDB has no minimum. The notification has set the time only if the head had none.
  if (runByMs === undefined || !isWaiting(head) || (head.runByMs ?? 0) <= runByMs) return head;
  return (await advanceRunBy(backend, key, runByMs)) ?? backend.table.get<Head>(key);
}

/** A batch that has come due stays due. So unless its window is surely still open, the head is read first. */
async function restartWindow(backend: Backend, key: TableKey, notification: Notification, jobWindowMs: number) {
  const { job, runtime } = backend;
  const rules = rulesOf(job);
  const when = cannotBePutOff(jobWindowMs, notification.windowMs, runtime.clock.now());
  const { row, isStored } = await notify(backend, key, notification, when);
  if (isStored) return row;

  await rewriteHead(backend, row, async (head) => {
    const dueSinceMs = cameDueAtMs(rules, head, runtime.clock.now());
    return dueSinceMs !== undefined && head.dueSinceMs === undefined ? keepDue(backend, head, dueSinceMs) : head;
  });
  // The first token may be fenced by now.
  return (await notify(backend, key, { ...notification, token: runtime.newId() })).row;
}

/** The condition that a new window would not put off a batch that is due. */
function cannotBePutOff(jobWindowMs: number, ownWindowMs: number | undefined, nowMs: number): Condition {
  // A condition cannot compute `lastAtMs + windowMs`. So it tests two cases in which the window is surely open: the head
  // has the job's window, or one that is no shorter than this event's.
  const windowMs = ownWindowMs ?? jobWindowMs;
  const isWindowOpen = any(
    all(missing("windowMs"), above("lastAtMs", nowMs - jobWindowMs)),
    all(above("windowMs", windowMs - 1), above("lastAtMs", nowMs - windowMs)),
  );
  const noRetryIsDue = any(missing("dueAtMs"), above("dueAtMs", nowMs));
  return any(present("dueSinceMs"), all(noRetryIsDue, any(missing("firstAtMs"), isWindowOpen)));
}

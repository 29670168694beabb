import type { Backend } from "../aws/backend.js";
import { SET_ROW, tableKey } from "../format/address.js";
import { type Head, isWaiting } from "../format/rows.js";
import type { Selector } from "../job/select.js";
import { type Backlog, eventsOf } from "../protocol/drivers/backlog.js";
import { driverFor } from "../protocol/drivers/index.js";
import { flushItem } from "../protocol/drivers/items.js";
import { notifySet } from "../protocol/drivers/notify-set.js";
import { flush as flushHead } from "../protocol/head.js";
import { isLeased } from "../protocol/state.js";
import { addTimer } from "../protocol/timers.js";
import { inParallel } from "../support/collections.js";
import type { LongWork } from "./options.js";
import { scan } from "./scan.js";

export interface FlushResult {
  /** The events that are now due. They still wait for a run under way, a lock, a limit and a pause. */
  flushed: number;
  /** A run of the key is under way. */
  running: boolean;
}

export async function flush(backend: Backend, selector: Selector): Promise<FlushResult> {
  return flushBacklogs((await driverFor(backend.job).find(backend, selector)).backlogs, () => true);
}

/** Ends every backoff and `retryAfter` of the job. A window or a delay is no sign of an outage, and stays. */
export async function flushRetries(backend: Backend, options: LongWork): Promise<FlushResult> {
  const { backlogs } = await scan([backend], options);
  const isRetry = ({ attempts, heldBy }: Head) => !!attempts || heldBy === "retryAfter" || heldBy === "retry";
  return flushBacklogs(
    backlogs.filter(({ head, items }) => [...items, ...(head ? [head] : [])].some(isRetry)),
    isRetry,
    options.signal,
  );
}

async function flushBacklogs(backlogs: Backlog[], isFlushed: (item: Head) => boolean, signal?: AbortSignal) {
  const result = { flushed: 0, running: false };
  await inParallel(backlogs, async (backlog) => {
    signal?.throwIfAborted();
    const { backend, items } = backlog;
    const events = eventsOf(backlog).length;
    if (events === 0) return;
    const timed = items.filter((item) => item.dueAtMs !== undefined);
    await inParallel(timed.filter(isFlushed), (item) => flushItem(backend, item));
    const head = await flushBacklog(backlog);
    if (!head) return;
    if (isLeased(head, backend.runtime.clock.now())) result.running = true;
    if (head.dueSinceMs !== undefined) result.flushed += events - timed.filter((item) => !isFlushed(item)).length;
  });
  return result;
}

/** Returns the row as it was left, or undefined if its events have ended meanwhile. */
async function flushBacklog({ backend, address, head: read, items }: Backlog): Promise<Head | undefined> {
  const { table, runtime } = backend;
  const key = tableKey(address);
  if (!read) await notifySet(backend, address, items.length);

  for (let head = read ?? (await table.get<Head>(key)); isWaiting(head); head = await table.get<Head>(key)) {
    // Its only event is running. A flush would stay in the row, and cut short the backoff if that run fails.
    const isRunning = isLeased(head, runtime.clock.now()) && head.openedBy === undefined;
    if (isRunning && address.row !== SET_ROW) return head;

    const flushed = await flushHead(backend, head);
    if (!flushed) continue;
    await addTimer(backend, address, flushed);
    return flushed;
  }
  return undefined;
}

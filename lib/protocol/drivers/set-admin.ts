// What an operator, or a publisher's `cancel`, does to the items of a set.
import assert from "node:assert";
import type { Backend } from "../../aws/backend.js";
import { isKeyedItem, tableKey } from "../../format/address.js";
import { type EventRow, type Head, type Item, isWaiting, type Tombstone, type WaitingHead } from "../../format/rows.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder, isOvertaken, latestOf } from "../../policies/order.js";
import { inParallel } from "../../support/collections.js";
import { endRetryWait, flushSet, recount } from "../head.js";
import { leaveQueueIfPossible } from "../limiter/wait-queue.js";
import { rewriteHead } from "../races.js";
import { rememberOrder } from "../remember.js";
import { dueOf, isHeldForRetry, isLeased } from "../state.js";
import type { NewEvent } from "../stored-event.js";
import { addTimer, ensureTimer } from "../timers.js";
import type { Backlog } from "./backlog.js";
import type { CancelResult, DeadEventRef, FlushResult, Redriven } from "./driver.js";
import { flushItem, putItem, readItems, removeItem } from "./items.js";
import { notifySet } from "./notify-set.js";
import { readTombstones, supersedeDeadLetters, tombstoneKey } from "./tombstones.js";

export async function cancelItems({ backend, address }: Backlog, items: WaitingHead[]): Promise<CancelResult> {
  const { table, runtime } = backend;
  const key = tableKey(address);
  const removedTokens = new Set<string>();
  let replaced = 0;
  const remove = (rows: EventRow[]) =>
    inParallel(rows, async (item) => {
      // The handler may already have seen this event, so an older one of its key must never run.
      if (isKeyedItem(item.sk) && hasOrder(item)) {
        await rememberOrder(backend, tombstoneKey(backend.job, item), latestOf(item), { lastOutcome: "cancelled" });
      }
      const removal = await removeItem(backend, item);
      if (removal === "removed") removedTokens.add(item.token);
      if (removal === "replaced") replaced++;
    });
  await supersedeDeadLetters(backend, items);
  await remove(items);

  // In a serial set, an event whose run has just failed moves to another row. It keeps its token.
  const tokens = new Set(items.map(({ token }) => token));
  const canMove = items.some(({ sk }) => !isKeyedItem(sk));
  let parking: Head["parking"];
  // The items are read after the head. So if the set is empty and the head's token is still the same, none has come.
  const head = await rewriteHead(backend, await table.get<Head>(key), async (current) => {
    const moved: Item[] = [];
    let isEmpty = true;
    for await (const item of readItems(backend, key.pk, 2)) {
      if (tokens.has(item.token)) moved.push(item);
      else isEmpty = false;
      if (!isEmpty && !canMove) break;
    }
    await remove(moved);
    parking = current.parking;
    return recount(backend, current, removedTokens.size, isEmpty);
  });

  if (isWaiting(head)) await addTimer(backend, address, head);
  if (parking && parking.id !== head?.parking?.id) await leaveQueueIfPossible(backend, parking);
  return { cancelled: removedTokens.size, replaced, running: isLeased(head, runtime.clock.now()) };
}

export function flushItems(backlog: Backlog): Promise<FlushResult> {
  return flushSome(backlog, backlog.items);
}

export async function endItemRetries(backlog: Backlog): Promise<FlushResult> {
  const { backend, address, head: headAsRead, items } = backlog;
  const { job, runtime } = backend;
  const failed = items.filter(({ attempts }) => attempts);
  if (failed.length > 0) return flushSome(backlog, failed);
  if (!headAsRead || !isHeldForRetry(headAsRead, runtime.clock.now())) return { flushed: 0, running: false };

  const head = await rewriteHead(backend, headAsRead, (current) => endRetryWait(backend, current));
  if (!isWaiting(head)) return { flushed: 0, running: false };
  await addTimer(backend, address, head);
  const isDue = dueOf(rulesOf(job), head).atMs <= runtime.clock.now();
  return { flushed: isDue ? countReady(backlog, []) : 0, running: isLeased(head, runtime.clock.now()) };
}

/** Ends the delays and backoffs of the `chosen` items, and makes the set due now. */
async function flushSome(backlog: Backlog, chosen: WaitingHead[]): Promise<FlushResult> {
  const { backend, address, items } = backlog;
  await inParallel(
    chosen.filter(({ dueAtMs }) => dueAtMs !== undefined),
    (item) => flushItem(backend, item),
  );
  if (!backlog.head) await notifySet(backend, address, items.length);
  const head = await flushSet(backend, tableKey(address));
  // The set's events have ended meanwhile.
  if (!head) return { flushed: 0, running: false };
  await addTimer(backend, address, head);
  return { flushed: countReady(backlog, chosen), running: isLeased(head, backend.runtime.clock.now()) };
}

/** How many of a set's items can run now, once the waits of the `flushed` ones have been ended. */
function countReady({ backend, items }: Backlog, flushed: WaitingHead[]): number {
  const ended = new Set(flushed);
  const nowMs = backend.runtime.clock.now();
  const takesAll = rulesOf(backend.job).batch !== undefined;
  return items.filter((item) => takesAll || ended.has(item) || (item.dueAtMs ?? 0) <= nowMs).length;
}

export async function redriveItem(
  backend: Backend,
  deadLetter: DeadEventRef,
  event: NewEvent,
  dryRun: boolean,
): Promise<Redriven> {
  const { table } = backend;
  const { item: itemRow } = deadLetter;
  assert(itemRow !== undefined, "the dead letter of a set names its item");
  const key = tableKey({ ...deadLetter, row: itemRow });
  const isKeyed = isKeyedItem(itemRow);
  const readItem = () => table.get<Item>(key).then((row) => (isWaiting(row) ? row : undefined));
  const readTombstone = async () => (await readTombstones(backend, [key]))(key);
  const wasLastOfKey = (tombstone: Tombstone | undefined) => !isKeyed || tombstone?.token === deadLetter.token;

  // In this order, because a consumer writes the tombstone before it removes the item.
  let item = await readItem();
  let tombstone = await readTombstone();
  let added = 0;
  if (!item && wasLastOfKey(tombstone)) {
    if (dryRun) return "redriven";
    const { unnotified } = await putItem(backend, deadLetter, itemRow, { ...event, order: latestOf(tombstone ?? {}) });
    added = unnotified?.added ?? 0;
    item = await readItem();
    // A newer event may have come and run since the first read. The consumer then drops ours, by its `redriveOf`.
    tombstone = await readTombstone();
  }
  const isOurs = item?.token === event.token;
  // Another item that is about to be dropped as outdated supersedes nothing.
  const isOtherOutdated = isKeyed && item !== undefined && !isOurs && isOvertaken(item, tombstone);
  if (item?.token === deadLetter.token || isOtherOutdated) return "unsettled";

  if (!dryRun && item) {
    const head = isOurs ? undefined : await table.get<Head>(tableKey(deadLetter));
    // A newer event only needs a timer. Notifying the head again would restart its window.
    if (isWaiting(head)) await ensureTimer(backend, deadLetter, head, event.token);
    else await notifySet(backend, deadLetter, added, isOurs ? [event] : undefined);
  }
  const hasRun = tombstone?.token === event.token;
  return !isKeyed || hasRun || (isOurs && wasLastOfKey(tombstone)) ? "redriven" : "superseded";
}

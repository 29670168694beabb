// What an operator, or a publisher's `cancel`, does to the items of a set.
import assert from "node:assert";
import type { Backend } from "../../aws/backend.js";
import { isKeyedItem, tableKey } from "../../format/address.js";
import type { DeadLetter } from "../../format/messages.js";
import { type EventRow, type Head, type Item, isWaiting, type Tombstone, type WaitingHead } from "../../format/rows.js";
import { hasOrder, isOvertaken, latestOf } from "../../policies/order.js";
import { inParallel } from "../../support/collections.js";
import { recount } from "../head.js";
import { leaveQueue } from "../limiter/wait-queue.js";
import { rememberOrder } from "../remember.js";
import { isLeased } from "../state.js";
import type { NewEvent } from "../stored-event.js";
import { addTimer, ensureTimer } from "../timers.js";
import type { Backlog } from "./backlog.js";
import type { CancelResult, Redriven } from "./driver.js";
import { putItem, readItems, removeItem } from "./items.js";
import { notifySet } from "./notify-set.js";
import { readTombstones, tombstoneKey } from "./tombstones.js";

export async function cancelItems({ backend, address }: Backlog, items: WaitingHead[]): Promise<CancelResult> {
  const { table, runtime } = backend;
  const key = tableKey(address);
  const removedTokens = new Set<string>();
  let replaced = 0;
  const remove = (rows: EventRow[]) =>
    inParallel(rows, async (item) => {
      // The event may have had an attempt, and after that no older event of its key may run.
      if (isKeyedItem(item.sk) && hasOrder(item)) await rememberOrder(backend, tombstoneKey(item), latestOf(item));
      const removal = await removeItem(backend, item);
      if (removal === "removed") removedTokens.add(item.token);
      if (removal === "replaced") replaced++;
    });
  await remove(items);

  // In a serial set, an event whose run has just failed moves to another row. It keeps its token.
  const tokens = new Set(items.map(({ token }) => token));
  const canMove = items.some(({ sk }) => !isKeyedItem(sk));
  const moved: Item[] = [];
  let isEmpty = true;
  for await (const item of readItems(backend, key.pk, 2)) {
    if (tokens.has(item.token)) moved.push(item);
    else isEmpty = false;
    if (!isEmpty && !canMove) break;
  }
  await remove(moved);

  const head = await table.get<Head>(key);
  if (isWaiting(head)) {
    const recounted = await recount(backend, head, removedTokens.size, isEmpty);
    await addTimer(backend, address, recounted ?? head);
    if (head.parking && recounted && !recounted.parking) await leaveQueue(backend, head.parking);
  }
  return { cancelled: removedTokens.size, replaced, running: isLeased(head, runtime.clock.now()) };
}

export async function redriveItem(
  backend: Backend,
  deadLetter: DeadLetter,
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
    else await notifySet(backend, deadLetter, added);
  }
  const hasRun = tombstone?.token === event.token;
  return !isKeyed || hasRun || (isOurs && wasLastOfKey(tombstone)) ? "redriven" : "superseded";
}

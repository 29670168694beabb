import type { Backend } from "../aws/backend.js";
import { pastKey } from "../aws/items.js";
import { announceItems, type NewEvent, writeItem } from "../aws/write-event.js";
import { type Address, type TableKey, tableKey } from "../format/address.js";
import { type Head, hasExpired, type Item, type Past } from "../format/rows.js";
import { isLeased, isWaiting } from "../policies/head.js";
import { isOlder } from "../policies/order.js";
import { isFull } from "../policies/timing.js";
import { ensureTimer, sendFor } from "./ensure-timer.js";
import type { Outcome } from "./offer.js";

export interface StoredItem {
  outcome: Outcome;
  /** No event of its key was in the set before. */
  isNew: boolean;
  /** It relies on an item in the set, so it is safe only once the set has been announced. */
  needsTimer: boolean;
}

export async function storeItem(backend: Backend, key: TableKey, event: NewEvent): Promise<StoredItem> {
  const { table, runtime } = backend;
  const isOrdered = Object.keys(event.order).length > 0;
  const past = isOrdered ? await table.get<Past>(pastKey(key)) : undefined;
  if (past && !hasExpired(past, runtime.clock.now()) && isOlder(event.order, past)) {
    return { outcome: "outdated", isNew: false, needsTimer: false };
  }
  const item = (await writeItem(backend, key, event)) ?? (await table.get<Item>(key));
  const isOwn = item?.token === event.token;
  return {
    outcome: isOwn || !isOrdered ? "accepted" : "outdated",
    isNew: isOwn && item.count === event.count,
    needsTimer: true,
  };
}

/** Follows the writes of a set's items, `added` of them new. Until then, no timer is bound to find them. */
export async function announceSet(backend: Backend, address: Address, added: number): Promise<void> {
  const { table, runtime, job } = backend;
  const key = tableKey(address);
  const token = runtime.newId();
  const head = (await announceItems(backend, key, token, added)) ?? (await table.get<Head>(key));
  if (!isWaiting(head)) return;

  const count = head.count ?? 0;
  const hasFilled = isFull(job.policy, count) && !isFull(job.policy, count - added);
  // The timer that is queued waits for the window. A run that is under way sends the next timer itself.
  if (hasFilled && !isLeased(head, runtime.clock.now())) await sendFor(backend, address, head, token);
  else await ensureTimer(backend, address, head, token);
}

// Drops what waits for a key. Only the tokens that were seen are dropped, so a publish that races with it survives.

import type { Backend } from "../../aws/backend.js";
import { all, missing, present } from "../../aws/expression.js";
import { batchItemRow, SET_ROW, type TableKey, tableKey } from "../../format/address.js";
import { FORMAT, type Head, type Item, isWaiting, type Order, type WaitingHead } from "../../format/rows.js";
import type { Selector } from "../../job/select.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder, isAfter, latestOf, orderOf, type SourceTime } from "../../policies/order.js";
import { inParallel } from "../../support/collections.js";
import { leaveLine } from "../gate/lines.js";
import { CANCELLED, cancel, notOlder, recount } from "../head.js";
import { isLeased } from "../state.js";
import { lifetimeOf } from "../stored-event.js";
import { addTimer } from "../timers.js";
import { type Backlog, eventsOf, find } from "./find.js";
import { isKeyed, pastKey, readItems, removeItem } from "./items.js";
import { addressOf } from "./put.js";

export interface CancelResult {
  /** The stored events that were dropped. */
  cancelled: number;
  /** Events that were published meanwhile, in place of those that were to be dropped. They stay. */
  replaced: number;
  /** A run is under way, and may hold a dropped event. It is not stopped. */
  running: boolean;
}

/** A cancel that a source `sent` may come late or again, so it spares later events, and outdates earlier ones. */
export async function cancelEvents(backend: Backend, selector: Selector, sent?: SourceTime): Promise<CancelResult> {
  if (sent) await outdateEarlier(backend, selector, orderOf(rulesOf(backend.job), {}, sent));
  const result = { cancelled: 0, replaced: 0, running: false };
  await inParallel((await find(backend, selector)).backlogs, async (backlog) => {
    const events = eventsOf(backlog).filter((event) => !sent || !isAfter(event, sent));
    if (events.length > 0) await (backlog.address.row === SET_ROW ? cancelItems : cancelEvent)(backlog, events, result);
  });
  return result;
}

async function outdateEarlier(backend: Backend, { key, group }: Selector, order: Order): Promise<void> {
  const { keeps, layout } = rulesOf(backend.job);
  if (keeps !== "last" || (layout === "set" && key === undefined)) return;
  const head = tableKey(addressOf(backend, { key: key ?? "", runKey: (layout === "set" ? group : key) ?? "" }, ""));
  await remember(backend, layout === "set" ? pastKey({ pk: head.pk, sk: batchItemRow(key ?? "") }) : head, order);
}

/** Raises the order that a row remembers. */
async function remember(backend: Backend, row: TableKey, order: Order): Promise<void> {
  const { table, runtime } = backend;
  const isLater = notOlder(order, runtime.clock.now());
  const settled = {
    set: { ...order, ttl: lifetimeOf(backend, order).ttl },
    setIfMissing: { format: FORMAT, token: "" },
  };
  if (await table.update<Head>(row, { set: order }, all(present("lastAtMs"), isLater))) return;
  await table.update<Head>(row, settled, all(missing("lastAtMs"), isLater));
}

async function cancelEvent({ backend, address }: Backlog, [seen]: WaitingHead[], result: CancelResult): Promise<void> {
  const { table, runtime } = backend;
  const token = CANCELLED + runtime.newId();
  let head: Head | undefined = seen;
  let parking: Head["parking"];
  while (isWaiting(head) && head.token === seen?.token) {
    parking = head.parking;
    head = (await cancel(backend, head, token)) ?? (await table.get<Head>(head));
  }

  if (head?.token === token) result.cancelled++;
  else if (isWaiting(head) && head.event !== undefined) result.replaced++;
  if (isLeased(head, runtime.clock.now())) result.running = true;
  // A waiting row has no TTL, so it must not depend on a timer that may have been purged.
  if (isWaiting(head) && head.token === token) await addTimer(backend, address, head);
  if (parking && parking.id !== head?.parking?.id) await leaveLine(backend, parking);
}

async function cancelItems({ backend, address }: Backlog, items: WaitingHead[], result: CancelResult): Promise<void> {
  const { table, runtime } = backend;
  const key = tableKey(address);
  const seen = new Set(items.map(({ token }) => token));
  const removed = new Set<string>();
  const remove = (rows: Head[]) =>
    inParallel(rows, async (item) => {
      // It may have had an attempt, after which no older event may run.
      if (isKeyed(item) && hasOrder(item)) await remember(backend, pastKey(item), latestOf(item));
      const removal = await removeItem(backend, item as Item);
      if (removal === "removed") removed.add(item.token);
      if (removal === "replaced") result.replaced++;
    });
  await remove(items);

  // In a list, an event whose run has just failed moves to another row, and keeps its token.
  const moved: Item[] = [];
  let isEmpty = true;
  for await (const item of readItems(backend, key.pk, 2)) {
    if (seen.has(item.token)) moved.push(item);
    else isEmpty = false;
    if (!isEmpty && items.every(isKeyed)) break;
  }
  await remove(moved);
  result.cancelled += removed.size;

  const head = await table.get<Head>(key);
  if (!isWaiting(head)) return;
  if (isLeased(head, runtime.clock.now())) result.running = true;
  const recounted = await recount(backend, head, removed.size, isEmpty);
  await addTimer(backend, address, recounted ?? head);
  if (head.parking && recounted && !recounted.parking) await leaveLine(backend, head.parking);
}

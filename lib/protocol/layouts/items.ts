// Every write of the rows beside a set's head: its items, and what is remembered of their keys.
import type { Backend } from "../../aws/backend.js";
import { all, differs, equals, missing, present } from "../../aws/expression.js";
import { ITEM_PREFIX, LAST, listedAtMs, listItemRow, pastRow, SET_ROW, type TableKey } from "../../format/address.js";
import { FORMAT, type Head, hasExpired, type Item, isWaiting, type Past, ttlAt } from "../../format/rows.js";
import { hasOrder, isOlder, latestOf, orderEntries } from "../../policies/order.js";
import type { Retry } from "../../policies/retry.js";
import { notOlder } from "../head.js";
import { writeOnce } from "../late-writes.js";
import { eventFields, lifetimeOf, type NewEvent, type PublishOutcome, removing } from "../stored-event.js";

export interface StoredItem {
  outcome: PublishOutcome;
  /** No event of its key was in the set before. */
  isNew: boolean;
  /** It relies on an item in the set, so it is safe only once the set has been announced. */
  needsTimer: boolean;
}

/** Puts the event into a set, in place of any that waits in its row. */
export async function putItem(backend: Backend, key: TableKey, event: NewEvent): Promise<StoredItem> {
  const { table, runtime } = backend;
  const { token, order, count, redriveOf } = event;
  const isOrdered = hasOrder(order);
  const past = isOrdered && redriveOf === undefined ? await table.get<Past>(pastKey(key)) : undefined;
  const nowMs = runtime.clock.now();
  if (past && !hasExpired(past, nowMs) && isOlder(order, past)) {
    return { outcome: "outdated", isNew: false, needsTimer: false };
  }

  const set = { ...eventFields(event, nowMs), isolated: undefined, redriveOf, ...(!isOrdered && { direct: true }) };
  const { row, isStored } = await writeOnce<Item>(backend, key, {
    token,
    change: { set: set as Partial<Item>, setIfMissing: { format: FORMAT }, add: { count } },
    when: redriveOf === undefined ? notOlder(order, nowMs) : missing("lastAtMs"),
    hasRun: async () => (await table.get<Head>({ pk: key.pk, sk: SET_ROW }))?.ranTokens?.includes(token) ?? false,
  });
  const isTurnedAway = !isStored && (isOrdered || redriveOf !== undefined);
  const isNew = row?.token === token && row.count === count;
  return { outcome: isTurnedAway ? "outdated" : "accepted", isNew, needsTimer: true };
}

/** The time that the last item of a list stands under. */
export async function lastListedAtMs({ table }: Backend, pk: string): Promise<number> {
  const range = { pk, from: ITEM_PREFIX, to: ITEM_PREFIX + LAST, isDescending: true };
  for await (const { sk } of table.range<Item>(range, 1)) {
    const atMs = listedAtMs(sk);
    if (atMs !== undefined) return atMs;
  }
  return 0;
}

/** Yields a set's items once round, starting after `cursor`. */
export async function* readItems({ table }: Backend, pk: string, expected: number, cursor?: string) {
  const ranges = [{ pk, from: cursor === undefined ? ITEM_PREFIX : `${cursor} `, to: ITEM_PREFIX + LAST }];
  if (cursor !== undefined) ranges.push({ pk, from: ITEM_PREFIX, to: cursor });
  for (const range of ranges)
    for await (const item of table.range<Item>(range, expected)) if (isWaiting(item)) yield item;
}

/** An item that was `replaced` meanwhile stays, for itself alone. One that is `gone` was removed before. */
export async function removeItem({ table, runtime }: Backend, item: Item): Promise<"removed" | "replaced" | "gone"> {
  const nowMs = runtime.clock.now();
  // A repeat of its publish may have replaced a newer event, and must then run again. It has left its bar.
  const isSame = all(equals("token", item.token), equals(`~${item.token}`, item[`~${item.token}`]));
  const isBarring = (item.barredUntilMs ?? 0) > nowMs;
  const isUnbarred = equals("barredUntilMs", item.barredUntilMs);
  if (!isBarring && (await table.delete(item, all(isSame, isUnbarred)))) return "removed";

  // A bar must outlive its item, so the row stays behind, empty.
  const emptied = {
    ...removing("event", "count", "lastAtMs", "sentAtMs", "dueAtMs", "attempts", "lastError", "hops", "trace"),
    ...Object.fromEntries(orderEntries(item).map(([field]) => [field, undefined])),
    ...{ direct: undefined, isolated: undefined, redriveOf: undefined, ttl: ttlAt(nowMs + EMPTY_ROW_MS) },
  };
  if (await table.update<Item>(item, { set: emptied as Partial<Item> }, all(isSame, present("lastAtMs"))))
    return "removed";
  const counted = { add: { count: -(item.count ?? 0) } };
  const newer = await table.update<Item>(item, counted, present("lastAtMs"));
  return newer ? "replaced" : "gone";
}

const EMPTY_ROW_MS = 20 * 60_000;

/** Stores a failed attempt. Undefined if the item was replaced meanwhile. */
export function failItem({ table }: Backend, item: Item, retry: Retry, isolates: boolean): Promise<Item | undefined> {
  const set = { ...retry, ...(isolates && { isolated: true as const }) };
  return table.update<Item>(item, { set }, all(equals("token", item.token), present("lastAtMs")));
}

/** Ends an item's delay or backoff. */
export async function flushItem({ table }: Backend, item: Head): Promise<void> {
  await table.update<Item>(item, { set: { dueAtMs: undefined } }, equals("token", item.token));
}

/**
 * Moves an item of a list to its new time, so that no run has to read past it. The copy is written first: a crash in
 * between repeats the event, and does not lose it.
 */
export async function moveItem(backend: Backend, item: Item, atMs: number): Promise<void> {
  const { pk, sk: _, ...fields } = item;
  await writeOnce<Item>(
    backend,
    { pk, sk: listItemRow(atMs, item.token) },
    { token: item.token, change: { set: fields } },
  );
  await removeItem(backend, item);
}

/** Whether the item stands for a key, whose order is remembered after it has run. */
export const isKeyed = ({ sk }: TableKey): boolean => listedAtMs(sk) === undefined;
export const pastKey = ({ pk, sk }: TableKey): TableKey => ({ pk, sk: pastRow(sk) });

/** Returns a function that gives what is remembered of each item's key. */
export async function readPasts({ table, runtime }: Backend, items: TableKey[]) {
  const pasts = await table.getMany<Past>(items.filter(isKeyed).map(pastKey));
  const byRow = new Map(pasts.filter((past) => !hasExpired(past, runtime.clock.now())).map((past) => [past.sk, past]));
  return (item: TableKey): Past | undefined => byRow.get(pastKey(item).sk);
}

/** Only the holder of the set's lease calls this, and before it removes the item, so the order is never forgotten. */
export async function writePast(backend: Backend, item: Item, past: Past | undefined, hadDeadLetter: boolean) {
  const order = latestOf(item, past ?? {});
  const lifetime = lifetimeOf(backend, { ...order, keepUntilMs: past?.keepUntilMs }, { hadDeadLetter });
  const set = { format: FORMAT, token: item.token, ...order, ...lifetime };
  await backend.table.update<Past>(pastKey(item), { set }, differs("token", item.token));
}

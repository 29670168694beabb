// The writes of a set's items. An event is written as an item first, and then the set's head is notified.
import type { Backend } from "../../aws/backend.js";
import { all, equals, lacks, missing, present } from "../../aws/expression.js";
import {
  type Address,
  ITEM_PREFIX,
  isKeyedItem,
  keyIdOf,
  LAST,
  SET_ROW,
  sortedItemRow,
  tableKey,
} from "../../format/address.js";
import {
  type EventRow,
  FORMAT,
  type Head,
  hasExpired,
  type Item,
  isWaiting,
  type Tombstone,
  ttlAt,
} from "../../format/rows.js";
import { inShard } from "../../format/shards.js";
import type { JobSettings } from "../../job/settings.js";
import { hasOrder, isOlder, orderEntries } from "../../policies/order.js";
import type { Retry } from "../../policies/retry.js";
import { fenceAttribute, writeOnce } from "../fencing.js";
import { clearedBy } from "../head-attributes.js";
import { MAX_RAN_TOKENS } from "../lease.js";
import {
  belatedSinceMs,
  eventAttributes,
  isNoRepeat,
  type NewEvent,
  nothingCameLater,
  notOlder,
  refusalOf,
} from "../stored-event.js";
import type { PutResult } from "./driver.js";
import { tombstoneKey } from "./tombstones.js";

export function setAddress(job: JobSettings, runKey: string, shard = 0): Address {
  return { job: job.name, keyId: inShard(keyIdOf(runKey), shard), row: SET_ROW };
}

/** Puts the event into the set at `address`, in place of any that waits under the sort key `itemRow`. */
export async function putItem(
  backend: Backend,
  address: Address,
  itemRow: string,
  event: NewEvent,
): Promise<PutResult> {
  const { table, runtime } = backend;
  const { token, order, count, redriveOf } = event;
  const key = tableKey({ ...address, row: itemRow });
  const tombstone =
    hasOrder(order) && redriveOf === undefined ? await table.get<Tombstone>(tombstoneKey(backend.job, key)) : undefined;
  const nowMs = runtime.clock.now();
  if (tombstone && !hasExpired(tombstone, nowMs) && isOlder(order, tombstone)) return { outcome: "outdated" };
  if ((tombstone?.deadSentAtMs ?? 0) > (belatedSinceMs(event) ?? Infinity)) return { outcome: "outdated" };

  const set: Partial<Item> = {
    ...eventAttributes(event, nowMs),
    ...(!hasOrder(order) && { direct: true }),
    isolated: undefined,
    redriveOf,
  };
  const { row, isStored } = await writeOnce<Item>(backend, key, {
    token,
    change: { set, setIfMissing: { format: FORMAT, ...(isKeyedItem(itemRow) && { countId: token }) }, add: { count } },
    when:
      redriveOf === undefined
        ? all(notOlder(order, nowMs), nothingCameLater(event), isKeyedItem(itemRow) && isNoRepeat(event))
        : missing("lastAtMs"),
    // Two redrives can read one dead letter. For a key, the tombstone tells the second that the event has run.
    isShared: redriveOf !== undefined && !isKeyedItem(itemRow),
    hasRun: async () => (await table.get<Head>(tableKey(address)))?.ranTokens?.includes(token) ?? false,
  });
  // Nothing refuses an item that has a row of its own.
  const refusal = redriveOf !== undefined ? "outdated" : isKeyedItem(itemRow) ? refusalOf(event, row) : "accepted";
  const isNewItem = row?.token === token && row.count === count;
  // A refused event relies on the item that waits, whose publisher may have died before it notified the head.
  return { outcome: isStored ? "accepted" : refusal, unnotified: { address, added: isNewItem ? 1 : 0 } };
}

/** For an event that waits in the set already. Its first publisher may have died before it notified the head. */
export const repeatIn = (address: Address): PutResult => ({ outcome: "duplicate", unnotified: { address, added: 0 } });

/** Yields each of a set's items once, starting after the sort key `cursor` and going round. */
export async function* readItems({ table }: Backend, pk: string, expected: number, cursor?: string) {
  // A space sorts before every character of a sort key.
  const ranges = [{ pk, from: cursor === undefined ? ITEM_PREFIX : `${cursor} `, to: ITEM_PREFIX + LAST }];
  if (cursor !== undefined) ranges.push({ pk, from: ITEM_PREFIX, to: cursor });
  for (const range of ranges) {
    for await (const item of table.range<Item>(range, expected)) if (isWaiting(item)) yield item;
  }
}

/** How long an item's row stays, empty, if it has a fence. That is longer than any fence lasts. */
const EMPTY_ROW_MS = 20 * 60_000;

/** Removes the item's event. If a newer event has `replaced` it, that one stays. `gone`: it was removed before. */
export async function removeItem(
  { table, runtime }: Backend,
  item: EventRow & Pick<Item, "countId">,
): Promise<"removed" | "replaced" | "gone"> {
  const nowMs = runtime.clock.now();
  const fence = fenceAttribute(item.token);
  // A repeat of the item's own publish may have replaced a newer event, and must then run again. Its fence shows that.
  const isSameWrite = all(equals("token", item.token), equals(fence, item[fence]));
  const hasLiveFence = (item.fencedUntilMs ?? 0) > nowMs;
  const hasNoNewFence = equals("fencedUntilMs", item.fencedUntilMs);
  if (!hasLiveFence && (await table.delete(item, all(isSameWrite, hasNoNewFence)))) return "removed";

  // A fence must outlive its item, so the row stays behind, empty.
  const ranTokens = [item.token, ...(item.ranTokens ?? [])].slice(0, MAX_RAN_TOKENS.set);
  const emptied: Partial<Item> = {
    ...clearedBy("settle"),
    ...Object.fromEntries(orderEntries(item).map(([field]) => [field, undefined])),
    countId: undefined,
    direct: undefined,
    isolated: undefined,
    redriveOf: undefined,
    ranTokens,
    ttl: ttlAt(nowMs + EMPTY_ROW_MS),
  };
  if (await table.update<Item>(item, { set: emptied }, all(isSameWrite, present("lastAtMs")))) return "removed";
  // The newer event no longer stands for those that this one did. But its count may not include them: a cancel may have
  // removed them first, or the SDK may be repeating this write. An item has no `countId` if it has no key, or is from release 0.2.
  const countIncludesThisEvent =
    item.countId === undefined ? lacks("ranTokens", item.token) : equals("countId", item.countId);
  const lowered = { set: { ranTokens, countId: runtime.newId() }, add: { count: -(item.count ?? 0) } };
  const newer =
    (await table.update<Item>(item, lowered, all(present("lastAtMs"), countIncludesThisEvent))) ??
    (await table.update<Item>(item, { set: { ranTokens } }, present("lastAtMs")));
  return newer ? "replaced" : "gone";
}

/** Stores a failed attempt. Returns undefined if a newer event has replaced the item's. */
export function failItem({ table }: Backend, item: Item, retry: Retry, isolates: boolean): Promise<Item | undefined> {
  const set = { ...retry, ...(isolates && { isolated: true as const }) };
  return table.update<Item>(item, { set }, all(equals("token", item.token), present("lastAtMs")));
}

/** Makes the item's event run alone from now on. Returns undefined if a newer event has replaced it. */
export function isolateItem({ table }: Backend, item: Item): Promise<Item | undefined> {
  return table.update<Item>(item, { set: { isolated: true } }, all(equals("token", item.token), present("lastAtMs")));
}

/**
 * Ends an item's delay or backoff. Its time is set to now and not removed, because an item of a batch that has no time
 * waits for a window, and because a run reports that time as its `dueAt`.
 */
export async function flushItem({ table, runtime }: Backend, item: EventRow): Promise<void> {
  const dueAtMs = Math.min(item.dueAtMs ?? Infinity, runtime.clock.now());
  await table.update<Item>(item, { set: { dueAtMs } }, all(equals("token", item.token), present("lastAtMs")));
}

/** Sorts an item under another time. The copy is written first: a crash in between repeats the event, and loses none. */
export async function moveItem(backend: Backend, item: Item, atMs: number): Promise<void> {
  const { pk, sk: _, ...attributes } = item;
  const key = { pk, sk: sortedItemRow(atMs, item.token) };
  await writeOnce<Item>(backend, key, { token: item.token, change: { set: attributes } });
  await removeItem(backend, item);
}

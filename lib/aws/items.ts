import { ITEM_PREFIX, lineItemRow, pastRow, type TableKey } from "../format/address.js";
import { FORMAT, hasExpired, type Item, type Past } from "../format/rows.js";
import { latestOf } from "../policies/order.js";
import type { Backend } from "./backend.js";
import { all, differs, equals, missing, present } from "./expression.js";
import { lifetimeOf } from "./release.js";

/** Sorts after every character of an item's sort key. */
const LAST = "~";

/** Yields a set's items once round, starting after `cursor`. */
export async function* readItems({ table }: Backend, pk: string, expected: number, cursor?: string) {
  yield* table.range<Item>(pk, cursor === undefined ? ITEM_PREFIX : `${cursor} `, ITEM_PREFIX + LAST, expected);
  if (cursor !== undefined) yield* table.range<Item>(pk, ITEM_PREFIX, cursor, expected);
}

/** Removes an item that is done, and returns true. One that was replaced meanwhile stays for the next run. */
export async function removeItem({ table }: Backend, item: Item): Promise<boolean> {
  if (await table.delete(item, equals("token", item.token))) return true;
  // Its successor no longer stands for the events that have just run.
  const counted = { add: { count: -(item.count ?? 0) } };
  return !(await table.update<Item>(item, counted, all(present("token"), differs("token", item.token))));
}

/**
 * Moves an item of a key's line to the time of its retry, so that no run has to read past it. The copy is written
 * first: a crash in between repeats the event, and does not lose it.
 */
export async function moveItem({ table }: Backend, item: Item, retryAtMs: number): Promise<void> {
  const { pk, sk: _, ...fields } = item;
  await table.update<Item>({ pk, sk: lineItemRow(retryAtMs, item.token) }, { set: fields }, missing("token"));
  await table.delete(item, equals("token", item.token));
}

export const pastKey = ({ pk, sk }: TableKey): TableKey => ({ pk, sk: pastRow(sk) });

/** Returns what is remembered of each item's key, by the sort key of that memory. */
export async function readPasts({ table, runtime }: Backend, items: TableKey[]): Promise<Map<string, Past>> {
  const pasts = await table.getMany<Past>(items.map(pastKey));
  return new Map(pasts.filter((past) => !hasExpired(past, runtime.clock.now())).map((past) => [past.sk, past]));
}

/** Only the holder of the set's lease calls this, and before it removes the item, so the order is never forgotten. */
export async function writePast(backend: Backend, item: Item, past: Past | undefined, isDead: boolean): Promise<void> {
  const order = latestOf(item, past ?? {});
  await backend.table.update<Past>(
    pastKey(item),
    { set: { format: FORMAT, token: item.token, ...order, ...lifetimeOf(backend, past?.keepUntilMs, isDead) } },
    differs("token", item.token),
  );
}

// The layout of a batch with `keep: "all"`: a set with an item for each event, in the strict order of their publishes.
import type { Backend } from "../../aws/backend.js";
import { ITEM_PREFIX, isKeyedItem, LAST, SET_ROW, sortedAtMs, sortedItemRow, tableKey } from "../../format/address.js";
import type { Item } from "../../format/rows.js";
import { findGroup } from "./backlog.js";
import type { Driver, Put } from "./driver.js";
import { putItem, setAddress } from "./items.js";
import { cancelItems, endItemRetries, flushItems, redriveItem } from "./set-admin.js";
import type { SetLayout } from "./set-read.js";
import { takeItems } from "./set-run.js";

/** An event goes behind all that the set holds, whatever its publisher's clock says. */
export const putInOrderedSet: Put = async (backend, { runKey }, event) => {
  const address = setAddress(backend.job, runKey);
  const lastMs = await lastSortedAtMs(backend, tableKey(address).pk);
  return putItem(
    backend,
    address,
    sortedItemRow(Math.max(lastMs + 1, backend.runtime.clock.now()), event.token),
    event,
  );
};

async function lastSortedAtMs({ table }: Backend, pk: string): Promise<number> {
  const range = { pk, from: ITEM_PREFIX, to: ITEM_PREFIX + LAST, isDescending: true };
  for await (const { sk } of table.range<Item>(range, 1)) {
    const atMs = sortedAtMs(sk);
    if (atMs !== undefined) return atMs;
  }
  return 0;
}

const LAYOUT: SetLayout = {
  // No event may pass one that waits for its retry.
  endsReading: () => true,
};

export const orderedSetDriver: Driver = {
  stores: (headRow, itemRow = "") => headRow === SET_ROW && !isKeyedItem(itemRow),
  take: (backend, claim) => takeItems(backend, claim, LAYOUT),
  find: findGroup,
  cancel: cancelItems,
  flush: flushItems,
  endRetries: endItemRetries,
  redrive: redriveItem,
};

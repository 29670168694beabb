// The layout of a batch with keys: a set with one item for each key, which a newer event of that key replaces.
import type { Backend } from "../../aws/backend.js";
import { isKeyedItem, keyedItemRow, SET_ROW, type TableKey, tableKey } from "../../format/address.js";
import type { Head } from "../../format/rows.js";
import type { Selector } from "../../job/select.js";
import type { JobSettings } from "../../job/settings.js";
import { type Found, findGroup, gather } from "./backlog.js";
import type { Driver, Put } from "./driver.js";
import { putItem, setAddress } from "./items.js";
import { cancelItems, endItemRetries, flushItems, redriveItem } from "./set-admin.js";
import type { SetLayout } from "./set-read.js";
import { takeItems } from "./set-run.js";
import { tombstoneKey } from "./tombstones.js";

export const putInKeyedSet: Put = (backend, { key, runKey }, event) =>
  putItem(backend, setAddress(backend.job, runKey), keyedItemRow(key), event);

const LAYOUT: SetLayout = {
  // Each run goes on where the last one stopped, so that keys which keep coming cannot starve the others.
  startsAfter: (head) => head.cursor,
  endsReading: () => false,
  // The sort keys are hashes, so the handler gets the events by their arrival.
  sort: (items) => items.toSorted((a, b) => a.lastAtMs - b.lastAtMs),
};

export const keyedSetDriver: Driver = {
  stores: (headRow, itemRow = "") => headRow === SET_ROW && isKeyedItem(itemRow),
  take: (backend, claim) => takeItems(backend, claim, LAYOUT),
  find,
  orderRowOf: (job, { key, group }) => (key === undefined ? undefined : tombstoneKey(itemKey(job, key, group))),
  cancel: cancelItems,
  flush: flushItems,
  endRetries: endItemRetries,
  redrive: redriveItem,
};

function itemKey(job: JobSettings, key: string, group = ""): TableKey {
  return tableKey({ ...setAddress(job, group), row: keyedItemRow(key) });
}

async function find(backend: Backend, selector: Selector): Promise<Found> {
  if (selector.key === undefined) return findGroup(backend, selector);
  const item = itemKey(backend.job, selector.key, selector.group);
  const tombstone = tombstoneKey(item);
  const rows = await backend.table.getMany<Head>([{ pk: item.pk, sk: SET_ROW }, item, tombstone]);
  return gather(backend, rows, ({ sk }) => sk === tombstone.sk);
}

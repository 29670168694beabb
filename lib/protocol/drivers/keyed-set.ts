// The layout of a batch with keys: a set with one item for each key, which a newer event of that key replaces.
// With `shards`, a group has several such sets, and each key belongs to one of them.
import type { Backend } from "../../aws/backend.js";
import { isKeyedItem, keyedItemRow, SET_ROW, type TableKey, tableKey, tombstoneKeyOf } from "../../format/address.js";
import { type Head, isWaiting } from "../../format/rows.js";
import { allShards, inShard, possibleShardsOf, shardIn, shardOf, withoutShard } from "../../format/shards.js";
import { MAX_SHARDS } from "../../job/limits.js";
import type { Selector } from "../../job/select.js";
import type { JobSettings } from "../../job/settings.js";
import { rulesOf } from "../../policies/index.js";
import type { NewEvent } from "../stored-event.js";
import { type Found, findGroup, gather } from "./backlog.js";
import type { DeadEventRef, Driver, Put, Redriven } from "./driver.js";
import { putItem, setAddress } from "./items.js";
import { cancelItems, endItemRetries, flushItems, redriveItem } from "./set-admin.js";
import type { SetLayout } from "./set-read.js";
import { takeItems } from "./set-run.js";
import { hasShards } from "./tombstones.js";

export const putInKeyedSet: Put = (backend, { key, runKey }, event) => {
  const itemRow = keyedItemRow(key);
  return putItem(backend, setAddress(backend.job, runKey, shardOfItem(backend.job, itemRow)), itemRow, event);
};

const shardOfItem = (job: JobSettings, itemRow: string): number => shardOf(itemRow, rulesOf(job).shards ?? 1);

const LAYOUT: SetLayout = {
  // Each run goes on where the last one stopped, so that keys which keep coming cannot starve the others.
  startsAfter: (head) => head.cursor,
  endsReading: () => false,
  // The sort keys are hashes, so the handler gets the events by their arrival.
  sort: (items) => items.toSorted((a, b) => a.lastAtMs - b.lastAtMs),
};

export const keyedSetDriver: Driver = {
  stores: (headRow, itemRow = "") => headRow === SET_ROW && isKeyedItem(itemRow),
  isInFormerShard: (job, { keyId }, itemRow) => shardIn(keyId) !== shardOfItem(job, itemRow),
  take: (backend, claim) => takeItems(backend, claim, LAYOUT),
  find,
  orderRowOf: (job, { key, group }) => (key === undefined ? undefined : tombstoneOfKey(job, key, group)),
  cancel: cancelItems,
  flush: flushItems,
  endRetries: endItemRetries,
  redrive,
};

function tombstoneOfKey(job: JobSettings, key: string, group = ""): TableKey {
  return tombstoneKeyOf(setAddress(job, group), keyedItemRow(key), hasShards(job));
}

/** A job that has no `shards` is taken never to have had any, so that it pays no reads for them. */
const shardsToSearch = (job: JobSettings, itemRow: string): number[] =>
  hasShards(job) ? possibleShardsOf(itemRow) : [0];

/** The event goes back into the shard that its key has now. */
async function redrive(
  backend: Backend,
  deadLetter: DeadEventRef,
  event: NewEvent,
  dryRun: boolean,
): Promise<Redriven> {
  const { job, table } = backend;
  const { item = "", hadShards = false } = deadLetter;
  // A key's tombstone has another address with `shards` than without. Since the option was added or removed, newer
  // events have not updated the one that this dead letter left, so it cannot tell whether the dead letter is still the newest.
  if (hadShards !== hasShards(job)) return "policyChanged";

  const headIn = (shard: number) => ({ ...deadLetter, keyId: inShard(withoutShard(deadLetter.keyId), shard) });
  const shard = shardOfItem(job, item);
  const formerShards = [...new Set([shardIn(deadLetter.keyId), ...shardsToSearch(job, item)])].filter(
    (each) => each !== shard,
  );
  // What waits there may be a newer event, or the very one of the dead letter, whose tombstone is yet to be written.
  const formerItems = await table.getMany<Head>(formerShards.map((each) => tableKey({ ...headIn(each), row: item })));
  return formerItems.some(isWaiting) ? "unsettled" : redriveItem(backend, headIn(shard), event, dryRun);
}

/** An event stays in its shard when a deploy changes `shards`. So a job with that option looks in all that it could be in. */
async function find(backend: Backend, selector: Selector): Promise<Found> {
  const { job, table } = backend;
  const { key, group = "" } = selector;
  if (key === undefined) return findGroup(backend, selector, await shardsInUse(backend, group));

  const itemRow = keyedItemRow(key);
  const heads = shardsToSearch(job, itemRow).map((shard) => tableKey(setAddress(job, group, shard)));
  const items = heads.map(({ pk }) => ({ pk, sk: itemRow }));
  const tombstone = tombstoneOfKey(job, key, group);
  const rows = await table.getMany<Head>([...heads, ...items, tombstone]);
  return gather(backend, rows, ({ sk }) => sk === tombstone.sk);
}

/** The shards that the job has now, and any higher ones in which events of the group still wait. */
async function shardsInUse({ job, table }: Backend, group: string): Promise<number[]> {
  const { shards } = rulesOf(job);
  if (shards === undefined) return [0];
  const headOf = (shard: number) => tableKey(setAddress(job, group, shard));
  const formerHeads = await table.getMany<Head>(allShards(MAX_SHARDS).slice(shards).map(headOf));
  const waiting = new Set(formerHeads.filter(isWaiting).map(({ pk }) => pk));
  return allShards(MAX_SHARDS).filter((shard) => shard < shards || waiting.has(headOf(shard).pk));
}

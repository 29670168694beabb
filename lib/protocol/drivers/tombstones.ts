// The item of a batch's key is deleted once it has run. If its order or its dead letter must be remembered, it leaves
// a tombstone.
import type { Backend } from "../../aws/backend.js";
import { all, any, equals } from "../../aws/expression.js";
import { isKeyedItem, jobPrefix, type TableKey, tombstoneKeyOf } from "../../format/address.js";
import { type EventRow, hasExpired, type Item, type LastOutcome, type Tombstone } from "../../format/rows.js";
import { shardIn } from "../../format/shards.js";
import type { JobSettings } from "../../job/settings.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder, isOlder, latestOf } from "../../policies/order.js";
import { inParallel } from "../../support/collections.js";
import { pinnedTtl, unpin } from "../pins.js";
import { untilWon } from "../races.js";
import { rememberOrder, tryToRemember } from "../remember.js";
import { cameAtMs, lifetimeOf, notOlder } from "../stored-event.js";

export const hasShards = (job: JobSettings): boolean => rulesOf(job).shards !== undefined;

const keyIdOfRow = (job: JobSettings, { pk }: TableKey): string => pk.slice(jobPrefix(job.name).length);

export function tombstoneKey(job: JobSettings, item: TableKey): TableKey {
  return tombstoneKeyOf({ job: job.name, keyId: keyIdOfRow(job, item) }, item.sk, hasShards(job));
}

export type TombstoneOf = (item: TableKey) => Tombstone | undefined;

/** Reads the tombstones of these items' keys. */
export async function readTombstones({ job, table, runtime }: Backend, items: TableKey[]): Promise<TombstoneOf> {
  const rows = await table.getMany<Tombstone>(
    items.filter(({ sk }) => isKeyedItem(sk)).map((item) => tombstoneKey(job, item)),
  );
  const bySortKey = new Map(rows.filter((row) => !hasExpired(row, runtime.clock.now())).map((row) => [row.sk, row]));
  return (item) => bySortKey.get(tombstoneKey(job, item).sk);
}

/**
 * Call it with the set's lease, and before the item is removed, so that there is no moment without the order. The lease
 * does not keep out a run in another shard, in which a deploy may have put a newer event of the key.
 * `lastOutcome` is undefined for an event that has only been moved.
 */
export async function writeTombstone(
  backend: Backend,
  item: Item,
  readAtClaim: Tombstone | undefined,
  lastOutcome: LastOutcome | undefined,
): Promise<void> {
  const { job, table, runtime } = backend;
  const key = tombstoneKey(job, item);
  const shard = shardIn(keyIdOfRow(job, item));
  const hadDeadLetter = lastOutcome === "deadLettered";
  let stored = readAtClaim;

  await untilWon(backend, async () => {
    const last = stored && !hasExpired(stored, runtime.clock.now()) ? stored : undefined;
    const order = latestOf(item, last ?? {});
    // A redrive runs only the dead letter whose token the tombstone has. So the token of a run in another shard is kept,
    // if our event is older than that run's, or has only been moved.
    const isFromOtherRun = last !== undefined && last.token !== readAtClaim?.token && last.token !== item.token;
    const keepsToken = isFromOtherRun && (lastOutcome === undefined || (!item.direct && isOlder(item, last)));
    if (last && (keepsToken || cameBeforeDeadLetter(item, shard, last))) {
      if (hasOrder(item)) await rememberOrder(backend, key, order);
      return last;
    }

    const { keepUntilMs, ttl } = lifetimeOf(backend, { ...order, keepUntilMs: last?.keepUntilMs }, { hadDeadLetter });
    const pinned = hadDeadLetter && {
      deadSentAtMs: cameAtMs(item),
      deadShard: hasShards(job) ? shard : undefined,
      ttl: Math.max(ttl, pinnedTtl(backend)),
    };
    const ended = { ...order, token: item.token, keepUntilMs, lastOutcome, ttl, ...pinned };
    const isAsRead = all(equals("token", stored?.token), notOlder(order, runtime.clock.now()));
    const written = await tryToRemember(backend, key, ended, isAsRead);
    if (!written) stored = await table.get<Tombstone>(key);
    else if (!hadDeadLetter && keepUntilMs !== undefined) await unpin(backend, key, item.token);
    return written;
  });
}

/** Within one shard, a key's events end in their order. Across two, only their times tell that, unless they have versions. */
function cameBeforeDeadLetter(item: Item, shard: number, tombstone: Tombstone): boolean {
  const { lastOutcome, deadShard = shard, deadSentAtMs = 0 } = tombstone;
  const isFromOtherShard = lastOutcome === "deadLettered" && deadShard !== shard;
  return isFromOtherShard && item.version === undefined && cameAtMs(item) < deadSentAtMs;
}

/**
 * Call it before these items are cancelled. The handler may have seen their events, so no older dead letter may run.
 * It needs no lease, since it changes only a tombstone that is still as it was read.
 */
export async function supersedeDeadLetters(backend: Backend, items: EventRow[]): Promise<void> {
  const tombstoneOf = await readTombstones(backend, items);
  await inParallel(items, async (item) => {
    const last = tombstoneOf(item);
    if (last?.keepUntilMs === undefined) return;
    const set = { token: item.token, lastOutcome: "cancelled" as const };
    // The SDK's repeat of this write must succeed too, or the tombstone would stay pinned for ever.
    const isWritten = all(equals("token", set.token), equals("lastOutcome", set.lastOutcome));
    const written = await backend.table.update<Tombstone>(last, { set }, any(equals("token", last.token), isWritten));
    if (written) await unpin(backend, last, item.token);
  });
}

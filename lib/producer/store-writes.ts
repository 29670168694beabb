import {
  type Address,
  batchItemRow,
  EVENT_PREFIX,
  KEY_ROW,
  keyIdOf,
  lineItemRow,
  SET_ROW,
  tableKey,
} from "../format/address.js";
import { groupBy, inParallel } from "../support/collections.js";
import type { Write } from "./collapse.js";
import type { Outcome } from "./offer.js";
import { storeEvent } from "./store-event.js";
import { announceSet, storeItem } from "./store-item.js";

export type Stored = { outcome: Outcome } | { error: unknown };

/** A set is announced after this many items, so that its consumer can start while an import goes on. */
const ITEMS_PER_ANNOUNCEMENT = 250;
/** After this many failures in a row, the service is taken to be down and the rest fail without being tried. */
const MOST_FAILURES_IN_A_ROW = 100;

interface Placed {
  write: Write;
  token: string;
  address: Address;
  /** The item's row, if the address is that of a set. */
  item?: string;
}

/** Writes side by side, except within one row. It never rejects: each write has its own result. */
export async function storeWrites(writes: readonly Write[]): Promise<Map<Write, Stored>> {
  const results = new Map<Write, Stored>();
  let failures: unknown[] = [];

  async function attempt(affected: Placed[], work: () => Promise<void>): Promise<void> {
    try {
      if (failures.length >= MOST_FAILURES_IN_A_ROW) throw failures[0];
      await work();
      failures = [];
    } catch (error) {
      failures.push(error);
      for (const { write } of affected) results.set(write, { error });
    }
  }

  const rows = groupBy(writes.map(place), ({ address, item }) => `${item} ${idOf(address)}`);
  for (let start = 0; start < rows.length; start += ITEMS_PER_ANNOUNCEMENT) {
    const unannounced: (Placed & { isNew: boolean })[] = [];

    await inParallel(rows.slice(start, start + ITEMS_PER_ANNOUNCEMENT), async (row) => {
      for (const placed of row) {
        const { write, token, address, item } = placed;
        const { backend, json, order } = write.offer;
        const event = { token, json, order, count: write.count };
        await attempt([placed], async () => {
          if (item === undefined)
            return void results.set(write, { outcome: await storeEvent(backend, address, event) });
          const { outcome, isNew, needsTimer } = await storeItem(backend, tableKey({ ...address, row: item }), event);
          results.set(write, { outcome });
          if (needsTimer) unannounced.push({ ...placed, isNew });
        });
      }
    });

    await inParallel(
      groupBy(unannounced, ({ address }) => idOf(address)),
      (items) => {
        const [{ write, address }] = items;
        return attempt(items, () => announceSet(write.offer.backend, address, items.filter((i) => i.isNew).length));
      },
    );
  }
  return results;
}

function place(write: Write): Placed {
  const { backend, key, runKey } = write.offer;
  const { runtime, job } = backend;
  const token = runtime.newId();
  const at = (row: string) => ({ write, token, address: { job: job.name, keyId: keyIdOf(runKey), row } });
  switch (job.policy.kind) {
    case "batch":
      return { ...at(SET_ROW), item: batchItemRow(key) };
    case "serial":
      return { ...at(SET_ROW), item: lineItemRow(runtime.clock.now(), token) };
    case "each":
      return at(EVENT_PREFIX + token);
    default:
      return at(KEY_ROW);
  }
}

const idOf = ({ job, row, keyId }: Address): string => `${job} ${row} ${keyId}`;

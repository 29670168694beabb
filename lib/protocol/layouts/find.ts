// Finds what waits for a key, under any layout.
import type { Backend } from "../../aws/backend.js";
import {
  type Address,
  batchItemRow,
  EVENT_PREFIX,
  ITEM_PREFIX,
  jobPrefix,
  keyIdOf,
  PARKED_PREFIX,
  SET_ROW,
  tableKey,
} from "../../format/address.js";
import { type Head, hasExpired, isWaiting, type WaitingHead } from "../../format/rows.js";
import type { Selector } from "../../job/select.js";
import { rulesOf } from "../../policies/index.js";
import { CANCELLED } from "../head.js";
import { pastKey } from "./items.js";

/** A row that timers watch, with what waits under it. */
export interface Backlog {
  backend: Backend;
  address: Address;
  /** Missing if items were written and their publisher has not announced them. */
  head?: WaitingHead;
  /** Empty unless the row heads a set. */
  items: WaitingHead[];
}

/** Sorts waiting rows, in any order, into backlogs. */
export class Backlogs {
  readonly #byId = new Map<string, Backlog>();

  add(backend: Backend, found: WaitingHead): void {
    const job = backend.job.name;
    const isItem = found.sk.startsWith(ITEM_PREFIX) || found.sk.startsWith(PARKED_PREFIX);
    const address = { job, keyId: found.pk.slice(jobPrefix(job).length), row: isItem ? SET_ROW : found.sk };
    const id = `${backend.wiring.table} ${address.row} ${found.pk}`;
    const backlog = this.#byId.get(id) ?? { backend, address, items: [] };
    this.#byId.set(id, backlog);
    if (isItem) backlog.items.push(found);
    else backlog.head = found;
  }

  get all(): Backlog[] {
    return [...this.#byId.values()];
  }
}

/** The rows that hold the backlog's events. A row that was cancelled during a run waits with none. */
export function eventsOf({ address, head, items }: Backlog): WaitingHead[] {
  if (address.row === SET_ROW) return items;
  return head && !head.token.startsWith(CANCELLED) ? [head] : [];
}

export interface Found {
  backlogs: Backlog[];
  /** What is remembered of the key's events that no longer wait. */
  settled: Head[];
}

const FIRST_PAGE = 100;

/** Payloads are dropped as they are read, so that a long backlog fits in memory. */
export async function find(backend: Backend, { key, group }: Selector): Promise<Found> {
  const { job, table, runtime } = backend;
  const isBatch = rulesOf(job).batchSize !== undefined;
  const keyId = keyIdOf((isBatch ? group : key) ?? "");
  const at = (row: string) => tableKey({ job: job.name, keyId, row });
  const item = at(batchItemRow(key ?? ""));
  // The range spans every kind of row, since a deploy may have changed the job's policy.
  const rows =
    isBatch && key !== undefined
      ? await table.getMany<Head>([at(SET_ROW), item, pastKey(item)])
      : table.range<Head>({ pk: item.pk, from: EVENT_PREFIX, to: SET_ROW }, FIRST_PAGE);

  const backlogs = new Backlogs();
  const settled: Head[] = [];
  for await (const { event: _, ...row } of rows) {
    const isOwn = isBatch
      ? row.sk === (key === undefined ? SET_ROW : pastKey(item).sk)
      : !row.sk.startsWith(ITEM_PREFIX);
    if (isWaiting(row)) backlogs.add(backend, row);
    else if (isOwn && !hasExpired(row, runtime.clock.now())) settled.push(row);
  }
  return { backlogs: backlogs.all, settled };
}

import type { Backend } from "../aws/backend.js";
import { pastKey } from "../aws/items.js";
import { batchItemRow, EVENT_PREFIX, keyIdOf, SET_ROW, tableKey } from "../format/address.js";
import { type Head, hasExpired } from "../format/rows.js";
import { isWaiting } from "../policies/head.js";
import { invalidArgument, quote } from "../support/errors.js";
import { type Line, Lines } from "./lines.js";
import type { Key, KeyOptions } from "./options.js";

export interface Selection {
  lines: Line[];
  /** What is remembered of the key's events that no longer wait. */
  settled: Head[];
}

const FIRST_PAGE = 100;

/**
 * Reads the rows of a key. In a batch job the key names one item, and no key names the whole set. Payloads are
 * dropped as they are read, so that a long line fits in memory.
 */
export async function select(backend: Backend, key: Key | undefined, { group }: KeyOptions): Promise<Selection> {
  const { job, table, runtime } = backend;
  const isBatch = job.policy.kind === "batch";
  if (group !== undefined && !isBatch) {
    throw invalidArgument(`Job ${quote(job.name)} is not a batch, so it has no groups. Give only the key.`);
  }
  const keyId = keyIdOf(String((isBatch ? group : key) ?? ""));
  const at = (row: string) => tableKey({ job: job.name, keyId, row });
  const item = at(batchItemRow(String(key)));
  // The range spans every kind of row, since a deploy may have changed the job's policy.
  const rows =
    isBatch && key !== undefined
      ? await table.getMany<Head>([at(SET_ROW), item, pastKey(item)])
      : table.range<Head>(item.pk, EVENT_PREFIX, SET_ROW, FIRST_PAGE);

  const lines = new Lines();
  const settled: Head[] = [];
  for await (const { event: _, ...row } of rows) {
    const isOwn = !isBatch || row.sk === (key === undefined ? SET_ROW : pastKey(item).sk);
    if (isWaiting(row)) lines.add(backend, row);
    else if (isOwn && !hasExpired(row, runtime.clock.now())) settled.push(row);
  }
  return { lines: lines.all, settled };
}

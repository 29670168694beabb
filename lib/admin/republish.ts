import type { Backend } from "../aws/backend.js";
import { pastKey, readPasts } from "../aws/items.js";
import { type NewEvent, writeEvent, writeItem } from "../aws/write-event.js";
import { hash, KEY_ROW, SET_ROW, tableKey } from "../format/address.js";
import type { DeadLetter } from "../format/messages.js";
import type { Head, Item, Past } from "../format/rows.js";
import type { Policy } from "../job/settings.js";
import { isWaiting } from "../policies/head.js";
import { isOvertaken, latestOf } from "../policies/order.js";
import { ensureTimer } from "../producer/ensure-timer.js";
import { announceSet } from "../producer/store-item.js";

/**
 * What a redrive makes of a dead letter. `superseded`: its key has had a newer event, or was cancelled. `unsettled`:
 * the event is still in the table. `policyChanged`: the job can no longer tell whether a newer event has run.
 */
export type Fate = "redriven" | "superseded" | "unsettled" | "policyChanged";

/** The same on every try, so that a redrive which died halfway knows its own write. */
export const redriveToken = (letter: DeadLetter): string => hash(`redrive ${letter.token}`).slice(0, 16);

/** Once this resolves to `redriven` or `superseded` without `dryRun`, the letter can be deleted. */
export async function republish(backend: Backend, letter: DeadLetter, dryRun: boolean): Promise<Fate> {
  if (!policiesOf(letter).includes(backend.job.policy.kind)) return "policyChanged";
  const json = JSON.stringify(letter.payload);
  const event = { token: redriveToken(letter), json, order: {}, count: 1, redriveOf: letter.token };
  return (letter.row === SET_ROW ? republishItem : republishEvent)(backend, letter, event, dryRun);
}

/** The policies that store an event where this one was. Only the rows of a key's line have a dot in their names. */
function policiesOf({ row, item }: DeadLetter): Policy["kind"][] {
  if (row === SET_ROW) return [item?.includes(".") ? "serial" : "batch"];
  return row === KEY_ROW ? ["debounce", "unique"] : ["each"];
}

async function republishEvent(backend: Backend, letter: DeadLetter, event: NewEvent, dryRun: boolean): Promise<Fate> {
  const key = tableKey(letter);
  let head = await backend.table.get<Head>(key);
  // A row of its own can never have held a newer event.
  const isForgotten = !head && letter.row !== KEY_ROW;
  if (isForgotten || (head?.token === letter.token && !isWaiting(head))) {
    if (dryRun) return "redriven";
    const written = await writeEvent(backend, key, isForgotten ? { ...event, redriveOf: undefined } : event);
    head = written ?? (await backend.table.get<Head>(key));
  }
  if (head?.token === letter.token) return "unsettled";
  // Whoever wrote what waits, an earlier redrive or a newer publish, may have died before sending its timer.
  if (!dryRun && isWaiting(head)) await ensureTimer(backend, letter, head, event.token);
  return head?.token === event.token ? "redriven" : "superseded";
}

async function republishItem(backend: Backend, letter: DeadLetter, event: NewEvent, dryRun: boolean): Promise<Fate> {
  const { table, job } = backend;
  const key = tableKey({ ...letter, row: letter.item as string });
  const isBatch = job.policy.kind === "batch";
  const readPast = async () => (isBatch ? (await readPasts(backend, [key])).get(pastKey(key).sk) : undefined);
  const isLastOfKey = (past: Past | undefined) => !isBatch || past?.token === letter.token;

  // In this order, because a consumer writes the past before it removes the item.
  let item = await table.get<Item>(key);
  let past = await readPast();
  let added = 0;
  if (!item && isLastOfKey(past)) {
    if (dryRun) return "redriven";
    const written = await writeItem(backend, key, { ...event, order: latestOf(past ?? {}, {}) });
    added = written ? 1 : 0;
    item = written ?? (await table.get<Item>(key));
    // A newer event may have come and run since the first look. The consumer then drops ours, by its `redriveOf`.
    past = await readPast();
  }
  const isOurs = item?.token === event.token;
  // An item that is about to be dropped as outdated supersedes nothing.
  if (item?.token === letter.token || (isBatch && item && !isOurs && isOvertaken(item, past))) return "unsettled";

  if (!dryRun && item) {
    const head = isOurs ? undefined : await table.get<Head>(tableKey(letter));
    // Announcing restarts the window, which a newer event that is on its way does not need.
    if (isWaiting(head)) await ensureTimer(backend, letter, head, event.token);
    else await announceSet(backend, letter, added);
  }
  return !isBatch || past?.token === event.token || (isOurs && isLastOfKey(past)) ? "redriven" : "superseded";
}

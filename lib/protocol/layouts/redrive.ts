// Puts a dead letter back where it was, unless its key has had a newer event.
import type { Backend } from "../../aws/backend.js";
import { hash, KEY_ROW, SET_ROW, tableKey } from "../../format/address.js";
import type { DeadLetter } from "../../format/messages.js";
import { type Head, type Item, isWaiting, type Past } from "../../format/rows.js";
import { rulesOf } from "../../policies/index.js";
import { isOvertaken, latestOf } from "../../policies/order.js";
import { publish } from "../head.js";
import type { NewEvent } from "../stored-event.js";
import { ensureTimer } from "../timers.js";
import { isKeyed, putItem, readPasts } from "./items.js";
import { layoutsOf } from "./put.js";
import { announceItems } from "./set.js";

/**
 * What a redrive makes of a dead letter. `superseded`: its key has had a newer event, or was cancelled. `unsettled`:
 * the event is still in the table. `policyChanged`: the job can no longer tell whether a newer event has run.
 */
export type Redriven = "redriven" | "superseded" | "unsettled" | "policyChanged";

/** The same on every try, so that a redrive which died halfway knows its own write. */
export const redriveToken = (letter: DeadLetter): string => hash(`redrive ${letter.token}`).slice(0, 16);

/** Once this resolves to `redriven` or `superseded` without `dryRun`, the letter can be deleted. */
export async function redriveLetter(backend: Backend, letter: DeadLetter, dryRun: boolean): Promise<Redriven> {
  if (!layoutsOf(letter.row, letter.item).includes(rulesOf(backend.job).layout)) return "policyChanged";
  const json = JSON.stringify(letter.payload);
  const event = { token: redriveToken(letter), json, order: {}, count: 1, redriveOf: letter.token };
  return (letter.row === SET_ROW ? redriveItem : redriveEvent)(backend, letter, event, dryRun);
}

async function redriveEvent(backend: Backend, letter: DeadLetter, event: NewEvent, dryRun: boolean): Promise<Redriven> {
  const key = tableKey(letter);
  let head = await backend.table.get<Head>(key);
  // A row of its own can never have held a newer event.
  const isForgotten = !head && letter.row !== KEY_ROW;
  if (isForgotten || (head?.token === letter.token && !isWaiting(head))) {
    if (dryRun) return "redriven";
    head = (await publish(backend, key, isForgotten ? { ...event, redriveOf: undefined } : event)).row;
  }
  if (head?.token === letter.token) return "unsettled";
  // Whoever wrote what waits, an earlier redrive or a newer publish, may have died before sending its timer.
  if (!dryRun && isWaiting(head)) await ensureTimer(backend, letter, head, event.token);
  return head?.token === event.token ? "redriven" : "superseded";
}

async function redriveItem(backend: Backend, letter: DeadLetter, event: NewEvent, dryRun: boolean): Promise<Redriven> {
  const { table } = backend;
  const key = tableKey({ ...letter, row: letter.item as string });
  const readItem = () => table.get<Item>(key).then((row) => (isWaiting(row) ? row : undefined));
  const readPast = async () => (await readPasts(backend, [key]))(key);
  const isLastOfKey = (past: Past | undefined) => !isKeyed(key) || past?.token === letter.token;

  // In this order, because a consumer writes the past before it removes the item.
  let item = await readItem();
  let past = await readPast();
  let added = 0;
  if (!item && isLastOfKey(past)) {
    if (dryRun) return "redriven";
    added = (await putItem(backend, key, { ...event, order: latestOf(past ?? {}) })).isNew ? 1 : 0;
    item = await readItem();
    // A newer event may have come and run since the first look. The consumer then drops ours, by its `redriveOf`.
    past = await readPast();
  }
  const isOurs = item?.token === event.token;
  // An item that is about to be dropped as outdated supersedes nothing.
  if (item?.token === letter.token || (isKeyed(key) && item && !isOurs && isOvertaken(item, past))) return "unsettled";

  if (!dryRun && item) {
    const head = isOurs ? undefined : await table.get<Head>(tableKey(letter));
    // Announcing restarts the window, which a newer event that is on its way does not need.
    if (isWaiting(head)) await ensureTimer(backend, letter, head, event.token);
    else await announceItems(backend, letter, added);
  }
  return !isKeyed(key) || past?.token === event.token || (isOurs && isLastOfKey(past)) ? "redriven" : "superseded";
}

// Where a new event goes under each layout.
import type { Backend } from "../../aws/backend.js";
import {
  type Address,
  batchItemRow,
  EVENT_PREFIX,
  KEY_ROW,
  keyIdOf,
  listedAtMs,
  listItemRow,
  SET_ROW,
  tableKey,
} from "../../format/address.js";
import { rulesOf } from "../../policies/index.js";
import type { Rules } from "../../policies/rules.js";
import type { NewEvent } from "../stored-event.js";
import { lastListedAtMs, putItem, type StoredItem } from "./items.js";
import { putEvent } from "./one-event.js";

export interface Keys {
  key: string;
  /** The key of the run that handles the event: its group in a batch, and otherwise its own. */
  runKey: string;
}

/** The head under which the job's events of a key wait. */
export function addressOf({ job }: Backend, { runKey }: Keys, token: string): Address {
  const { layout } = rulesOf(job);
  const row = layout === "key" ? KEY_ROW : layout === "event" ? EVENT_PREFIX + token : SET_ROW;
  return { job: job.name, keyId: keyIdOf(runKey), row };
}

/** The layouts that would store an event in this row. */
export function layoutsOf(row: string, item: string | undefined): Rules["layout"][] {
  if (row !== SET_ROW) return [row === KEY_ROW ? "key" : "event"];
  return listedAtMs(item ?? "") === undefined ? ["set"] : ["list", "sequence"];
}

/** Stores an event. If it `needsTimer`, the caller must announce its set, which can wait for more items. */
export async function put(backend: Backend, keys: Keys, event: NewEvent): Promise<StoredItem> {
  const address = addressOf(backend, keys, event.token);
  const { layout } = rulesOf(backend.job);
  if (address.row !== SET_ROW)
    return { outcome: await putEvent(backend, address, event), isNew: false, needsTimer: false };

  const { pk } = tableKey(address);
  if (layout === "set") return putItem(backend, { pk, sk: batchItemRow(keys.key) }, event);
  // In a sequence an event goes behind all that is there, whatever its publisher's clock says.
  const afterMs = layout === "sequence" ? await lastListedAtMs(backend, pk) : 0;
  const atMs = Math.max(afterMs + 1, event.dueAtMs ?? backend.runtime.clock.now());
  return putItem(backend, { pk, sk: listItemRow(atMs, event.token) }, event);
}

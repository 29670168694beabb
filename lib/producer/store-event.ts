import type { Backend } from "../aws/backend.js";
import { type NewEvent, writeEvent } from "../aws/write-event.js";
import { type Address, tableKey } from "../format/address.js";
import type { Head } from "../format/rows.js";
import { isWaiting } from "../policies/head.js";
import { isOlder } from "../policies/order.js";
import { ensureTimer } from "./ensure-timer.js";
import type { Outcome } from "./offer.js";

/** Publishes into a row that holds one event. */
export async function storeEvent(backend: Backend, address: Address, event: NewEvent): Promise<Outcome> {
  const key = tableKey(address);
  const head = (await writeEvent(backend, key, event)) ?? (await backend.table.get<Head>(key));
  // An event that was turned away relies on the one that waits, whose publisher may have died before sending.
  if (isWaiting(head)) await ensureTimer(backend, address, head, event.token);

  if (head?.token === event.token) return "accepted";
  if (backend.job.policy.kind === "unique") return isOlder(event.order, head ?? {}) ? "outdated" : "duplicate";
  // With no order to be turned away by, it met its own write, which the SDK repeated.
  return Object.keys(event.order).length === 0 ? "accepted" : "outdated";
}

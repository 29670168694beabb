// The second half of a publish to a set: the head learns of the new items, and gets a timer.
import type { Backend } from "../../aws/backend.js";
import { type Address, tableKey } from "../../format/address.js";
import { isWaiting } from "../../format/rows.js";
import { notify } from "../head.js";
import { ensureTimer } from "../timers.js";

/** Call it after items have been written, `added` of them new. `windowMs` is the newest event's own window. */
export async function notifySet(backend: Backend, address: Address, added: number, windowMs?: number): Promise<void> {
  const token = backend.runtime.newId();
  const { row: head } = await notify(backend, tableKey(address), { token, added, windowMs });
  if (isWaiting(head)) await ensureTimer(backend, address, head, token);
}

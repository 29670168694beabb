// What an operator, or a publisher's `cancel`, does to a head that holds its one event.
import type { Backend } from "../../aws/backend.js";
import { KEY_ROW, tableKey } from "../../format/address.js";
import type { DeadLetter } from "../../format/messages.js";
import { type Head, isWaiting, type WaitingHead } from "../../format/rows.js";
import { cancel, publish } from "../head.js";
import { leaveQueue } from "../limiter/wait-queue.js";
import { CANCELLED_PREFIX, isLeased } from "../state.js";
import type { NewEvent } from "../stored-event.js";
import { addTimer, ensureTimer } from "../timers.js";
import type { Backlog } from "./backlog.js";
import type { CancelResult, Redriven } from "./driver.js";

export async function cancelEvent({ backend, address }: Backlog, [seen]: WaitingHead[]): Promise<CancelResult> {
  const { table, runtime } = backend;
  const token = CANCELLED_PREFIX + runtime.newId();
  let head: Head | undefined = seen;
  let parking: Head["parking"];
  while (isWaiting(head) && head.token === seen?.token) {
    parking = head.parking;
    head = (await cancel(backend, head, token)) ?? (await table.get<Head>(head));
  }

  const isCancelled = head?.token === token;
  // A head that was leased still waits, and has no TTL. It must not depend on a timer that may have been purged.
  if (isCancelled && isWaiting(head)) await addTimer(backend, address, head);
  if (parking && parking.id !== head?.parking?.id) await leaveQueue(backend, parking);
  return {
    cancelled: isCancelled ? 1 : 0,
    replaced: !isCancelled && isWaiting(head) && head.event !== undefined ? 1 : 0,
    running: isLeased(head, runtime.clock.now()),
  };
}

export async function redriveEvent(
  backend: Backend,
  deadLetter: DeadLetter,
  event: NewEvent,
  dryRun: boolean,
): Promise<Redriven> {
  const key = tableKey(deadLetter);
  let head = await backend.table.get<Head>(key);
  // The head of one event can never have held a newer one, so it does not matter that its TTL has removed it.
  const isForgotten = !head && deadLetter.row !== KEY_ROW;
  if (isForgotten || (head?.token === deadLetter.token && !isWaiting(head))) {
    if (dryRun) return "redriven";
    head = (await publish(backend, key, isForgotten ? { ...event, redriveOf: undefined } : event)).row;
  }
  if (head?.token === deadLetter.token) return "unsettled";
  // Whoever wrote what waits, an earlier redrive or a newer publish, may have died before sending its timer.
  if (!dryRun && isWaiting(head)) await ensureTimer(backend, deadLetter, head, event.token);
  return head?.token === event.token ? "redriven" : "superseded";
}

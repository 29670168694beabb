// What an operator, or a publisher's `cancel`, does to a head that holds its one event.
import type { Backend } from "../../aws/backend.js";
import { KEY_ROW, tableKey } from "../../format/address.js";
import { type Head, isWaiting, type WaitingHead } from "../../format/rows.js";
import { rulesOf } from "../../policies/index.js";
import { cancel, endRetryWait, flush, writeEvent } from "../head.js";
import { leaveQueueIfPossible } from "../limiter/wait-queue.js";
import { rewriteHead } from "../races.js";
import { CANCELLED_PREFIX, dueOf, isHeldForRetry, isLeased } from "../state.js";
import type { NewEvent } from "../stored-event.js";
import { addTimer, ensureTimer } from "../timers.js";
import type { Backlog } from "./backlog.js";
import type { CancelResult, DeadEventRef, FlushResult, Redriven } from "./driver.js";

export async function cancelEvent({ backend, address }: Backlog, [seen]: WaitingHead[]): Promise<CancelResult> {
  const { runtime } = backend;
  const token = CANCELLED_PREFIX + runtime.newId();
  let parking: Head["parking"];
  const head = await rewriteHead(backend, seen, async (current) => {
    if (current.token !== seen?.token) return current;
    parking = current.parking;
    return cancel(backend, current, token);
  });

  const isCancelled = head?.token === token;
  // A head that was leased still waits, and has no TTL. It must not depend on a timer that may have been purged.
  if (isCancelled && isWaiting(head)) await addTimer(backend, address, head);
  if (parking && parking.id !== head?.parking?.id) await leaveQueueIfPossible(backend, parking);
  return {
    cancelled: isCancelled ? 1 : 0,
    replaced: !isCancelled && isWaiting(head) && head.event !== undefined ? 1 : 0,
    running: isLeased(head, runtime.clock.now()),
  };
}

export async function flushEvent({ backend, address, head: headAsRead }: Backlog): Promise<FlushResult> {
  const { clock } = backend.runtime;
  // If the head's only event is running, a flush would stay in the head, and cut short the backoff after that run.
  const hasNothingWaiting = (head: Head) => isLeased(head, clock.now()) && head.openedBy === undefined;
  const head = await rewriteHead(backend, headAsRead, async (current) =>
    hasNothingWaiting(current) ? current : flush(backend, current),
  );
  const isFlushed = isWaiting(head) && !hasNothingWaiting(head);
  if (isFlushed) await addTimer(backend, address, head);
  return { flushed: isFlushed ? 1 : 0, running: isLeased(head, clock.now()) };
}

export async function endEventRetries({ backend, address, head: headAsRead }: Backlog): Promise<FlushResult> {
  const { clock } = backend.runtime;
  const waitsToRetry = (head: Head) =>
    isHeldForRetry(head, clock.now()) || (head.attempts !== undefined && head.dueAtMs !== undefined);
  if (!headAsRead || !(headAsRead.attempts || waitsToRetry(headAsRead))) return { flushed: 0, running: false };

  const head = await rewriteHead(backend, headAsRead, async (current) =>
    waitsToRetry(current) ? endRetryWait(backend, current) : current,
  );
  const running = isLeased(head, clock.now());
  if (!isWaiting(head) || (running && !waitsToRetry(headAsRead))) return { flushed: 0, running };
  await addTimer(backend, address, head);
  return { flushed: dueOf(rulesOf(backend.job), head).atMs <= clock.now() ? 1 : 0, running };
}

export async function redriveEvent(
  backend: Backend,
  deadLetter: DeadEventRef,
  event: NewEvent,
  dryRun: boolean,
): Promise<Redriven> {
  const key = tableKey(deadLetter);
  let head = await backend.table.get<Head>(key);
  // The head of one event can never have held a newer one, so it does not matter that its TTL has removed it.
  const isForgotten = !head && deadLetter.row !== KEY_ROW;
  if (isForgotten || (head?.token === deadLetter.token && !isWaiting(head))) {
    if (dryRun) return "redriven";
    head = (await writeEvent(backend, key, isForgotten ? { ...event, redriveOf: undefined } : event)).row;
  }
  if (head?.token === deadLetter.token) return "unsettled";
  // Whoever wrote what waits, an earlier redrive or a newer publish, may have died before sending its timer.
  if (!dryRun && isWaiting(head)) await ensureTimer(backend, deadLetter, head, event.token);
  return head?.token === event.token ? "redriven" : "superseded";
}

// A run that must wait is parked: its head says so, and it has an entry in a wait queue in place of a timer. The wait
// queue has a head of its own, whose timer starts the dispatcher.
import type { Backend } from "../../aws/backend.js";
import { all, equals } from "../../aws/expression.js";
import {
  type Address,
  ENTRY_PREFIX,
  PAUSED_QUEUE,
  positionAt,
  SCHEDULED_QUEUE,
  type TableKey,
  tableKey,
  waitQueueAddress,
} from "../../format/address.js";
import { type Costs, decodeCosts, encodeCosts, type QueueEntry } from "../../format/limiter-rows.js";
import { type Head, isWaiting, LIMITER_FORMAT, type Parking } from "../../format/rows.js";
import type { JobSettings } from "../../job/settings.js";
import { together } from "../../support/collections.js";
import { notify } from "../head.js";
import { ensureTimer } from "../timers.js";
import type { Refusal } from "./admit.js";
import { openLimitState } from "./capacity.js";
import { readLimits } from "./limit-store.js";
import { type Charge, chargesOf, queuesFor } from "./limits.js";
import { readStop, type Stop } from "./pause.js";

/** An entry that is yet to be written. `parking` and `position` go into the run's head first. */
export interface NewEntry {
  parking: Parking;
  position: string | undefined;
  costs: Costs;
}

export function entryAtLimit(
  backend: Backend,
  { keyId }: Address,
  head: Head,
  costs: Costs,
  refusal: Refusal,
): NewEntry {
  const { queue, tenantQueue } = queuesFor(backend.job, chargesOf(backend.job, keyId, costs));
  const { kind: reason, title: limit } = refusal.charge.limit;
  const position = positionOf(backend, head);
  const parking = newParking(backend, tenantQueue, position, { line: queue, reason, limit, untilMs: refusal.untilMs });
  return { parking, position, costs };
}

export function entryAtStop(backend: Backend, head: Head, { reason, untilMs }: Stop): NewEntry {
  const position = positionOf(backend, head);
  const why = { line: PAUSED_QUEUE, reason, untilMs: Number.isFinite(untilMs) ? untilMs : 0 };
  return { parking: newParking(backend, "", position, why), position, costs: {} };
}

/** The scheduled runs are sorted by their times. */
export function scheduledEntry(backend: Backend, untilMs: number): NewEntry {
  const parking = newParking(backend, "", positionAt(untilMs), { line: SCHEDULED_QUEUE, reason: "calendar", untilMs });
  return { parking, position: undefined, costs: {} };
}

/** A run that is parked again keeps the position of its first parking. */
const positionOf = ({ runtime }: Backend, head: Head): string => head.position ?? positionAt(runtime.clock.now());

function newParking({ runtime }: Backend, tenantQueue: string, position: string, why: Omit<Parking, "id" | "sk">) {
  const id = runtime.newId();
  return { id, sk: `${ENTRY_PREFIX}${tenantQueue}#${position}.${id}`, ...why };
}

function entryKey({ job }: Backend, { line, sk }: Parking): TableKey {
  return { ...tableKey(waitQueueAddress(job.name, line)), sk };
}

export function chargesOfEntry(job: JobSettings, { keyId, demand }: QueueEntry): Charge[] {
  return chargesOf(job, keyId, decodeCosts(demand));
}

/** Call it once the head has the parking. Until this resolves, the head still needs the message that parked it. */
export async function joinQueue(
  backend: Backend,
  { keyId, row }: Address,
  { parking, costs }: NewEntry,
): Promise<void> {
  const set = {
    format: LIMITER_FORMAT,
    token: parking.id,
    lastAtMs: backend.runtime.clock.now(),
    keyId,
    row,
    demand: encodeCosts(costs),
    dueAtMs: parking.line === SCHEDULED_QUEUE ? parking.untilMs : undefined,
  };
  await backend.table.update<QueueEntry>(entryKey(backend, parking), { set }, all());
  await ensureDispatch(backend, parking, chargesOf(backend.job, keyId, costs));
}

/** Returns whether the parked run has its entry. If so, it resolves once a dispatch round is bound to find the entry. */
export async function isInQueue(backend: Backend, parking: Parking): Promise<boolean> {
  const entry = await backend.table.get<QueueEntry>(entryKey(backend, parking));
  if (entry) await ensureDispatch(backend, parking, chargesOfEntry(backend.job, entry));
  return entry !== undefined;
}

/** For a run that no longer waits in its queue. */
export async function leaveQueue(backend: Backend, parking: Parking): Promise<void> {
  const { table } = backend;
  const key = entryKey(backend, parking);
  const isThere = equals("token", parking.id);
  if (parking.limit !== undefined) {
    // The queue may be asleep until there is capacity for this very run. Only a dispatch round can find that out.
    const hasLeft = await table.update<QueueEntry>(key, { set: { hasLeft: true } }, isThere);
    if (hasLeft) await ensureDispatch(backend, parking, []);
  } else if (await table.delete(key, isThere)) {
    // With the entry gone, nobody else would notice if this run's consumer had died halfway through waking the queue.
    const address = waitQueueAddress(backend.job.name, parking.line);
    await finishWaking(backend, address, await table.get<Head>(tableKey(address)));
  }
}

/**
 * Returns whether the queue has been woken since its last round began. If so, it sees that the queue has a timer, since
 * whoever woke it may have died before sending one.
 */
async function finishWaking(backend: Backend, address: Address, head: Head | undefined): Promise<boolean> {
  if (!isWaiting(head) || head.openedBy === undefined) return false;
  await ensureTimer(backend, address, head, backend.runtime.newId());
  return true;
}

/** Makes a wait queue's head due now, and sees that it has a timer. */
export async function wakeQueue(backend: Backend, queue: string): Promise<void> {
  const address = waitQueueAddress(backend.job.name, queue);
  const token = backend.runtime.newId();
  const { row: head } = await notify(backend, tableKey(address), { token, added: 0, format: LIMITER_FORMAT });
  if (isWaiting(head)) await ensureTimer(backend, address, head, token);
}

/** A run whose entry has been written or changed. */
interface Joiner {
  parking: Parking;
  charges: Charge[];
}

/** Wakes the run's wait queue, unless its next round comes early enough anyway. So most runs of a backlog only read. */
function ensureDispatch(backend: Backend, parking: Parking, charges: Charge[]): Promise<unknown> {
  const { runtime, table, wiring, job } = backend;
  const queue = parking.line;
  const address = waitQueueAddress(job.name, queue);
  const id = `wait queue ${wiring.table} ${job.name} ${queue}`;
  return together(runtime.memory.sharedCalls, id, { parking, charges }, async (joiners) => {
    const head = await table.get<Head>(tableKey(address));
    if (await finishWaking(backend, address, head)) return joiners;
    const sleepsUntilMs = head?.lease === undefined ? head?.dueAtMs : undefined;
    const isInTime = sleepsUntilMs !== undefined && (await wakesInTime(backend, queue, sleepsUntilMs, joiners));
    if (!isInTime) await wakeQueue(backend, queue);
    return joiners;
  });
}

/** Whether a wait queue that sleeps until `sleepsUntilMs` wakes in time for these runs. Read its head first. */
async function wakesInTime(
  backend: Backend,
  queue: string,
  sleepsUntilMs: number,
  joiners: Joiner[],
): Promise<boolean> {
  const { job, runtime } = backend;
  if (queue === SCHEDULED_QUEUE) return joiners.every(({ parking }) => sleepsUntilMs <= parking.untilMs);
  if (queue === PAUSED_QUEUE) return sleepsUntilMs <= ((await readStop(backend))?.untilMs ?? 0);

  // A run cannot start before the runs ahead of it, so it is enough that the queue waits at one of the run's limits.
  const rows = await readLimits(backend, [...new Set(joiners.flatMap(({ charges }) => charges.map(({ pk }) => pk)))]);
  const queueWaitsAt = ({ pk, limit }: Charge) =>
    openLimitState(rows.get(pk)?.state, limit, runtime.clock.now()).waiters.some(
      (waiter) => waiter.job === job.name && waiter.queue === queue,
    );
  return joiners.every(({ charges }) => charges.some(queueWaitsAt));
}

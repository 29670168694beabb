// How others tell a job's dispatcher that it has something to look at.
import { type Backend, repeatInPlaceOfSdk } from "../../../aws/backend.js";
import { all, equals, missing, present } from "../../../aws/expression.js";
import { sendToHead } from "../../../aws/queue.js";
import { DISPATCHER, hash, type TableKey, waitQueueAddress } from "../../../format/address.js";
import {
  ANNOUNCEMENT_PREFIX,
  type Announcement,
  type DispatcherRow,
  decodePointers,
  dispatcherKey,
  type Pointer,
} from "../../../format/dispatcher-rows.js";
import { DISPATCHER_FORMAT, type Parking, ttlAt } from "../../../format/rows.js";
import { RETENTION_MS } from "../../../job/limits.js";
import { groupBy, inParallel, together } from "../../../support/collections.js";
import { delaySeconds } from "../../timer-record.js";
import { positionIn, timeOf } from "../entries.js";
import { LimitStore } from "../limit-store.js";
import type { LimitAt } from "../limits.js";
import { LAPSE_MS, waiterOf } from "../waiters.js";

/** Announcements and pages must outlive any wait. Their TTL of two years is only for those that a late write leaves behind. */
export const INDEX_TTL_MS = 63_072_000_000;

/** In place of a row's or a hold's id: every wait queue is to be looked at again. */
export const EVERY_BLOCKER = "*";
/** A timer is for a whole second, so a round can come this much after a waiter is due. */
const TIMER_STEP_MS = 1000;

/** A run whose entry has been written, or marked as having left. */
export interface ChangedEntry {
  parking: Parking;
  /** When the run arrived, if it has only now joined. Otherwise its queue is announced as of now. */
  arrivedAtMs?: number;
  /** Rows of limits that the run needs. */
  rows: LimitAt[];
  hasLeft?: boolean;
}

const readRow = ({ table, job }: Backend) => table.get<DispatcherRow>(dispatcherKey(job.name));

/** Resolves once a round is bound to find the entry in time. Most runs of a backlog only read for that. */
export async function ensureDispatch(backend: Backend, changed: ChangedEntry): Promise<void> {
  const { runtime, wiring, job } = backend;
  await together(runtime.memory.sharedCalls, `dispatch ${wiring.table} ${job.name}`, changed, async (entries) => {
    const before = await readRow(backend);
    const known = isAsleep(before, runtime.clock.now()) ? decodePointers(before.pointers) : [];
    const unknown = entries.filter((entry) => !isBehindKnownEntry(known, entry));
    if (unknown.length === 0) return entries;
    await inParallel(
      groupBy(unknown, ({ parking }) => parking.line),
      (ofQueue) => {
        const sinceMs = Math.min(...ofQueue.map(({ arrivedAtMs }) => arrivedAtMs ?? runtime.clock.now()));
        return announceOnce(backend, before, ofQueue[0].parking.line, sinceMs);
      },
    );
    // In this order: a round that begins after the first of these reads finds the announcements.
    const row = await readRow(backend);
    if (!(await comesInTime(backend, row, unknown))) await requestRound(backend, row);
    return entries;
  });
}

/**
 * Whether the dispatcher waits for a round that is not overdue. Only then can its row be relied on: a round under way may
 * drop a pointer, and the message of an overdue one may be stuck in an invocation that has died.
 */
function isAsleep(row: DispatcherRow | undefined, nowMs: number): row is DispatcherRow & { dueAtMs: number } {
  if (row?.dueAtMs === undefined || row.leaseUntilMs !== undefined) return false;
  return Math.min(row.dueAtMs, row.timer?.firesAtMs ?? Infinity) + LAPSE_MS > nowMs;
}

/** Whether one of the pointers is to an earlier entry of the same queue. */
function isBehindKnownEntry(pointers: Pointer[], { parking, hasLeft }: ChangedEntry): boolean {
  const position = positionIn(parking);
  return pointers.some(
    ({ queue, isCurrent, first = "~" }) =>
      queue === parking.line && isCurrent && (hasLeft ? first < position : first <= position),
  );
}

/** A run cannot start before a waiter that is ahead of it at one of its limits, so that waiter's round will do. */
async function comesInTime(backend: Backend, row: DispatcherRow | undefined, entries: ChangedEntry[]) {
  if (!isAsleep(row, backend.runtime.clock.now())) return false;
  const { dueAtMs } = row;
  const store = new LimitStore(backend);
  await store.load(entries.flatMap(({ rows }) => rows));
  return entries.every(({ parking, rows }) =>
    rows.some((limitRow) => {
      const waiter = waiterOf(store.stateOf(limitRow), backend.job.name);
      if (!waiter || waiter.fromMs > backend.runtime.clock.now()) return false;
      // A waiter that was due before the next round is one that the dispatcher has forgotten, or is about to be woken for.
      if (waiter.dueAtMs + TIMER_STEP_MS < dueAtMs) return false;
      const positionMs = timeOf(positionIn(parking));
      if (waiter.queue === parking.line) return waiter.positionMs <= positionMs;
      // In a bucket, the turns of the waiter's tenant in other jobs put it back, as far as its `maxOrderMs`.
      const canFallBack = limitRow.limit.isShared && limitRow.limit.scope === "job" && backend.job.has?.tenant;
      return Math.max(waiter.orderMs, canFallBack ? (waiter.maxOrderMs ?? Infinity) : 0) <= positionMs;
    }),
  );
}

/** In a burst, many consumers announce one queue before the next round. All but the first only read. */
async function announceOnce(backend: Backend, row: DispatcherRow | undefined, queue: string, sinceMs: number) {
  const afterRoundId = row?.leaseUntilMs === undefined ? (row?.roundId ?? NO_ROUND) : undefined;
  const existing = afterRoundId && (await backend.table.get<Announcement>(keyOf(backend, { queue })));
  if (!existing || existing.afterRoundId !== afterRoundId) await announce(backend, { queue, afterRoundId }, sinceMs);
}

type Subject = Pick<Announcement, "queue" | "blockerId" | "afterRoundId">;

function keyOf({ job }: Backend, { queue, blockerId = "" }: Subject): TableKey {
  return { ...dispatcherKey(job.name), sk: ANNOUNCEMENT_PREFIX + (queue ?? hash(blockerId)) };
}

/**
 * A round deletes an announcement only if it still has the token that the round read. So each try has a token of its
 * own: a try that timed out may land on top of a newer announcement, and must not put back a token that has been read.
 */
export async function announce(backend: Backend, about: Subject, sinceMs = 0): Promise<void> {
  const { table, runtime } = backend;
  const key = keyOf(backend, about);
  const ttl = ttlAt(runtime.clock.now() + INDEX_TTL_MS);
  await repeatInPlaceOfSdk(backend, () => {
    const set = { format: DISPATCHER_FORMAT, token: runtime.newId(), ...about, ttl };
    return table.tryUpdate<Announcement>(key, { set, setIfMissing: { sinceMs } }, all());
  });
}

/** Puts these wait queues into the index, whether or not they are there already, and asks for a round. */
export async function announceQueues(backend: Backend, queues: string[]): Promise<void> {
  await inParallel(queues, (queue) => announce(backend, { queue }));
  await requestRound(backend, await readRow(backend));
}

/** Resolves once a round is bound to begin after `row` was read. */
async function requestRound(backend: Backend, row: DispatcherRow | undefined): Promise<void> {
  const { table, runtime, job } = backend;
  if (!row) {
    // Release 0.2 drops a message whose row does not exist.
    const set = { format: DISPATCHER_FORMAT, ttl: ttlAt(runtime.clock.now() + RETENTION_MS) };
    await table.update<DispatcherRow>(dispatcherKey(job.name), { set }, missing("format"));
  }
  if (row && isInRound(row, runtime.clock.now()) && (row.again || (await askForAnotherRound(backend, row)))) return;
  await sendWake(backend, { afterRoundId: row?.roundId ?? NO_ROUND });
}

/** Stands for the id of the last round, where none has begun yet. */
const NO_ROUND = "-";

export const isInRound = ({ leaseUntilMs = 0 }: DispatcherRow, nowMs: number): boolean => leaseUntilMs > nowMs;

/** Has the round under way followed by another. Returns false if that round has ended meanwhile. */
export async function askForAnotherRound(
  backend: Backend,
  row: DispatcherRow,
  also: Pick<DispatcherRow, "isTimerSpent"> = {},
): Promise<boolean> {
  // The timer comes first, since whoever finds `again` relies on it.
  if (!row.again) await sendLeaseEndTimer(backend, row);
  const isSameRound = all(equals("roundId", row.roundId), present("leaseUntilMs"));
  return (await backend.table.update<DispatcherRow>(row, { set: { again: true, ...also } }, isSameRound)) !== undefined;
}

export const leaseEndTimerId = ({ roundId }: DispatcherRow): string => `${roundId}.end`;

/** Starts the next round if this one dies. Its own message comes again only after the visibility timeout, if at all. */
export function sendLeaseEndTimer(backend: Backend, row: DispatcherRow): Promise<void> {
  const delay = delaySeconds(row.leaseUntilMs ?? 0, backend.runtime.clock.now());
  return sendTimer(backend, leaseEndTimerId(row), Math.max(1, delay));
}

/** A timer starts a round if the dispatcher's row has recorded its id, or if the last round was cut short. */
export function sendTimer(backend: Backend, id: string, delay: number): Promise<void> {
  return sendToHead(
    backend,
    { type: "timer", ...waitQueueAddress(backend.job.name, DISPATCHER), token: "", id },
    delay,
  );
}

interface Wake {
  job?: string;
  blockerId?: string;
  /** The message is dropped if a later round has begun. */
  afterRoundId?: string;
}

export function sendWake(backend: Backend, { job = backend.job.name, blockerId = "", afterRoundId = "" }: Wake) {
  const address = waitQueueAddress(job, DISPATCHER);
  return sendToHead(
    backend,
    { type: "wake", ...address, token: afterRoundId, id: backend.runtime.newId(), blockerId },
    0,
  );
}

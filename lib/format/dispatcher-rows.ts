// The rows of a job's dispatcher, which all have one partition key. docs/internals/limiter.md shows how they fit together.
import { DISPATCHER, type TableKey, tableKey, waitQueueAddress } from "./address.js";
import type { Stored } from "./rows.js";

export const dispatcherKey = (job: string): TableKey => tableKey(waitQueueAddress(job, DISPATCHER));

/** The sort keys of announcements, of pages whose pointers sleep until a time, and of the pages of a group. */
export const ANNOUNCEMENT_PREFIX = "new#";
export const SLEEP_PREFIX = "sleep#";
export const groupPrefix = (group: string): string => `group#${group}#`;

export interface DispatcherRow extends Stored {
  /** The id of the last round that began. */
  roundId?: string;
  /** The end of that round's lease. If it is still here after that time, the round was cut short. */
  leaseUntilMs?: number;
  /** Another round must follow at once. During a round, it also says that a timer for the end of the lease has been sent. */
  again?: true;
  /** When the next round is due. Without it nothing waits, and the row has a TTL. */
  dueAtMs?: number;
  /** The one timer that starts a round. Any other is dropped. */
  timer?: { id: string; firesAtMs: number };
  /** That timer, or the one that the last round sent, came during that round. The next round must not wait for it. */
  isTimerSpent?: true;

  /** The first pointers of the index, as `encodePointers` returned them. */
  pointers?: string;
  /** The index has more pointers, in pages. */
  hasPages?: boolean;
  /** A hash of the job's limits. When a deploy changes them, `generation` rises, which wakes every pointer. */
  limitsHash?: string;
  generation?: number;
  /** Until this time, a round that was cut short may still delete entries. */
  unsureUntilMs?: number;
}

/** Asks the next round to look at a wait queue, or at the runs that a limit's row or a hold has stopped blocking. */
export interface Announcement extends Stored {
  /** A new id at every try of a write. */
  token: string;
  queue?: string;
  /** When the first run that announced the queue had arrived. */
  sinceMs?: number;
  blockerId?: string;
  /** The last round that had ended when this was written, if none was under way. That round has not seen it. */
  afterRoundId?: string;
}

/** Pointers that did not fit the dispatcher's row. A page is written once, and deleted by the round that reads it. */
export interface Page extends Stored {
  pointers: string;
  /** The least `wakeMs` of pointers that sleep, or the least `orderMs` of a group's. The sort key has it too. */
  firstMs: number;
}

/** Stands for a wait queue in the dispatcher's index, or with no `queue` for the pages of a group. */
export interface Pointer {
  queue?: string;
  /** Names the limit's row or the hold that last blocked the queue, if that blocks other queues too. */
  group?: string;
  /** The order of the queue's first run. */
  orderMs: number;
  /** The queue's first run cannot start before this time, so no round reads it sooner. */
  wakeMs: number;
  /** The position of that run's entry. Once the entry has gone, the queue has a newer pointer, and this one is stale. */
  first?: string;
  /** The pointer has been in the dispatcher's row since a round last read the queue, so it cannot be stale. */
  isCurrent?: boolean;
}

type StoredPointer = [queue: string, group: string, orderMs: number, wakeMs: number, first: string, isCurrent: number];

export function encodePointers(pointers: Pointer[]): string {
  const stored = pointers.map(({ queue = "", group = "", orderMs, wakeMs, first = "", isCurrent }): StoredPointer => {
    return [queue, group, orderMs, wakeMs, first, isCurrent ? 1 : 0];
  });
  return JSON.stringify(stored);
}

export function decodePointers(json = "[]"): Pointer[] {
  return JSON.parse(json).map(([queue, group, orderMs, wakeMs, first, isCurrent]: StoredPointer) => ({
    queue: queue || undefined,
    group: group || undefined,
    orderMs,
    wakeMs,
    first: first || undefined,
    isCurrent: isCurrent === 1,
  }));
}

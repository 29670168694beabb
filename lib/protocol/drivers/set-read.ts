// Which of a set's items a run takes.
import type { Backend } from "../../aws/backend.js";
import type { Head, Item } from "../../format/rows.js";
import { MAX_BATCH_BYTES, storeBudgetMs } from "../../job/limits.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder } from "../../policies/order.js";
import { maxRunSize } from "../../policies/search.js";
import { readItems } from "./items.js";

/** How the three layouts of a set differ in a run. */
export interface SetLayout {
  /** No item may run, or be removed, before those ahead of it. */
  isOrdered?: true;
  /** The sort key after which reading starts. Without it, reading starts at the first item. */
  startsAfter?(head: Head): string | undefined;
  /** Whether a run can take none of the items behind this one, which is not due yet. */
  endsReading(waiting: Item, head: Head, nowMs: number): boolean;
  /** The order in which the handler gets the items. Without it, that of their sort keys. */
  sort?(items: Item[]): Item[];
  /** Called once an item's failed attempt is stored, with the time of its retry. */
  afterFailure?(backend: Backend, item: Item, dueAtMs: number): Promise<void>;
}

export interface ReadyItems {
  /** In the order in which they were read. */
  items: Item[];
  /** More were ready than one run may take. */
  hasMore: boolean;
  /** When each item is due that was passed over. */
  dueTimesMs: number[];
  /** Set if a batch's run takes nothing because all its events wait for their own times: how many, and the first time. */
  notDue?: { count: number; runByMs: number };
}

/** Half of what a partition takes, since its publishers need the rest. */
const WRITE_UNITS_PER_MS = 0.5;
/** The time that is allowed for each item of an ordered set, whose items are removed one after another. */
const MS_PER_WRITE = 8;

/** Reads the items that are due: as many as one run may take, and as their results can be stored for in time. */
export async function readReadyItems(backend: Backend, head: Head, layout: SetLayout): Promise<ReadyItems> {
  const { job, runtime } = backend;
  const nowMs = runtime.clock.now();
  const budgetMs = storeBudgetMs(job);
  const { batch } = rulesOf(job);
  const maxItems = Math.min(
    maxRunSize(head.search, batch?.maxSize ?? 1),
    layout.isOrdered ? budgetMs / MS_PER_WRITE : Infinity,
  );
  const maxUnits = Math.min(budgetMs * WRITE_UNITS_PER_MS, MAX_BATCH_BYTES / 1024 + maxItems);
  const items: Item[] = [];
  const dueTimesMs: number[] = [];
  let units = 0;
  let hasMore = false;
  // The head's times can outlive the events that they came from, which may have been cancelled or taken by an earlier
  // run. So unless the head is due for good, a batch runs only once an item is found that does not wait for its own time.
  let isDue = head.dueSinceMs !== undefined;
  const notDue = { count: 0, runByMs: Infinity };

  for await (const item of readItems(backend, head.pk, Math.floor(maxItems) + 1, layout.startsAfter?.(head))) {
    const { dueAtMs = 0 } = item;
    const goesAlong = batch !== undefined && !item.attempts;
    if (dueAtMs > nowMs && !goesAlong) {
      dueTimesMs.push(dueAtMs);
      if (layout.endsReading(item, head, nowMs)) break;
      continue;
    }
    // An item that has replaced another also stands for that one's time, which only the head knows.
    if (dueAtMs <= nowMs || (item.count ?? 1) > 1 || item.isolated) isDue = true;
    notDue.count++;
    notDue.runByMs = Math.min(notDue.runByMs, dueAtMs);

    units += writeUnitsOf(item);
    const [first] = items;
    const isFull = items.length >= maxItems || units > maxUnits;
    if (first && (isFull || first.isolated || item.isolated)) hasMore = true;
    if (!hasMore) items.push(item);
    else if (isDue) break;
  }
  return isDue || items.length === 0
    ? { items, dueTimesMs, hasMore }
    : { items: [], dueTimesMs, hasMore: false, notDue };
}

/** What it costs to remove an item: a unit for each KB of its row, and one for a tombstone. */
function writeUnitsOf(item: Item): number {
  const OTHER_ATTRIBUTES_BYTES = 500;
  return Math.ceil((Buffer.byteLength(item.event) + OTHER_ATTRIBUTES_BYTES) / 1024) + (hasOrder(item) ? 1 : 0);
}

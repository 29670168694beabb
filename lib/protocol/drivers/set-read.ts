// Which of a set's items a run takes.
import type { Backend } from "../../aws/backend.js";
import type { Head, Item, WaitingHead } from "../../format/rows.js";
import { eventIdOf } from "../../format/tokens.js";
import { MAX_BATCH_BYTES, storeBudgetMs } from "../../job/limits.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder } from "../../policies/order.js";
import { maxRunSize } from "../../policies/search.js";
import { isBurstWaiting, timingOfItem } from "../batch-timing.js";
import { readItems } from "./items.js";

/** How the three layouts of a set differ in a run. */
export interface SetLayout {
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
  /** Those of the items that have the id of an earlier one, as when two deliveries have stored an event at the same time. */
  copies: Set<Item>;
  /** More were ready than one run may take. */
  hasMore: boolean;
  /**
   * When to come back for items that the run leaves: the time of each that was passed over for its backoff or its delay
   * and, if the run takes nothing, the end of each window that the head does not know of.
   */
  dueTimesMs: number[];
  /** Set if a batch's run takes nothing, because none of its items is a reason to run. */
  notDue?: {
    /** How many items could have gone along. */
    itemCount: number;
    /** The earliest of their own times, or Infinity. */
    runByMs: number;
    /** Some wait for a window that is still open. */
    burstWaits: boolean;
  };
}

/** Half of what a partition takes, since its publishers need the rest. */
const WRITE_UNITS_PER_MS = 0.5;
/** The time that is allowed for each item of an ordered set, whose items are removed one after another. */
const MS_PER_WRITE = 8;
/** A run drops this many copies at most, since it must have the time to remove them. */
const MAX_COPIES = 50;

/**
 * Reads the items that a run takes. It takes no more than the job allows, and no more than it can store the results of
 * in time. A batch takes along items that are not due yet, but takes nothing unless at least one item is due. So the
 * reading goes on past a full run until it finds such an item.
 */
export async function readReadyItems(backend: Backend, head: WaitingHead, layout: SetLayout): Promise<ReadyItems> {
  const { job, runtime } = backend;
  const nowMs = runtime.clock.now();
  const budgetMs = storeBudgetMs(job);
  const rules = rulesOf(job);
  const { batch, isOrdered } = rules;
  const maxItems = Math.min(
    maxRunSize(head.search, batch?.maxSize ?? 1),
    isOrdered ? budgetMs / MS_PER_WRITE : Infinity,
  );
  const maxUnits = Math.min(budgetMs * WRITE_UNITS_PER_MS, MAX_BATCH_BYTES / 1024 + maxItems);
  const items: Item[] = [];
  const copies = new Set<Item>();
  const takenIds = new Set<string>();
  const dueTimesMs: number[] = [];
  let units = 0;
  let hasMore = false;
  let isDue = false;
  let isDueIfFull = false;
  /** The items that could be in a run, whether or not this one has room for them. */
  let itemCount = 0;
  let fillsBatch = false;
  let runByMs = Infinity;
  const windowEndsMs: number[] = [];

  for await (const item of readItems(backend, head.pk, firstPageSize(head, maxItems), layout.startsAfter?.(head))) {
    const { dueAtMs = 0 } = item;
    // In a batch, an event's own time is only the latest for its run. A backoff must be waited out.
    const canRunBeforeItsTime = batch !== undefined && !item.attempts;
    if (dueAtMs > nowMs && !canRunBeforeItsTime) {
      dueTimesMs.push(dueAtMs);
      if (layout.endsReading(item, head, nowMs)) break;
      continue;
    }
    if (!hasMore && takenIds.has(eventIdOf(item)) && !isMovedFrom(items, item)) {
      units += writeUnitsOf(item);
      // A copy that is newer than this reading may have followed a cancel of the first, so it is left to the next run.
      hasMore = item.lastAtMs > nowMs || units > maxUnits || copies.size >= MAX_COPIES;
      if (hasMore) continue;
      items.push(item);
      copies.add(item);
      continue;
    }
    itemCount++;
    fillsBatch = batch !== undefined && itemCount >= batch.maxSize;
    if (!isDue) {
      const timing = timingOfItem(rules, head, item, nowMs);
      if (timing.type === "inOwnWindow") windowEndsMs.push(timing.endMs);
      isDueIfFull ||= timing.type === "dueIfFull";
      isDue = timing.type === "due" || (isDueIfFull && fillsBatch);
    }
    if (dueAtMs > nowMs) runByMs = Math.min(runByMs, dueAtMs);

    units += writeUnitsOf(item);
    const [first] = items;
    const isRunFull = items.length - copies.size >= maxItems || units > maxUnits;
    if (first && (isRunFull || first.isolated || item.isolated)) hasMore = true;
    if (hasMore && isDue) break;
    if (hasMore) continue;
    items.push(item);
    takenIds.add(eventIdOf(item));
  }
  if (isDue || items.length === 0) return { items, copies, dueTimesMs, hasMore };
  const burstWaits = isBurstWaiting(rules, { head, isFull: fillsBatch }, nowMs);
  const notDue = { itemCount, runByMs, burstWaits };
  return { items: [], copies: new Set(), dueTimesMs: [...dueTimesMs, ...windowEndsMs], hasMore: false, notDue };
}

/**
 * Whether `moveItem` has made the item from one of these. Such a copy is not dropped: the delete of its original may
 * still land, and the event would then be lost.
 */
function isMovedFrom(items: Item[], { token }: Item): boolean {
  return items.some((earlier) => earlier.token === token);
}

/**
 * How many rows to ask for at first: one more than the run may take, which shows whether more are ready.
 * A set that keeps failing has events that run alone, and a whole page for each would cost the square of their number.
 */
function firstPageSize({ failures = 0 }: Head, maxItems: number): number {
  const keepsFailing = failures >= 2;
  return (keepsFailing ? 1 : Math.floor(maxItems)) + 1;
}

/** What it costs to remove an item: a unit for each KB of its row, and one for a tombstone. */
function writeUnitsOf(item: Item): number {
  const OTHER_ATTRIBUTES_BYTES = 500;
  return Math.ceil((Buffer.byteLength(item.event) + OTHER_ATTRIBUTES_BYTES) / 1024) + (hasOrder(item) ? 1 : 0);
}

// Which of a set's items a run takes.
import type { Backend } from "../../aws/backend.js";
import type { Head, Item, WaitingHead } from "../../format/rows.js";
import { MAX_BATCH_BYTES, storeBudgetMs } from "../../job/limits.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder } from "../../policies/order.js";
import type { Rules } from "../../policies/rules.js";
import { maxRunSize } from "../../policies/search.js";
import { cameDueAtMs, isBurstWaiting, unnotifiedWindowEndMs } from "../batch-timing.js";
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
  /** More were ready than one run may take. */
  hasMore: boolean;
  /** When each item is due that was passed over. */
  dueTimesMs: number[];
  /** Set if a batch's run takes nothing, because none of its items is a reason to run. */
  notDue?: {
    count: number;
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

/** Reads the items that are due: as many as one run may take, and as their results can be stored for in time. */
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
  const dueTimesMs: number[] = [];
  let units = 0;
  let hasMore = false;
  // The head's count can be wrong, as after a cancel during a run. So only the items show whether a batch is full.
  const startsBatch = reasonToRun(rules, { ...head, count: 0 }, nowMs);
  const startsFullBatch = reasonToRun(rules, { ...head, count: batch?.maxSize }, nowMs);
  let isDue = false;
  let isDueIfFull = false;
  let count = 0;
  let runByMs = Infinity;
  const windowEndsMs: number[] = [];

  for await (const item of readItems(backend, head.pk, firstPageSize(head, maxItems), layout.startsAfter?.(head))) {
    const { dueAtMs = 0 } = item;
    const goesAlong = batch !== undefined && !item.attempts;
    if (dueAtMs > nowMs && !goesAlong) {
      dueTimesMs.push(dueAtMs);
      if (layout.endsReading(item, head, nowMs)) break;
      continue;
    }
    count++;
    const windowEndMs = unnotifiedWindowEndMs(rules, head, item, nowMs);
    if (windowEndMs === undefined) {
      isDueIfFull ||= startsFullBatch(item);
      isDue ||= !batch || startsBatch(item) || (isDueIfFull && count >= batch.maxSize);
    } else windowEndsMs.push(windowEndMs);
    if (dueAtMs > nowMs) runByMs = Math.min(runByMs, dueAtMs);

    units += writeUnitsOf(item);
    const [first] = items;
    const isFull = items.length >= maxItems || units > maxUnits;
    if (first && (isFull || first.isolated || item.isolated)) hasMore = true;
    if (!hasMore) items.push(item);
    else if (isDue) break;
  }
  if (isDue || items.length === 0) return { items, dueTimesMs, hasMore };
  const burstWaits = isBurstWaiting(rules, { ...head, count }, nowMs);
  const notDue = { count, runByMs, burstWaits };
  return { items: [], dueTimesMs: [...dueTimesMs, ...windowEndsMs], hasMore: false, notDue };
}

/**
 * How many rows to ask for at first: one more than the run may take, which shows whether more are ready.
 * A set that keeps failing has events that run alone, and a whole page for each would cost the square of their number.
 */
function firstPageSize({ failures = 0 }: Head, maxItems: number): number {
  const keepsFailing = failures >= 2;
  return (keepsFailing ? 1 : Math.floor(maxItems)) + 1;
}

/**
 * The times in a batch's head can outlive the events that they came from, which may have been cancelled or taken along
 * by an earlier run. So a batch runs only if it has an item for which the returned function holds.
 */
function reasonToRun(rules: Rules, head: WaitingHead, nowMs: number): (item: Item) => boolean {
  const burstWaits = isBurstWaiting(rules, head, nowMs);
  const isHeadDue = cameDueAtMs(rules, head, nowMs) !== undefined || (head.firstAtMs !== undefined && !burstWaits);
  return ({ dueAtMs, count = 1, isolated }) => {
    if (head.dueSinceMs !== undefined || isolated) return true;
    // An item that has replaced another also stands for that one's time, which only the head knows.
    if (count > 1 && isHeadDue) return true;
    return dueAtMs === undefined ? !burstWaits : dueAtMs <= nowMs;
  };
}

/** What it costs to remove an item: a unit for each KB of its row, and one for a tombstone. */
function writeUnitsOf(item: Item): number {
  const OTHER_ATTRIBUTES_BYTES = 500;
  return Math.ceil((Buffer.byteLength(item.event) + OTHER_ATTRIBUTES_BYTES) / 1024) + (hasOrder(item) ? 1 : 0);
}

import type { Backend } from "../aws/backend.js";
import { forgetMark } from "../aws/mark.js";
import { runnableAtMs } from "../policies/head.js";
import { sendFor } from "../producer/ensure-timer.js";
import { announceSet } from "../producer/store-item.js";
import { inParallel } from "../support/collections.js";
import type { Line } from "./lines.js";
import type { LongWork } from "./options.js";
import { scanLines } from "./scan.js";
import { OVERDUE_AFTER_MS } from "./waits.js";

export interface RepairOptions extends LongWork {
  /**
   * Leaves alone the rows that are not overdue yet, as suits a repair on a schedule.
   * @default false, since nothing in a row tells whether its timer was purged
   */
  overdueOnly?: boolean;
  /**
   * Counts, and changes nothing.
   * @default false
   */
  dryRun?: boolean;
}

/** The rows of one job that got a new timer. */
export interface JobRepair {
  job: string;
  overdue: number;
  /** Sets whose publisher wrote events and died before it announced them. */
  unannounced: number;
  notYetOverdue: number;
}

/** A second timer is harmless: the first to arrive is marked, and the other gives way. */
export async function repair(backends: readonly Backend[], options: RepairOptions): Promise<JobRepair[]> {
  const { overdueOnly, dryRun, onProgress, signal } = options;
  const none = { overdue: 0, unannounced: 0, notYetOverdue: 0 };
  const results = new Map(backends.map((backend) => [backend, { job: backend.job.name, ...none }]));
  let count = 0;

  await inParallel(await scanLines(backends, options), async (line) => {
    signal?.throwIfAborted();
    const { backend, address, head, items } = line;
    const isOverdue = backend.runtime.clock.now() - dueAtMs(line) > OVERDUE_AFTER_MS;
    if (overdueOnly && !isOverdue) return;
    (results.get(backend) as JobRepair)[!head ? "unannounced" : isOverdue ? "overdue" : "notYetOverdue"]++;
    if (dryRun) return;

    if (head) {
      // The new timer would give way to a mark that points at a purged one.
      await forgetMark(backend, head);
      await sendFor(backend, address, head, backend.runtime.newId());
    } else await announceSet(backend, address, items.length);
    onProgress?.({ stage: "repairing", count: ++count });
  });
  return [...results.values()];
}

function dueAtMs({ backend, head, items }: Line): number {
  if (head) return runnableAtMs(backend.job.policy, head);
  return items.reduce((oldest, item) => Math.min(oldest, item.lastAtMs), Number.POSITIVE_INFINITY);
}

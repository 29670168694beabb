import type { Backend } from "../aws/backend.js";
import { lineOf } from "../format/address.js";
import { rulesOf } from "../policies/index.js";
import { lineBackend } from "../protocol/gate/lines.js";
import type { Backlog } from "../protocol/layouts/find.js";
import { announceItems } from "../protocol/layouts/set.js";
import { stateOf } from "../protocol/state.js";
import { addTimer, forgetTimer } from "../protocol/timers.js";
import { inParallel } from "../support/collections.js";
import type { LongWork } from "./options.js";
import { scan } from "./scan.js";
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

/** A second timer is harmless: the first to arrive is recorded, and the other gives way. */
export async function repair(backends: readonly Backend[], options: RepairOptions): Promise<JobRepair[]> {
  const { overdueOnly, dryRun, onProgress, signal } = options;
  const none = { overdue: 0, unannounced: 0, notYetOverdue: 0 };
  const results = new Map(backends.map((backend) => [backend, { job: backend.job.name, ...none }]));
  const { backlogs, lines } = await scan(backends, options, !overdueOnly);
  const inLine = new Set(lines.flatMap(({ items }) => items.map(({ token }) => token)));
  let count = 0;

  await inParallel([...backlogs, ...lines], async (backlog) => {
    signal?.throwIfAborted();
    const { address, head, items } = backlog;
    const backend = lineOf(address) === undefined ? backlog.backend : lineBackend(backlog.backend);
    const nowMs = backend.runtime.clock.now();
    const state = stateOf(rulesOf(backend.job), head, nowMs);
    // Its line has the timer, and is repaired by itself.
    if (head?.parking && state.name !== "due" && inLine.has(head.parking.id)) return;

    // A run that has left its line usually has a ticket on its way. It gets a timer, and is no cause for alarm.
    const isOverdue = state.name !== "parked" && nowMs - dueAtMs(backlog, state) > OVERDUE_AFTER_MS;
    if (overdueOnly && !isOverdue && state.name !== "parked") return;
    (results.get(backlog.backend) as JobRepair)[!head ? "unannounced" : isOverdue ? "overdue" : "notYetOverdue"]++;
    if (dryRun) return;

    if (head) {
      // The new timer would give way to the record of a purged one.
      const current = await forgetTimer(backend, head);
      await addTimer(backend, address, current ?? head);
    } else await announceItems(backend, address, lineOf(address) === undefined ? items.length : 0);
    onProgress?.({ stage: "repairing", count: ++count });
  });
  return [...results.values()];
}

function dueAtMs({ items }: Backlog, state: ReturnType<typeof stateOf>): number {
  if (state.name === "due") return state.sinceMs;
  return items.reduce(
    (oldest, { lastAtMs }) => (state.name === "settled" ? Math.min(oldest, lastAtMs) : oldest),
    Infinity,
  );
}

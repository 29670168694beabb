import type { Backend } from "../aws/backend.js";
import type { Selector } from "../job/select.js";
import { type Backlog, eventsOf } from "../protocol/drivers/backlog.js";
import type { FlushResult } from "../protocol/drivers/driver.js";
import { driverAt, driverFor } from "../protocol/drivers/index.js";
import { inParallel } from "../support/collections.js";
import type { LongWork } from "./options.js";
import { scan } from "./scan.js";

export type { FlushResult };

export async function flush(backend: Backend, selector: Selector): Promise<FlushResult> {
  const { backlogs } = await driverFor(backend.job).find(backend, selector);
  return forEachBacklog(backlogs, (backlog) => driverAt(backend.job, backlog.address).flush(backlog));
}

/** Ends every backoff and `retryAfter` of the job's keys. A window or a delay is no sign of an outage, and stays. */
export async function flushRetries(backend: Backend, options: LongWork): Promise<FlushResult> {
  const { backlogs } = await scan([backend], options);
  return forEachBacklog(backlogs, (backlog) => {
    options.signal?.throwIfAborted();
    return driverAt(backend.job, backlog.address).endRetries(backlog);
  });
}

/** Adds up the results for the backlogs that hold an event. */
async function forEachBacklog(backlogs: Backlog[], flushOne: (backlog: Backlog) => Promise<FlushResult>) {
  const total = { flushed: 0, running: false };
  await inParallel(
    backlogs.filter((backlog) => eventsOf(backlog).length > 0),
    async (backlog) => {
      const { flushed, running } = await flushOne(backlog);
      total.flushed += flushed;
      total.running ||= running;
    },
  );
  return total;
}

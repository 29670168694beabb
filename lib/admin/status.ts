import type { Backend } from "../aws/backend.js";
import { shownKey } from "../format/address.js";
import { deadLetterQueue, timerQueue } from "../format/wiring.js";
import { isLeased } from "../policies/head.js";
import { inParallel } from "../support/collections.js";
import type { Line } from "./lines.js";
import type { LongWork } from "./options.js";
import { countMessages } from "./read-queue.js";
import { scanLines } from "./scan.js";
import { waitsOf } from "./waits.js";

export interface JobStatus {
  job: string;
  /** Stored events that are not known to be running. Those of a set count until their run has ended. */
  waiting: number;
  /** Of those, the ones that have failed before. */
  retrying: number;
  /** Of those, the ones that could have run over a minute ago. */
  overdue: number;
  /** Runs under way. */
  running: number;
  /** Messages in the dead-letter queue, as SQS estimates them. */
  dead: number;
  /** Messages in the timer queue, as SQS estimates them. */
  timers: number;
  /** The key, or a batch's group, that has been overdue the longest. */
  mostOverdue?: { key: string; dueAtMs: number };
  timerQueueUrl: string;
  deadLetterQueueUrl: string;
}

export async function status(backends: readonly Backend[], options: LongWork): Promise<JobStatus[]> {
  const lines = await scanLines(backends, options);
  const linesOf = (backend: Backend) => lines.filter((line) => line.backend === backend);
  return Promise.all(backends.map((backend) => statusOf(backend, linesOf(backend))));
}

async function statusOf({ job, wiring, runtime }: Backend, lines: Line[]): Promise<JobStatus> {
  const nowMs = runtime.clock.now();
  const timerQueueUrl = timerQueue(wiring.queuePrefix, job.name);
  const deadLetterQueueUrl = deadLetterQueue(wiring.queuePrefix, job.name);
  const [timers, dead] = await Promise.all([
    countMessages(runtime, timerQueueUrl),
    countMessages(runtime, deadLetterQueueUrl),
  ]);
  const counts = { waiting: 0, retrying: 0, overdue: 0, running: 0 };
  let mostOverdue: JobStatus["mostOverdue"];

  await inParallel(lines, async (line) => {
    if (line.head && isLeased(line.head, nowMs)) counts.running++;
    for (const { reason, untilMs, event } of await waitsOf(line, nowMs)) {
      if (reason === "running") continue;
      counts.waiting++;
      if (event.attempts) counts.retrying++;
      if (reason !== "overdue") continue;
      counts.overdue++;
      const { keyId } = line.address;
      if (untilMs < (mostOverdue?.dueAtMs ?? nowMs)) mostOverdue = { key: shownKey(keyId), dueAtMs: untilMs };
    }
  });
  return { job: job.name, ...counts, dead, timers, mostOverdue, timerQueueUrl, deadLetterQueueUrl };
}

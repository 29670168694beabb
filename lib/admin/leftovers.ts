import { paginateScan } from "@aws-sdk/client-dynamodb";
import { DeleteQueueCommand } from "@aws-sdk/client-sqs";
import type { Backend } from "../aws/backend.js";
import { equals } from "../aws/expression.js";
import { openRow } from "../aws/table.js";
import { jobPrefix } from "../format/address.js";
import type { EventRow, Stored } from "../format/rows.js";
import type { QueueName } from "../format/wiring.js";
import { inParallel } from "../support/collections.js";
import { invalidArgument, quote } from "../support/errors.js";
import { findQueues, tableOf } from "./kept-queues.js";
import type { LongWork } from "./options.js";
import { countMessages } from "./read-queue.js";

/** What a deploy left behind of one job, or of the producer and the sources. */
export interface Leftover {
  /** The job's name, or `@producer`. */
  name: string;
  /** Events in the table that no consumer will run. */
  waiting: number;
  queues: LeftoverQueue[];
}

export interface LeftoverQueue {
  url: string;
  kind: QueueName["kind"];
  /** As SQS estimates them. */
  messages: number;
}

export const PRODUCER = "@producer";

export type JobRow = Stored & Partial<EventRow>;

/** Finds what removed or renamed jobs, and earlier values of `name`, left behind. `app` is any job of the app. */
export async function leftovers(app: Backend, work: LongWork = {}): Promise<Leftover[]> {
  const { kept, deployedJobs } = await survey(app);
  const found = new Map<string, Leftover>();
  const named = (name: string) => {
    const leftover = found.get(name) ?? { name, waiting: 0, queues: [] };
    found.set(name, leftover);
    return leftover;
  };
  for (const { name, url, kind } of kept) {
    named(name).queues.push({ url, kind, messages: await countMessages(app.runtime, url) });
  }
  for await (const rows of scanJobRows(app, work)) {
    for (const { job, row } of rows) if (!deployedJobs.has(job) && holdsEvent(row)) named(job).waiting++;
  }
  return [...found.values()].sort((a, b) => a.name.localeCompare(b.name));
}

/** Deletes a leftover's rows and queues, with their events. What a deployed job uses is never touched. */
export async function clearLeftover(app: Backend, name: string, work: LongWork = {}): Promise<Leftover> {
  const { queues, rowPages } = await openLeftover(app, name, work);
  const cleared: Leftover = { name, waiting: 0, queues: [] };
  for await (const rows of rowPages) {
    await inParallel(rows, async (row) => (await removeRow(app, row)) && holdsEvent(row) && cleared.waiting++);
  }
  for (const { url, kind } of queues) {
    cleared.queues.push({ url, kind, messages: await countMessages(app.runtime, url) });
    await app.runtime.sqs.send(new DeleteQueueCommand({ QueueUrl: url }));
  }
  return cleared;
}

/** A leftover's queues, and its rows a page at a time. A job that is deployed again has its rows back. */
export async function openLeftover(app: Backend, name: string, work: LongWork) {
  const { kept, deployedJobs } = await survey(app);
  const queues = kept.filter((queue) => queue.name === name);
  const isDeployed = deployedJobs.has(name);
  if (isDeployed && queues.length === 0) {
    throw invalidArgument(
      `Job ${quote(name)} is deployed, and has left nothing behind. Use cancel to drop its events.`,
    );
  }
  async function* rowPages() {
    if (isDeployed || name === PRODUCER) return;
    for await (const rows of scanJobRows(app, work)) yield rows.filter(({ job }) => job === name).map(({ row }) => row);
  }
  return { queues, isDeployed, rowPages: rowPages() };
}

export const holdsEvent = (row: JobRow): boolean => row.lastAtMs !== undefined && row.event !== undefined;

/** A publisher that has not been deployed yet may still write, and its event stays. */
export const removeRow = ({ table }: Backend, row: JobRow): Promise<boolean> =>
  table.delete(row, equals("token", row.token));

async function survey({ runtime, wiring }: Backend) {
  const deployedJobs = new Set(wiring.jobs);
  const kept: (Omit<LeftoverQueue, "messages"> & { name: string; isOfTable: boolean; successor?: string })[] = [];
  const queues = await findQueues(runtime);
  const present = queues.filter(({ app, isDeployed }) => isDeployed && app === wiring.name);
  await inParallel(queues, async (queue) => {
    const { app, job, source, url, kind, isDeployed } = queue;
    const table = await tableOf(runtime, queue);
    const isOfTable = table === wiring.table;
    // Another app may share the table, and one of release 0.1 does not say so.
    if (isDeployed && job !== undefined && (isOfTable || table === undefined)) deployedJobs.add(job);
    if (isDeployed || !(isOfTable || app === wiring.name)) return;
    const successor = present.find((it) => it.kind === kind && it.job === job && it.source === source)?.url;
    kept.push({ name: job ?? PRODUCER, url, kind, isOfTable, successor });
  });
  return { deployedJobs, kept: kept.sort((a, b) => a.url.localeCompare(b.url)) };
}

async function* scanJobRows({ runtime, wiring }: Backend, { onProgress, signal }: LongWork) {
  let count = 0;
  for await (const page of paginateScan(
    { client: runtime.dynamo },
    { TableName: wiring.table, ConsistentRead: true },
  )) {
    signal?.throwIfAborted();
    yield (page.Items ?? []).flatMap((raw) => {
      const [job = ""] = raw.pk?.S?.split("#") ?? [];
      // The table may be the user's, with rows of theirs.
      const isOurs = raw.format?.N !== undefined && raw.pk?.S?.startsWith(jobPrefix(job));
      return isOurs ? [{ job, row: openRow<JobRow>(raw) }] : [];
    });
    count += page.ScannedCount ?? 0;
    onProgress?.({ stage: "scanning", count });
  }
}

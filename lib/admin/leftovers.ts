// What a job that is no longer deployed, or an earlier `name` of the app, has left in the table.
import { paginateScan } from "@aws-sdk/client-dynamodb";
import type { App } from "../aws/backend.js";
import { equals } from "../aws/expression.js";
import { countMessages } from "../aws/queue.js";
import { openRow } from "../aws/table.js";
import { jobPrefix } from "../format/address.js";
import { deadLetterPrefix, type FailureRow, rejectedPrefix } from "../format/failure-rows.js";
import { type EventRow, hasExpired, type Stored } from "../format/rows.js";
import type { QueueName } from "../format/wiring.js";
import { inParallel } from "../support/collections.js";
import { invalidArgument, quote } from "../support/errors.js";
import { collect } from "./collect.js";
import { surveyQueues } from "./find-queues.js";
import type { LongWork } from "./options.js";

/** What a deploy left behind of one job, or of the producer and the sources. */
export interface Leftover {
  /** The job's name, or `@producer`. */
  name: string;
  /** Events in the table that no consumer will run. */
  waiting: number;
  /** Dead letters. For `@producer`, the records that were rejected under an earlier `name`. */
  dead: number;
  /** Queues that release 0.1 or 0.2 has kept, and whose messages are not in the table yet. */
  queues: LeftoverQueue[];
}

export interface LeftoverQueue {
  url: string;
  kind: QueueName["kind"];
  /** As SQS estimates them. */
  messages: number;
}

export const PRODUCER = "@producer";

export type LeftRow = Stored & Partial<EventRow & FailureRow>;

export async function leftovers(app: App, work: LongWork = {}): Promise<Leftover[]> {
  const { keptQueues, rowPages } = await survey(app, work);
  const found = new Map<string, Leftover>();
  const named = (name: string) => {
    const leftover = found.get(name) ?? { name, waiting: 0, dead: 0, queues: [] };
    found.set(name, leftover);
    return leftover;
  };
  for (const { job = PRODUCER, url, kind } of keptQueues) {
    const messages = await countMessages(app.runtime, url);
    if (messages > 0) named(job).queues.push({ url, kind, messages });
  }
  for await (const rows of rowPages()) {
    for (const { name, row } of rows) {
      if (hasEvent(row)) named(name).waiting++;
      if (holdsFailure(app, row)) named(name).dead++;
    }
  }
  return [...found.values()].sort((a, b) => a.name.localeCompare(b.name));
}

/** Deletes a leftover's rows, with their events. What a deployed job or the app's producer has is never touched. */
export async function clearLeftover(app: App, name: string, work: LongWork = {}): Promise<Leftover> {
  const { rowPages } = await openLeftover(app, name, work);
  const cleared: Leftover = { name, waiting: 0, dead: 0, queues: [] };
  for await (const rows of rowPages) {
    await inParallel(rows, async (row) => {
      if (!(await removeRow(app, row))) return;
      if (hasEvent(row)) cleared.waiting++;
      if (holdsFailure(app, row)) cleared.dead++;
    });
  }
  return cleared;
}

/** Moves the messages of a leftover's queues into the table, and returns its rows a page at a time. */
export async function openLeftover(app: App, name: string, work: LongWork) {
  const { keptQueues, deployedJobs, rowPages } = await survey(app, work);
  const queues = keptQueues.filter(({ job = PRODUCER }) => job === name);
  const isDeployed = deployedJobs.has(name);
  if (isDeployed && queues.length === 0) {
    const fix = "Use cancel to drop its events, and dead --clear for its dead letters.";
    throw invalidArgument(`Job ${quote(name)} is deployed, and has left nothing behind. ${fix}`);
  }
  async function* ownPages() {
    if (isDeployed) return;
    for await (const rows of rowPages()) yield rows.filter((each) => each.name === name).map(({ row }) => row);
  }
  return { isDeployed, moved: await collect(app, queues, work), rowPages: ownPages() };
}

export const hasEvent = (row: LeftRow): boolean => row.lastAtMs !== undefined && row.event !== undefined;

const holdsFailure = ({ runtime }: App, row: LeftRow): boolean =>
  row.summary !== undefined && !hasExpired(row, runtime.clock.now());

/** A publisher that has not been deployed yet may still write, and its event stays. */
export const removeRow = ({ table }: App, row: LeftRow): Promise<boolean> =>
  table.delete(row, equals("token", row.token));

async function survey(app: App, { onProgress, signal }: LongWork) {
  const { runtime, wiring } = app;
  const { apps, jobs, unplacedJobs, keptQueues } = await surveyQueues(app);
  const deployedJobs = new Set([...wiring.jobs, ...jobs]);

  /** The table may be the user's, with rows of theirs. */
  function leftoverOf(pk: string): string | undefined {
    const [owner = ""] = pk.split("#");
    if (pk.startsWith(rejectedPrefix(owner))) return apps.has(owner) ? undefined : PRODUCER;
    const isOfJob =
      (pk.startsWith(jobPrefix(owner)) && !unplacedJobs.has(owner)) || pk.startsWith(deadLetterPrefix(owner));
    return isOfJob && !deployedJobs.has(owner) ? owner : undefined;
  }
  async function* rowPages() {
    let count = 0;
    const scan = { TableName: wiring.table, ConsistentRead: true };
    for await (const page of paginateScan({ client: runtime.dynamo }, scan)) {
      signal?.throwIfAborted();
      yield (page.Items ?? []).flatMap((raw) => {
        const name = raw.format?.N === undefined ? undefined : leftoverOf(raw.pk?.S ?? "");
        return name === undefined ? [] : [{ name, row: openRow<LeftRow>(raw) }];
      });
      count += page.ScannedCount ?? 0;
      onProgress?.({ stage: "scanning", count });
    }
  }
  return { deployedJobs, keptQueues, rowPages };
}

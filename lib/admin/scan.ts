import { paginateScan } from "@aws-sdk/client-dynamodb";
import type { Backend } from "../aws/backend.js";
import { Placeholders } from "../aws/expression.js";
import { openRow } from "../aws/table.js";
import { jobPrefix, waitQueueOf } from "../format/address.js";
import type { WaitingHead } from "../format/rows.js";
import { type Backlog, Backlogs } from "../protocol/drivers/backlog.js";
import { HEAD_ATTRIBUTES, type HeadAttribute } from "../protocol/head-attributes.js";
import { groupBy } from "../support/collections.js";
import type { LongWork } from "./options.js";

/** A scan keeps every row that waits in memory, so it leaves out what is large. */
const LEFT_OUT: HeadAttribute[] = ["event", "lastError", "trace", "ranTokens"];
const ATTRIBUTES = HEAD_ATTRIBUTES.filter((name) => !LEFT_OUT.includes(name));

export interface Scanned {
  backlogs: Backlog[];
  /** The limiter's wait queues, with their entries as items. */
  waitQueues: Backlog[];
}

/**
 * Finds everything that waits, with one scan for each table. It is no snapshot: rows change while it reads. A scan
 * that need not be `consistent` costs half.
 */
export async function scan(
  backends: readonly Backend[],
  { onProgress, signal }: LongWork,
  consistent = true,
): Promise<Scanned> {
  const backlogs = new Backlogs();
  let scanned = 0;

  for (const sharing of groupBy(backends, ({ wiring }) => wiring.table)) {
    const [{ runtime, wiring }] = sharing;
    const names = new Placeholders();
    const pages = paginateScan(
      { client: runtime.dynamo },
      {
        TableName: wiring.table,
        ConsistentRead: consistent,
        FilterExpression: `attribute_exists(${names.name("lastAtMs")})`,
        ProjectionExpression: ATTRIBUTES.map((name) => names.name(name)).join(),
        ...names.parameters,
      },
    );
    for await (const page of pages) {
      signal?.throwIfAborted();
      for (const raw of page.Items ?? []) {
        const backend = sharing.find(({ job }) => raw.pk?.S?.startsWith(jobPrefix(job.name)));
        if (backend) backlogs.add(backend, openRow<WaitingHead>(raw));
      }
      scanned += page.ScannedCount ?? 0;
      onProgress?.({ stage: "scanning", count: scanned });
    }
  }
  const isWaitQueue = ({ address }: Backlog) => waitQueueOf(address) !== undefined;
  return {
    backlogs: backlogs.all.filter((found) => !isWaitQueue(found)),
    waitQueues: backlogs.all.filter(isWaitQueue),
  };
}

import { paginateScan } from "@aws-sdk/client-dynamodb";
import type { Backend } from "../aws/backend.js";
import { Placeholders } from "../aws/expression.js";
import { openRow } from "../aws/table.js";
import { jobPrefix, lineOf } from "../format/address.js";
import type { WaitingHead } from "../format/rows.js";
import { type Backlog, Backlogs } from "../protocol/layouts/find.js";
import { groupBy } from "../support/collections.js";
import type { LongWork } from "./options.js";

/** All that the timing of a row depends on. Payloads stay in the table. */
const ATTRIBUTES = [
  ...(["pk", "sk", "format", "token", "count", "lastAtMs", "firstAtMs", "attempts", "dueAtMs", "windowMs"] as const),
  ...(["openedBy", "epoch", "lease", "leaseUntilMs", "heldUntilMs", "heldBy", "flushedAtMs", "quietAtMs"] as const),
  ...(["parking", "suspect"] as const),
] satisfies (keyof WaitingHead)[];

export interface Scanned {
  backlogs: Backlog[];
  /** The heads of the gate's lines. Each has its job's own `backend`, and its parked runs as items. */
  lines: Backlog[];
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
  const isLine = ({ address }: Backlog) => lineOf(address) !== undefined;
  return { backlogs: backlogs.all.filter((found) => !isLine(found)), lines: backlogs.all.filter(isLine) };
}

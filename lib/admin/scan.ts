import { paginateScan } from "@aws-sdk/client-dynamodb";
import type { Backend } from "../aws/backend.js";
import { openRow } from "../aws/table.js";
import { jobPrefix } from "../format/address.js";
import type { WaitingHead } from "../policies/head.js";
import { groupBy } from "../support/collections.js";
import { type Line, Lines } from "./lines.js";
import type { LongWork } from "./options.js";

/** All that the timing of a row depends on. Payloads stay in the table. */
const ATTRIBUTES = [
  ...(["pk", "sk", "format", "token", "count", "lastAtMs", "firstAtMs", "attempts", "retryAtMs"] as const),
  ...(["round", "turn", "lease", "leaseUntilMs", "heldUntilMs", "heldBy", "flushedAtMs"] as const),
] satisfies (keyof WaitingHead)[];

/** Finds everything that waits, with one scan for each table. It is no snapshot: rows change while it reads. */
export async function scanLines(backends: readonly Backend[], { onProgress, signal }: LongWork): Promise<Line[]> {
  const lines = new Lines();
  let scanned = 0;

  for (const sharing of groupBy(backends, ({ wiring }) => wiring.table)) {
    const [{ runtime, wiring }] = sharing;
    const pages = paginateScan(
      { client: runtime.dynamo },
      {
        TableName: wiring.table,
        ConsistentRead: true,
        FilterExpression: "attribute_exists(#lastAtMs)",
        ProjectionExpression: ATTRIBUTES.map((name) => `#${name}`).join(),
        ExpressionAttributeNames: Object.fromEntries(ATTRIBUTES.map((name) => [`#${name}`, name])),
      },
    );
    for await (const page of pages) {
      signal?.throwIfAborted();
      for (const raw of page.Items ?? []) {
        const backend = sharing.find(({ job }) => raw.pk?.S?.startsWith(jobPrefix(job.name)));
        if (backend) lines.add(backend, openRow<WaitingHead>(raw));
      }
      scanned += page.ScannedCount ?? 0;
      onProgress?.({ stage: "scanning", count: scanned });
    }
  }
  return lines.all;
}

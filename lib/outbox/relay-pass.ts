import { logProblem } from "../aws/log.js";
import { currentRuntime } from "../aws/runtime.js";
import { jsonOrText } from "../format/messages.js";
import type { Job } from "../job/define-job.js";
import type { SourceTime } from "../policies/order.js";
import type { Offer } from "../producer/offer.js";
import { publishOffers } from "../producer/publish-offers.js";
import { offerOf } from "../producer/records.js";
import { isBadRecord } from "../producer/reject.js";
import { summarize } from "../support/errors.js";
import type { SqlClient } from "./table.js";

/** In rows of the outbox. */
export interface RelayResult {
  /** Published, and deleted. */
  published: number;
  /** They can never be published, and stay in the table with their `error`. */
  rejected: number;
  /** They could not be published now, or wait behind one of their key that could not. A later pass takes them. */
  failed: number;
}

/** For each job, so that one whose publishes fail holds up no other. */
const MOST_ROWS = 500;
const MOST_BYTES = 2 * 1024 * 1024;

// The lock ends with the transaction, so a pooler may share the connection. The timeout takes it from a frozen relay.
const LOCK = `
  SELECT pg_try_advisory_xact_lock(hashtext('debounce-for'), 'debounce_for_outbox'::regclass::oid::int)::text AS locked,
    set_config('idle_in_transaction_session_timeout', '2min', true),
    floor(1000 * extract(epoch FROM clock_timestamp()))::bigint::text AS now`;

// No cursor: what is published is deleted, so a row that commits late is still found.
const SELECT = `
  SELECT waiting.id::text AS id, job, record FROM unnest($1::text[]) AS job, LATERAL (
    SELECT id, record, sum(octet_length(record)) OVER (ORDER BY id) - octet_length(record) AS bytes_before
    FROM debounce_for_outbox AS outbox WHERE outbox.job = job.job AND error IS NULL ORDER BY id LIMIT ${MOST_ROWS}
  ) AS waiting WHERE bytes_before < ${MOST_BYTES} ORDER BY waiting.id`;

/** The kind of source whose times the relay's are compared with. */
const SOURCE: SourceTime["source"] = "sqs";

interface Row {
  id: string;
  job: string;
  record: string;
}

/** Publishes the oldest rows, inside the client's transaction. It does nothing while another relay is at work. */
export async function relayPass(client: SqlClient, jobs: Map<string, Job>): Promise<RelayResult> {
  const runtime = currentRuntime();
  const result = { published: 0, rejected: 0, failed: 0 };
  const [{ locked, now }] = (await client.query(LOCK)).rows as [{ locked: string; now: string }];
  if (locked !== "true") return result;

  // A relay that has lost its connection, and so the lock, may still be writing. Its older time makes it lose.
  const sent = { source: SOURCE, atMs: Number(now) };
  const sound: (Row & { offer: Offer })[] = [];
  for (const row of (await client.query(SELECT, [[...jobs.keys()]])).rows as Row[]) {
    try {
      sound.push({ ...row, offer: await offerOf(jobs, jsonOrText(row.record), sent) });
    } catch (error) {
      if (!isBadRecord(error)) throw error;
      const reason = JSON.stringify({ code: error.code, message: summarize(error).message });
      await client.query("UPDATE debounce_for_outbox SET error = $2 WHERE id = $1", [row.id, reason]);
      logProblem(runtime, "ERROR", "An outbox row was rejected", { job: row.job, id: row.id, error });
      result.rejected++;
    }
  }

  const done: string[] = [];
  const blocked = new Set<string>();
  let error: unknown;
  for (const [index, receipt] of (await publishOffers(sound.map(({ offer }) => offer))).entries()) {
    const { id, job, offer } = sound[index] as (typeof sound)[number];
    const lane = JSON.stringify([job, offer.runKey, offer.key]);
    if ("error" in receipt) error ??= receipt.error;
    // With no version to be outdated by, the database's clock has gone back. That must delay an event and not drop it.
    if ("error" in receipt || (receipt.outcome === "outdated" && !jobs.get(job)?.version)) blocked.add(lane);
    if (!blocked.has(lane)) done.push(id);
  }
  if (done.length > 0) await client.query("DELETE FROM debounce_for_outbox WHERE id = ANY($1::bigint[])", [done]);
  result.published = done.length;
  result.failed = sound.length - done.length;
  if (result.failed > 0)
    logProblem(runtime, "WARN", "Outbox rows will be tried again", { count: result.failed, error });
  return result;
}

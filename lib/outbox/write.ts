import { type Backend, backendFor } from "../aws/backend.js";
import { currentRuntime } from "../aws/runtime.js";
import { assertJob, type Job } from "../job/define-job.js";
import type { Timing } from "../job/options.js";
import type { CancelOptions, Key } from "../job/select.js";
import { makeCancelCommand } from "../producer/cancel.js";
import { makePublishCommand } from "../producer/command.js";
import { invalidArgument, quote } from "../support/errors.js";
import { formatTraceparent } from "../telemetry/traceparent.js";
import type { SqlClient } from "./table.js";

/** Checks the event as `publish` would, and adds it to the client's transaction. A relay publishes it after the commit. */
export async function publishInTransaction<Event, Input>(
  client: SqlClient,
  job: Job<Event, Input>,
  payload: NoInfer<Input>,
  timing?: Timing,
): Promise<void> {
  const command = await makePublishCommand(prepare("publishInTransaction", client, job), job, payload, timing);
  // A delay counts from now, however late the relay comes.
  const { dueAtMs } = command.timing;
  const when = dueAtMs === undefined ? { window: timing?.window } : { at: new Date(dueAtMs) };
  const traceparent = command.span && formatTraceparent(command.span);
  await insert(client, job, { payload: JSON.parse(command.json), ...when, traceparent });
}

/** The same for `cancel`. The relay keeps it in order with the key's publishes. */
export async function cancelInTransaction(
  client: SqlClient,
  job: Job,
  key?: Key,
  options: CancelOptions = {},
): Promise<void> {
  makeCancelCommand(prepare("cancelInTransaction", client, job), job, key, options);
  await insert(client, job, { cancel: { key, ...options } });
}

/** Returns a backend that is good for checks alone: the app needs no wiring and no AWS credentials. */
function prepare(caller: string, client: SqlClient, job: Job): Backend {
  if (typeof client?.query !== "function" || "totalCount" in client) {
    const got =
      typeof client?.query === "function" ? "a pool, which would write outside the transaction" : quote(client);
    throw invalidArgument(`${caller} got ${got}. Pass the client that ran BEGIN.`);
  }
  assertJob(job, caller);
  const wiring = { name: "", table: "", queuePrefix: "", jobs: [job.name] };
  return backendFor({ ...currentRuntime(), wirings: () => [wiring] }, job.settings);
}

/** The record is the producer's JSON. It is stored as text, since jsonb refuses some strings that JSON allows. */
async function insert(client: SqlClient, { name }: Job, fields: object): Promise<void> {
  const record = JSON.stringify({ job: name, ...fields });
  await client.query("INSERT INTO debounce_for_outbox (job, record) VALUES ($1, $2)", [name, record]);
}

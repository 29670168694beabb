import { type Backend, backendFor } from "../aws/backend.js";
import { currentRuntime } from "../aws/runtime.js";
import type { Order } from "../format/rows.js";
import { assertJob, type Job } from "../job/define-job.js";
import { parseEvent, readKey, readVersion, serialize } from "../job/payload.js";
import { orderOf, type SourceTime } from "../policies/order.js";

/** An event that has passed every check, and has not been written yet. */
export interface Offer {
  backend: Backend;
  key: string;
  /** The key of the run that will handle it: its group in a batch, and otherwise its own. */
  runKey: string;
  json: string;
  order: Order;
}

/** What the job's policy made of an offer. */
export type Outcome = "accepted" | "duplicate" | "outdated";

export function connect(job: Job, caller: string): Backend {
  assertJob(job, caller);
  return backendFor(currentRuntime(), job.settings);
}

/** Reads the payload before it first yields, so the caller may change the object afterwards. */
export async function makeOffer(backend: Backend, job: Job, payload: unknown, sent?: SourceTime): Promise<Offer> {
  const json = serialize(job, payload);
  const event = await parseEvent(job, json);
  const key = readKey(job, "key", event);
  const runKey = job.batched ? readKey(job, "groupBy", event) : key;
  return { backend, key, runKey, json, order: orderOf(job.settings.policy, readVersion(job, event), sent) };
}

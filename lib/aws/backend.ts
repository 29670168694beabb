import { type Wiring, wiringFor } from "../format/wiring.js";
import type { JobSettings } from "../job/settings.js";
import { isTransient, retryWhile, type ShouldRetry, type WithRetries } from "./retries.js";
import type { Runtime } from "./runtime.js";
import { Table } from "./table.js";

/** One job, and where it is deployed. */
export interface Backend {
  runtime: Runtime;
  job: JobSettings;
  wiring: Wiring;
  table: Table;
  withRetries?: WithRetries;
  sending?: Sending;
}

/** Timers that are about to be sent together. */
export interface Sending {
  entries: { Id: string; MessageBody: string; DelaySeconds: number }[];
  /** The ids of the entries that SQS took. */
  sent: Promise<(string | undefined)[]>;
}

export function backendFor(runtime: Runtime, job: JobSettings): Backend {
  const wiring = wiringFor(runtime.wirings(), job.name);
  return { runtime, job, wiring, table: new Table(runtime, wiring.table) };
}

/** The same backend, but a request that fails is made again for as long as that `shouldRetry`. */
export function withRetriesWhile({ runtime, job, wiring }: Backend, shouldRetry: ShouldRetry): Backend {
  const withRetries = retryWhile(runtime, shouldRetry);
  return { runtime, job, wiring, table: new Table(runtime, wiring.table, withRetries), withRetries };
}

/** A backend that rides out passing faults until `untilMs`. */
export function withRetriesUntil(backend: Backend, untilMs: number): Backend {
  return withRetriesWhile(backend, (error, atMs) => isTransient(error) && atMs < untilMs);
}

import { type Wiring, wiringFor } from "../format/wiring.js";
import type { JobSettings } from "../job/settings.js";
import { type Insist, type IsWorthIt, insistWhile, isPassing } from "./retries.js";
import type { Runtime } from "./runtime.js";
import { Table } from "./table.js";

/** One job, and where it is deployed. */
export interface Backend {
  runtime: Runtime;
  job: JobSettings;
  wiring: Wiring;
  table: Table;
  insist?: Insist;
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

/** The same backend, but a request that fails is made again for as long as that `isWorthIt`. */
export function insisting({ runtime, job, wiring }: Backend, isWorthIt: IsWorthIt): Backend {
  const insist = insistWhile(runtime, isWorthIt);
  return { runtime, job, wiring, table: new Table(runtime, wiring.table, insist), insist };
}

/** A backend that rides out passing faults until `untilMs`. */
export function patient(backend: Backend, untilMs: number): Backend {
  return insisting(backend, (error, atMs) => isPassing(error) && atMs < untilMs);
}

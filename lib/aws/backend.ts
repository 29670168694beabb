import { type Wiring, wiringFor } from "../format/wiring.js";
import type { JobSettings } from "../job/settings.js";
import type { Runtime } from "./runtime.js";
import { Table } from "./table.js";

/** One job, and where it is deployed. */
export interface Backend {
  runtime: Runtime;
  job: JobSettings;
  wiring: Wiring;
  table: Table;
  outbox?: Outbox;
}

/** Timers that are about to be sent together. */
export interface Outbox {
  entries: { Id: string; MessageBody: string; DelaySeconds: number }[];
  /** The ids of the entries that SQS took. */
  sent: Promise<(string | undefined)[]>;
}

export function backendFor(runtime: Runtime, job: JobSettings): Backend {
  const wiring = wiringFor(runtime.wirings(), job.name);
  return { runtime, job, wiring, table: new Table(runtime.dynamo, wiring.table) };
}

import { type Wiring, wiringFor } from "../format/wiring.js";
import type { JobSettings } from "../job/settings.js";
import { backOff, isTransient, retryWhile, type ShouldRetry, type WithRetries } from "./retries.js";
import type { Runtime } from "./runtime.js";
import { Table } from "./table.js";

/** One job, and where it is deployed. */
export interface Backend {
  runtime: Runtime;
  job: JobSettings;
  wiring: Wiring;
  table: Table;
  /** Wraps each request. Without it, only the SDK repeats one. */
  withRetries?: WithRetries;
  sending?: Sending;
}

/** What of a backend is the same for all jobs of an app. */
export type App = Pick<Backend, "runtime" | "wiring" | "table">;

/** Messages that are about to be sent in one request. */
export interface Sending {
  entries: { Id: string; MessageBody: string; DelaySeconds: number }[];
  /** The ids of the entries that SQS took. */
  sent: Promise<(string | undefined)[]>;
}

export function backendFor(runtime: Runtime, job: JobSettings): Backend {
  const wiring = wiringFor(runtime.wirings(), job.name);
  return { runtime, job, wiring, table: new Table(runtime, wiring.table) };
}

/** The same backend, but a request that fails is made again for as long as `shouldRetry` says. */
export function withRetriesWhile({ runtime, job, wiring }: Backend, shouldRetry: ShouldRetry): Backend {
  const withRetries = retryWhile(runtime, shouldRetry);
  return { runtime, job, wiring, table: new Table(runtime, wiring.table, { withRetries }), withRetries };
}

/** The same backend, but a request that meets a transient fault is made again until `untilMs`. */
export function withRetriesUntil(backend: Backend, untilMs: number): Backend {
  return withRetriesWhile(backend, (error, atMs) => isTransient(error) && atMs < untilMs);
}

const BRIEF_RETRIES_MS = 3000;

/** As `withRetriesUntil`, for 3 s. It is for the requests around a handler, which must leave the handler its time. */
export function withBriefRetries(backend: Backend): Backend {
  return withRetriesUntil(backend, backend.runtime.clock.now() + BRIEF_RETRIES_MS);
}

const MAX_TRIES = 4;

/**
 * Calls `tryOnce` again after a transient error. The SDK would send the very same request again, so this is for a write
 * whose tries must differ, such as by their token. `tryOnce` must write with `tryUpdate`, which the SDK does not repeat.
 */
export function repeatInPlaceOfSdk<T>({ runtime, withRetries }: Backend, tryOnce: () => Promise<T>): Promise<T> {
  async function tryRepeatedly(): Promise<T> {
    for (let failures = 1; ; failures++) {
      try {
        return await tryOnce();
      } catch (error) {
        if (!isTransient(error) || failures === MAX_TRIES) throw error;
        await backOff(runtime, failures);
      }
    }
  }
  return withRetries?.(tryRepeatedly) ?? tryRepeatedly();
}

import * as v from "valibot";
import { logProblem } from "../aws/log.js";
import { currentRuntime } from "../aws/runtime.js";
import type { Job } from "../job/define-job.js";
import { connect } from "../producer/command.js";
import { readJobs } from "../producer/records.js";
import { checkOptions, only } from "../support/check-options.js";
import { type Duration, parseDuration } from "../support/duration.js";
import { invalidArgument, quote } from "../support/errors.js";
import { type RelayResult, relayPass } from "./relay-pass.js";
import type { SqlPool } from "./table.js";

export interface RelayOptions {
  /**
   * How long it waits after it has found nothing to publish.
   * @default "500ms"
   */
  interval?: Duration;
}

export interface Relay {
  /** Resolves once the pass that is under way has ended. The pool is yours to end. */
  stop(): Promise<void>;
}

const MAX_BACKOFF_MS = 30_000;

/** Publishes what has been committed, until it is stopped. It logs failures and outlasts them. Any number may run. */
export function startRelay(pool: SqlPool, jobs: Iterable<Job>, options: RelayOptions = {}): Relay {
  const byName = prepare("startRelay", pool, jobs);
  const { interval } = checkOptions("startRelay", only({ interval: v.optional(v.unknown(), "500ms") }), options);
  const intervalMs = parseDuration(interval, "startRelay: interval");
  const runtime = currentRuntime();
  let isStopped = false;
  let wake = () => {};

  const running = (async () => {
    let failures = 0;
    while (!isStopped) {
      const result = await passInTransaction(pool, byName).catch((error) => {
        logProblem(runtime, "ERROR", "The outbox could not be relayed", { error });
      });
      failures = !result || (result.failed > 0 && !hasMoved(result)) ? failures + 1 : 0;
      if (isStopped || (result && hasMoved(result))) continue;
      const backoffMs = failures > 0 ? Math.min(MAX_BACKOFF_MS, 100 * 2 ** failures) : 0;
      await new Promise<void>((resolve) => {
        const cancel = runtime.clock.after(Math.max(intervalMs, backoffMs), resolve);
        wake = () => {
          cancel();
          resolve();
        };
      });
    }
  })();

  return {
    stop() {
      isStopped = true;
      wake();
      return running;
    },
  };
}

/** Publishes until nothing more can be, and returns. For a test, or a function that runs on a schedule. */
export async function relayOutbox(pool: SqlPool, jobs: Iterable<Job>): Promise<RelayResult> {
  const byName = prepare("relayOutbox", pool, jobs);
  const total = { published: 0, rejected: 0 };
  for (;;) {
    const result = await passInTransaction(pool, byName);
    if (!hasMoved(result)) return { ...total, failed: result.failed };
    total.published += result.published;
    total.rejected += result.rejected;
  }
}

const hasMoved = ({ published, rejected }: RelayResult): boolean => published + rejected > 0;

function prepare(caller: string, pool: SqlPool, jobs: Iterable<Job>): Map<string, Job> {
  if (typeof pool?.connect !== "function" || !("totalCount" in pool)) {
    throw invalidArgument(
      `${caller} got ${quote(pool)} as its pool. Pass a pg.Pool, which can replace a lost connection.`,
    );
  }
  const { byName } = readJobs(jobs, caller);
  for (const job of byName.values()) connect(job, caller);
  return byName;
}

async function passInTransaction(pool: SqlPool, jobs: Map<string, Job>): Promise<RelayResult> {
  const client = await pool.connect();
  // With no listener, a lost connection would end the process. The next query reports it.
  const ignore = () => {};
  client.on("error", ignore);
  try {
    // Under a stricter default, the rows would be read as they were before the lock was taken.
    await client.query("BEGIN ISOLATION LEVEL READ COMMITTED");
    const result = await relayPass(client, jobs);
    await client.query("COMMIT");
    client.off("error", ignore);
    client.release();
    return result;
  } catch (error) {
    // Closing the connection rolls back, and frees the lock.
    client.release(true);
    throw error;
  }
}

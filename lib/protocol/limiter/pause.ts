// The two rows that stop a whole job: an operator's pause, and the hold that `retryAfter` with `all` puts on a job that
// has no limit.
import type { Backend } from "../../aws/backend.js";
import { all, any, atMost, missing, present } from "../../aws/expression.js";
import { holdKey, pauseKey } from "../../format/address.js";
import type { StopRow } from "../../format/limiter-rows.js";
import { LIMITER_FORMAT, ttlAt } from "../../format/rows.js";
import { LEASE_MARGIN_MS, PAUSE_LAG_MS } from "../../job/limits.js";
import { together } from "../../support/collections.js";

/** Why no run of the job may start, and until when. */
export interface Stop {
  reason: "paused" | "retryAfter";
  untilMs: number;
}

const idOf = ({ wiring, job }: Backend) => `pause ${wiring.table} ${job.name}`;

/** As `readStop`, but a process that has found no stop does not look again for `PAUSE_LAG_MS`. */
export async function checkStop(backend: Backend): Promise<Stop | undefined> {
  const { memory, clock } = backend.runtime;
  const nowMs = clock.now();
  if (nowMs < (memory.unpausedUntilMs.get(idOf(backend)) ?? 0)) return undefined;
  const stop = await readStop(backend);
  if (!stop) memory.unpausedUntilMs.set(idOf(backend), nowMs + PAUSE_LAG_MS);
  return stop;
}

export function readStop(backend: Backend): Promise<Stop | undefined> {
  const { table, runtime, job } = backend;
  return together(runtime.memory.sharedCalls, idOf(backend), undefined, async (readers) => {
    const { pk, sk: to } = pauseKey(job.name);
    // One query reads both rows. The pause sorts last, and outlasts any hold.
    const row = (await table.page<StopRow>({ pk, from: holdKey(job.name).sk, to }, 3)).rows.at(-1);
    const untilMs = row ? (row.heldUntilMs ?? Infinity) : 0;
    const stop: Stop = { reason: untilMs === Infinity ? "paused" : "retryAfter", untilMs };
    return readers.map(() => (untilMs > runtime.clock.now() ? stop : undefined));
  });
}

/** Returns whether the job was running until now. */
export async function pauseJob(backend: Backend): Promise<boolean> {
  const { table, runtime, job } = backend;
  const wasPaused = (await readStop(backend))?.reason === "paused";
  await table.update<StopRow>(pauseKey(job.name), { set: { format: LIMITER_FORMAT } }, all());
  runtime.memory.unpausedUntilMs.delete(idOf(backend));
  return !wasPaused;
}

/** Returns whether the job was paused. The caller must then wake the wait queue of the paused runs. */
export function resumeJob({ table, job }: Backend): Promise<boolean> {
  return table.delete(pauseKey(job.name), present("format"));
}

/** Holds the whole job until then, unless it is held for longer already. */
export async function holdJob(backend: Backend, heldUntilMs: number): Promise<void> {
  const isLonger = any(missing("heldUntilMs"), atMost("heldUntilMs", heldUntilMs));
  const set = { format: LIMITER_FORMAT, heldUntilMs, ttl: ttlAt(heldUntilMs + LEASE_MARGIN_MS) };
  await backend.table.update<StopRow>(holdKey(backend.job.name), { set }, isLonger);
  backend.runtime.memory.unpausedUntilMs.delete(idOf(backend));
}

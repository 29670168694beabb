// The row that stops a whole job: for an operator, or for a `retryAfter` with `all` where there is no limit to hold.
import type { Backend } from "../../aws/backend.js";
import { all, any, atMost, missing, present } from "../../aws/expression.js";
import { pauseKey } from "../../format/address.js";
import { GATE_FORMAT, type PauseRow } from "../../format/rows.js";
import { PAUSE_LAG_MS } from "../../job/limits.js";
import { together } from "../../support/collections.js";

/** Why no run of the job may start, and until when. */
export interface Stop {
  reason: "paused" | "retryAfter";
  untilMs: number;
}

const idOf = ({ wiring, job }: Backend) => `pause ${wiring.table} ${job.name}`;

/** As `readStop`, but it may have missed a stop that has just begun. */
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
  return together(runtime.memory.rounds, idOf(backend), undefined, async (readers) => {
    const { pausedAtMs, heldUntilMs = 0 } = (await table.get<PauseRow>(pauseKey(job.name))) ?? {};
    const held =
      heldUntilMs > runtime.clock.now() ? ({ reason: "retryAfter", untilMs: heldUntilMs } as const) : undefined;
    return readers.map((): Stop | undefined =>
      pausedAtMs === undefined ? held : { reason: "paused", untilMs: Infinity },
    );
  });
}

/** Returns whether the job was running until now. */
export async function pauseJob(backend: Backend): Promise<boolean> {
  const { table, runtime, job } = backend;
  const nowMs = runtime.clock.now();
  const change = { set: { format: GATE_FORMAT }, setIfMissing: { pausedAtMs: nowMs } };
  const wasPaused = (await readStop(backend))?.reason === "paused";
  await table.update<PauseRow>(pauseKey(job.name), change, all());
  runtime.memory.unpausedUntilMs.delete(idOf(backend));
  return !wasPaused;
}

/** Returns whether the job was paused. The caller must then wake the pause's line. */
export async function resumeJob({ table, job }: Backend): Promise<boolean> {
  const set = { pausedAtMs: undefined };
  return (await table.update<PauseRow>(pauseKey(job.name), { set }, present("pausedAtMs"))) !== undefined;
}

export async function holdJob(backend: Backend, heldUntilMs: number): Promise<void> {
  const isLonger = any(missing("heldUntilMs"), atMost("heldUntilMs", heldUntilMs));
  await backend.table.update<PauseRow>(
    pauseKey(backend.job.name),
    { set: { format: GATE_FORMAT, heldUntilMs } },
    isLonger,
  );
  backend.runtime.memory.unpausedUntilMs.delete(idOf(backend));
}

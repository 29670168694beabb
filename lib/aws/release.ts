import { type Head, type HoldReason, ttlAt } from "../format/rows.js";
import { RETENTION_MS } from "../job/limits.js";
import { tokenTtlMs } from "../job/settings.js";
import type { Backend } from "./backend.js";
import { all, equals } from "./expression.js";

export interface Hold {
  untilMs: number;
  reason: HoldReason;
  places?: Head["places"];
}

/** What a run leaves behind. */
export interface Ending {
  /** Nothing that was claimed is left to run. */
  isDone: boolean;
  /** What to take off the row's count. */
  consumed: number;
  /** Written only if no newer event has come, since that starts afresh. */
  ifUnchanged?: Partial<Head>;
  /** Written in either case, while something waits. */
  whileWaiting?: Partial<Head>;
  hold?: Hold;
  hadDeadLetter?: boolean;
  /** The handler has not stopped, so the lease must run out by itself. */
  keepsLease?: boolean;
}

/** Of a settled row, the token, the order and the TTL remain. */
export const SETTLED: Partial<Head> = Object.fromEntries(
  (
    [
      ...(["event", "count", "lastAtMs", "firstAtMs", "round"] as const),
      ...(["mark", "markResentAtMs", "markPhase", "markUntilMs"] as const),
      ...(["attempts", "retryAtMs", "started", "suspect", "places", "flushedAtMs", "cursor"] as const),
    ] satisfies (keyof Head)[]
  ).map((name) => [name, undefined]),
);

/** Ends a claim, and returns the row as it then is. Only the lease's holder can. */
export async function release(backend: Backend, claimed: Head, ending: Ending): Promise<Head | undefined> {
  const { table, runtime } = backend;
  const { hold } = ending;
  // A kept lease gets a new id too, so that a repeated write fails.
  const turn = runtime.newId();
  const lease = ending.keepsLease ? { lease: turn } : { lease: undefined, leaseUntilMs: undefined };
  const lifetime = lifetimeOf(backend, claimed.keepUntilMs, ending.hadDeadLetter);
  const released = { turn, ...lease, keepUntilMs: lifetime.keepUntilMs };
  const waiting = {
    ...released,
    heldUntilMs: hold?.untilMs,
    heldBy: hold?.reason,
    places: hold?.places,
    suspect: undefined,
    ...ending.whileWaiting,
  };
  const add = { count: -ending.consumed };
  const ttl = Math.max(lifetime.ttl, ending.keepsLease ? ttlAt(claimed.leaseUntilMs ?? 0) : 0);

  const holdsLease = equals("lease", claimed.lease);
  // Without the token in the condition, an event that was published during the run would vanish.
  const unchanged = await table.update<Head>(
    claimed,
    ending.isDone
      ? { set: { ...SETTLED, ...released, ttl } }
      : { set: { ...waiting, round: undefined, ...ending.ifUnchanged }, add },
    all(holdsLease, equals("token", claimed.token)),
  );
  return (
    unchanged ?? (await table.update<Head>(claimed, { set: waiting, add }, holdsLease)) ?? table.get<Head>(claimed)
  );
}

/** How long a row stays once its event has run. It outlives its dead letters, for a redrive to compare with. */
export function lifetimeOf({ runtime, job }: Backend, keptUntilMs: number | undefined, hadDeadLetter = false) {
  const nowMs = runtime.clock.now();
  const keepUntilMs = hadDeadLetter ? nowMs + RETENTION_MS : keptUntilMs;
  return { keepUntilMs, ttl: ttlAt(Math.max(nowMs + tokenTtlMs(job.policy), keepUntilMs ?? 0)) };
}

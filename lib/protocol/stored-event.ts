// What heads and items have in common: the attributes of an event, and how long its row is kept afterwards.
import type { Backend } from "../aws/backend.js";
import { pack } from "../format/packing.js";
import { type EventRow, type Head, type Order, ttlAt } from "../format/rows.js";
import { RETENTION_MS } from "../job/limits.js";
import type { EventTiming } from "../job/parse-timing.js";
import { tokenTtlMs } from "../job/settings.js";
import { hasOrder } from "../policies/order.js";

export interface NewEvent extends EventTiming, Pick<EventRow, "sentAtMs" | "hops" | "trace"> {
  token: string;
  json: string;
  order: Order;
  /** How many published events it stands for. */
  count: number;
  /** The token of the dead letter that it was made from. It is written only if nothing has come since. */
  redriveOf?: string;
}

/** What the job's policy made of an event. */
export type PublishOutcome = "accepted" | "duplicate" | "outdated";

/** The change that removes these attributes. */
export function removing(...names: (keyof Head)[]): Partial<Head> {
  return Object.fromEntries(names.map((name) => [name, undefined]));
}

/** A newer event has all its attempts, and its row has no TTL while it waits: that holds the only copy. */
export const FRESH: Partial<EventRow> = removing("attempts", "lastError", "dueAtMs", "ttl");

export function eventFields(event: NewEvent, nowMs: number): Partial<EventRow> {
  const { token, json, order, dueAtMs, sentAtMs, hops, trace } = event;
  const ordered = order.version === undefined ? order : { bigVersion: undefined, ...order };
  return { ...FRESH, token, event: pack(json), lastAtMs: nowMs, dueAtMs, sentAtMs, hops, trace, ...ordered };
}

/**
 * How long a row stays once its event has run: for the token's TTL, and while anything in it matters. An order
 * matters while an older event can still be in a queue, and a dead letter's token while that can be redriven.
 */
export function lifetimeOf({ runtime, job }: Backend, row: Partial<Head>, { hadDeadLetter = false } = {}) {
  const nowMs = runtime.clock.now();
  const keepUntilMs = hadDeadLetter ? nowMs + RETENTION_MS : row.keepUntilMs;
  const usualMs = nowMs + Math.max(tokenTtlMs(job.policy), hasOrder(row) ? RETENTION_MS : 0);
  const others = [keepUntilMs, row.barredUntilMs, row.uniqueUntilMs, row.quietAtMs, row.leaseUntilMs];
  return { keepUntilMs, ttl: ttlAt(Math.max(usualMs, ...others.map((untilMs) => untilMs ?? 0))) };
}

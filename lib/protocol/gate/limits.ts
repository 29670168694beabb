// A lock, a concurrency limit and a rate limit are one thing to the gate: so much, in a scope, for some time.
import { hash, keyIdOf, lockPrefix, ratePrefix } from "../../format/address.js";
import type { Demand } from "../../format/rows.js";
import type { Job, Measures } from "../../job/define-job.js";
import { readCost, readTenant } from "../../job/read-event.js";
import type { Concurrency, JobSettings, RateLimit } from "../../job/settings.js";
import { rulesOf } from "../../policies/index.js";
import { formatDuration } from "../../support/duration.js";

export interface Limit {
  /** The same after a deploy that only raises or lowers it. */
  id: string;
  kind: "lock" | "concurrency" | "rateLimit";
  scope: (typeof SCOPES)[number];
  limit: number;
  /** For how long a start counts. Without it, a run holds a slot until it ends. */
  perMs?: number;
  /** Of the partition keys of its rows. */
  prefix: string;
  /** For people to read. */
  title: string;
  measuresOf?(job: Job): Measures | undefined;
}

/** The widest first. */
const SCOPES = ["job", "tenant", "key"] as const;

/** The widest come first. */
export function limitsOf({ name, lock, concurrency, rateLimits }: JobSettings): Limit[] {
  function limitOf(given: Concurrency & Partial<RateLimit>, measuresOf: Limit["measuresOf"]): Limit {
    const { limit, by, bucket, perMs, perKey, cost } = given;
    const scope = perKey ? "key" : by ? "tenant" : "job";
    const counted = perMs === undefined ? "slots" : `${perMs}${cost ? "c" : ""}`;
    const amount = `${cost ? "a cost of " : ""}${limit} ${perMs === undefined ? "at once" : `per ${formatDuration(perMs)}`}`;
    return {
      ...{ id: `${counted}${scope[0]}${bucket ?? ""}`, scope, limit, perMs, measuresOf },
      kind: perMs === undefined ? "concurrency" : "rateLimit",
      prefix: `${ratePrefix(name, given)}${counted}#`,
      title: `${amount}${scope === "job" ? "" : ` for each ${scope}`}${bucket ? ` in the bucket ${bucket}` : ""}`,
    };
  }
  const limits = rateLimits.map((rate, index) => limitOf(rate, (job) => job.rateLimits[index]));
  if (concurrency) limits.push(limitOf(concurrency, (job) => job.concurrency));
  if (lock) limits.push({ id: "lock", kind: "lock", scope: "key", limit: 1, prefix: lockPrefix(lock), title: lock });
  return limits.sort((a, b) => SCOPES.indexOf(a.scope) - SCOPES.indexOf(b.scope));
}

/** What one event takes from the limits that ask its payload. It throws if a `by` or `cost` is at fault. */
export function demandOf(job: Job, event: unknown): Demand {
  const demand: Demand = {};
  for (const { id, limit, measuresOf } of limitsOf(job.settings)) {
    const measures = measuresOf?.(job) ?? {};
    const tenant = readTenant(job, measures, event);
    const cost = readCost(job, measures, limit, event);
    if (tenant !== undefined || cost !== undefined)
      demand[id] = [tenant === undefined ? "" : keyIdOf(tenant), cost ?? 1];
  }
  return demand;
}

/** What a run takes from one row. */
export interface Share {
  limit: Limit;
  pk: string;
  /** The tenant or the key. */
  scope: string;
  cost: number;
}

/** A limit by tenant that was deployed after the demand was worked out is left out. */
export function sharesOf(job: JobSettings, keyId: string, demand: Demand): Share[] {
  return limitsOf(job).flatMap((limit) => {
    const [tenant, cost = 1] = demand[limit.id] ?? [];
    const scope = limit.scope === "job" ? "*" : limit.scope === "key" ? keyId : tenant && `@${tenant}`;
    return scope ? [{ limit, pk: limit.prefix + scope, scope, cost: Math.min(cost, limit.limit) }] : [];
  });
}

/**
 * Adds up the demands of a batch's first events, as many as fit every limit. If the first one fits the `ticket`, so
 * must they all.
 */
export function fitBatch(job: Job, demands: Demand[], ticket: Demand = {}): { demand: Demand; size: number } {
  const costed = limitsOf(job.settings).filter((limit) => limit.measuresOf?.(job)?.cost);
  const costIn = (demand: Demand | undefined, { id }: Limit) => demand?.[id]?.[1] ?? 0;
  const mostOf = (limit: Limit) =>
    limit.id in ticket && costIn(demands[0], limit) <= costIn(ticket, limit)
      ? Math.min(limit.limit, costIn(ticket, limit))
      : limit.limit;

  const demand = { ...demands[0] };
  let size = 1;
  for (const next of demands.slice(1)) {
    if (costed.some((limit) => costIn(demand, limit) + costIn(next, limit) > mostOf(limit))) break;
    for (const limit of costed)
      demand[limit.id] = [next[limit.id]?.[0] ?? "", costIn(demand, limit) + costIn(next, limit)];
    size++;
  }
  return { demand, size };
}

/** Where a key can have many runs that wait for its own limit, other keys' runs must not be sought behind them. */
export const hasLanesByKey = (job: JobSettings): boolean => rulesOf(job).layout === "event";

/** Runs that share a limit wait in one line, and in it each tenant has a lane. The lanes take turns. */
export function laneOf(job: JobSettings, shares: Share[]): { line: string; lane: string } {
  const own = shares.filter(({ limit }) => limit.scope === "tenant" || (limit.scope === "key" && hasLanesByKey(job)));
  const lane = own.length > 0 ? hash(own.map(({ scope }) => scope).join()).slice(0, 8) : "";
  return { line: shares[0]?.scope ?? "*", lane };
}

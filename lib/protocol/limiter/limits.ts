// To the limiter, a lock, a concurrency limit and a rate limit are one thing: so much, in a scope, for some time.
import { hash, keyIdOf, lockPrefix, ratePrefix } from "../../format/address.js";
import type { Costs } from "../../format/limiter-rows.js";
import type { Job, Measures } from "../../job/define-job.js";
import { readCost, readTenant } from "../../job/read-event.js";
import type { Concurrency, JobSettings, RateLimit } from "../../job/settings.js";
import { rulesOf } from "../../policies/index.js";
import { formatDuration } from "../../support/duration.js";

export interface Limit {
  /** It stays the same after a deploy that only raises or lowers the limit. */
  id: string;
  kind: "lock" | "concurrency" | "rateLimit";
  scope: (typeof SCOPES)[number];
  limit: number;
  /** For how long a start counts. Without it, a run has a slot until it ends. */
  perMs?: number;
  /** What the partition keys of the limit's rows start with. */
  prefix: string;
  /** For people to read. */
  title: string;
  /** The limit's `by` and `cost` in the job's definition. */
  measuresOf?(job: Job): Measures | undefined;
}

/** The widest first. */
const SCOPES = ["job", "tenant", "key"] as const;

/** A job's limits, those with the widest scope first. */
export function limitsOf({ name, lock, concurrency, rateLimits }: JobSettings): Limit[] {
  function limitOf(given: Concurrency & Partial<RateLimit>, measuresOf: Limit["measuresOf"]): Limit {
    const { limit, by, bucket, perMs, perKey, cost } = given;
    const scope = perKey ? "key" : by ? "tenant" : "job";
    const counted = perMs === undefined ? "slots" : `${perMs}${cost ? "c" : ""}`;
    const amount = `${cost ? "a cost of " : ""}${limit} ${perMs === undefined ? "at once" : `per ${formatDuration(perMs)}`}`;
    return {
      id: `${counted}${scope[0]}${bucket ?? ""}`,
      kind: perMs === undefined ? "concurrency" : "rateLimit",
      scope,
      limit,
      perMs,
      prefix: `${ratePrefix(name, given)}${counted}#`,
      title: `${amount}${scope === "job" ? "" : ` for each ${scope}`}${bucket ? ` in the bucket ${bucket}` : ""}`,
      measuresOf,
    };
  }
  const limits = rateLimits.map((rate, index) => limitOf(rate, (job) => job.rateLimits[index]));
  if (concurrency) limits.push(limitOf(concurrency, (job) => job.concurrency));
  if (lock) limits.push({ id: "lock", kind: "lock", scope: "key", limit: 1, prefix: lockPrefix(lock), title: lock });
  return limits.sort((a, b) => SCOPES.indexOf(a.scope) - SCOPES.indexOf(b.scope));
}

/** Calls the `by` and `cost` of each limit on an event. It throws if one of them throws or returns nonsense. */
export function costsOf(job: Job, event: unknown): Costs {
  const costs: Costs = {};
  for (const { id, limit, measuresOf } of limitsOf(job.settings)) {
    const measures = measuresOf?.(job) ?? {};
    const tenant = readTenant(job, measures, event);
    const cost = readCost(job, measures, limit, event);
    if (tenant === undefined && cost === undefined) continue;
    costs[id] = { tenant: tenant === undefined ? "" : keyIdOf(tenant), cost: cost ?? 1 };
  }
  return costs;
}

/** What a run takes from one limit's row. */
export interface Charge {
  limit: Limit;
  /** The partition key of the row. */
  pk: string;
  /** Whose row it is: "*" for the whole job, or else the tenant or the key. */
  scopeId: string;
  cost: number;
}

/** A run's charges, the widest limit first. A limit by tenant that is newer than `costs` has none. */
export function chargesOf(job: JobSettings, keyId: string, costs: Costs): Charge[] {
  return limitsOf(job).flatMap((limit) => {
    const { tenant, cost = 1 } = costs[limit.id] ?? {};
    const scopeId = limit.scope === "job" ? "*" : limit.scope === "key" ? keyId : tenant && `@${tenant}`;
    return scopeId ? [{ limit, pk: limit.prefix + scopeId, scopeId, cost: Math.min(cost, limit.limit) }] : [];
  });
}

/**
 * Adds up the costs of a run's first events, as many as fit every limit. If a permit has `reserved` enough for the first
 * event, the sum must also fit that, so that the run need not wait again.
 */
export function fitCosts(job: Job, ofEvents: Costs[], reserved: Costs = {}): { costs: Costs; size: number } {
  const costed = limitsOf(job.settings).filter((limit) => limit.measuresOf?.(job)?.cost);
  const costAt = ({ id }: Limit, costs: Costs | undefined) => costs?.[id]?.cost ?? 0;
  const maxCostAt = (limit: Limit) =>
    limit.id in reserved && costAt(limit, ofEvents[0]) <= costAt(limit, reserved)
      ? Math.min(limit.limit, costAt(limit, reserved))
      : limit.limit;

  const sum = { ...ofEvents[0] };
  let size = 1;
  for (const next of ofEvents.slice(1)) {
    if (costed.some((limit) => costAt(limit, sum) + costAt(limit, next) > maxCostAt(limit))) break;
    for (const limit of costed) {
      sum[limit.id] = { tenant: next[limit.id]?.tenant ?? "", cost: costAt(limit, sum) + costAt(limit, next) };
    }
    size++;
  }
  return { costs: sum, size };
}

/**
 * Whether a key counts as a tenant in the wait queue. It must where one key can have many parked runs: those of other
 * keys would otherwise have to be sought behind them.
 */
export const queuesKeysApart = (job: JobSettings): boolean => rulesOf(job).runsSideBySide === true;

/** Runs that share their widest limit wait in one wait queue. In that, each tenant has a queue of its own. */
export function queuesFor(job: JobSettings, charges: Charge[]): { queue: string; tenantQueue: string } {
  const own = charges.filter(
    ({ limit }) => limit.scope === "tenant" || (limit.scope === "key" && queuesKeysApart(job)),
  );
  const tenantQueue = own.length > 0 ? hash(own.map(({ scopeId }) => scopeId).join()).slice(0, 8) : "";
  return { queue: charges[0]?.scopeId ?? "*", tenantQueue };
}

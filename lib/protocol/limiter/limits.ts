// To the limiter, a lock, a concurrency limit and a rate limit are one thing: so much, in a scope, for some time.
import { lockPrefix, ratePrefix } from "../../format/address.js";
import type { Costs } from "../../format/limiter-rows.js";
import { withoutShard } from "../../format/shards.js";
import { type Concurrency, type JobSettings, limitSettingsOf, type RateLimit } from "../../job/settings.js";
import { formatDuration } from "../../support/duration.js";
import { limitIdOf } from "./requirements.js";

export interface Limit {
  id: string;
  kind: "lock" | "concurrency" | "rateLimit";
  scope: (typeof SCOPES)[number];
  /** Missing if each tenant's newest event sets it. */
  size: number | undefined;
  /** For how long a start counts. Without it, a run has a slot until it ends. */
  perMs?: number;
  /** Each event says what it takes from the limit. */
  hasCost?: boolean;
  bucket?: string;
  /** Other jobs can count against it too, as in a bucket or a lock. */
  isShared: boolean;
  /** What the partition keys of the limit's rows start with. */
  prefix: string;
  /** For people to read. */
  title: string;
}

/** The narrowest first. */
const SCOPES = ["key", "tenant", "job"] as const;

/** Rises with how many runs can count against one row of the limit. */
export const widthOf = ({ scope, isShared }: Limit): number => 2 * SCOPES.indexOf(scope) + Number(isShared);

export const isSlots = (limit: Limit): boolean => limit.perMs === undefined;

const limitsByJob = new WeakMap<JobSettings, Limit[]>();

/** A job's rates and concurrency limits in the order of its definition, and then its lock. */
export function limitsOf(job: JobSettings): Limit[] {
  const known = limitsByJob.get(job);
  if (known) return known;
  const { name, lock } = job;
  const limits = limitSettingsOf(job).map((given) => limitOf(name, given));
  if (lock) {
    const prefix = lockPrefix(lock);
    limits.push({ id: "lock", kind: "lock", scope: "key", size: 1, isShared: true, prefix, title: lock });
  }
  limitsByJob.set(job, limits);
  return limits;
}

function limitOf(job: string, given: Concurrency & Partial<RateLimit>): Limit {
  const { limit, by, bucket, perMs, perKey, cost } = given;
  const scope = perKey ? "key" : by ? "tenant" : "job";
  const span = perMs === undefined ? "at once" : `per ${formatDuration(perMs)}`;
  const amount = `${cost ? "a cost of " : ""}${limit === "event" ? "limit(event)" : limit} ${span}`;
  return {
    id: limitIdOf(given),
    kind: perMs === undefined ? "concurrency" : "rateLimit",
    scope,
    size: limit === "event" ? undefined : limit,
    perMs,
    hasCost: cost,
    bucket,
    isShared: bucket !== undefined,
    prefix: `${ratePrefix(job, given)}${perMs ?? "slots"}${cost ? "c" : ""}#`,
    title: `${amount}${scope === "job" ? "" : ` for each ${scope}`}${bucket ? ` in the bucket ${bucket}` : ""}`,
  };
}

/** One row of a limit. */
export interface LimitAt {
  limit: Limit;
  /** Whose row it is: "*" for the whole job, "@" and what `by` returned, or else the key. */
  scopeId: string;
  pk: string;
}

/** What a run takes from one row of a limit. */
export interface Charge extends LimitAt {
  cost: number;
}

export const limitAt = (limit: Limit, scopeId: string): LimitAt => ({ limit, scopeId, pk: limit.prefix + scopeId });

/** The rows that every run of the job counts against. */
export function jobWideRows(job: JobSettings): LimitAt[] {
  return limitsOf(job).flatMap((limit) => (limit.scope === "job" ? limitAt(limit, "*") : []));
}

/** The row with this partition key, if it is of one of the job's limits. */
export function rowWithKey(job: JobSettings, pk: string): LimitAt | undefined {
  const scope = (scopeId: string) => (scopeId === "*" ? "job" : scopeId.startsWith("@") ? "tenant" : "key");
  return limitsOf(job)
    .filter(({ prefix }) => pk.startsWith(prefix))
    .map((limit) => limitAt(limit, pk.slice(limit.prefix.length)))
    .find(({ limit, scopeId }) => limit.scope === scope(scopeId));
}

/** A run's charges. A limit by tenant that is newer than `costs` has none. */
export function chargesOf(job: JobSettings, keyId: string, costs: Costs): Charge[] {
  return limitsOf(job).flatMap((limit) => {
    const { by, cost = 1 } = costs[limit.id] ?? {};
    const scopeId = limit.scope === "job" ? "*" : limit.scope === "key" ? withoutShard(keyId) : by && `@${by}`;
    return scopeId ? { ...limitAt(limit, scopeId), cost: Math.min(cost, limit.size ?? cost) } : [];
  });
}

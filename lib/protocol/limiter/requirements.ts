// What an event asks of the limiter, as the job's functions say.

import { hash, keyIdOf } from "../../format/address.js";
import type { Costs } from "../../format/limiter-rows.js";
import type { Job } from "../../job/define-job.js";
import { MAX_CONCURRENCY, MAX_RATE } from "../../job/limits.js";
import { readBy, readCost, readHeadStartMs, readLimit, readTenant } from "../../job/read-event.js";
import { type Concurrency, limitSettingsOf, type RateLimit } from "../../job/settings.js";
import { defined } from "../../support/defined.js";

export interface Requirements {
  /** The tenant, as `keyIdOf` gives it. */
  tenantId?: string;
  costs: Costs;
  /** What each `limit` that is a function returned, by the limit's id. */
  sizes: Record<string, number>;
  headStartMs: number;
}

/** It stays the same after a deploy that only raises or lowers the limit. */
export function limitIdOf({ perMs, cost, perKey, by, bucket = "" }: Concurrency & Partial<RateLimit>): string {
  return `${perMs ?? "slots"}${cost ? "c" : ""}${perKey ? "k" : by ? "t" : "j"}${bucket}`;
}

/** It throws if one of the job's functions throws or returns nonsense. */
export function requirementsOf(job: Job, event: unknown): Requirements {
  const costs: Costs = {};
  const sizes: Requirements["sizes"] = {};
  for (const [index, given] of limitSettingsOf(job.settings).entries()) {
    const id = limitIdOf(given);
    const measures = defined(job.measures[index], "each limit has its measures");
    const by = readBy(job, measures, event);
    const most = given.perMs ? MAX_RATE : MAX_CONCURRENCY;
    const size = given.limit === "event" ? readLimit(job, measures, most, event) : given.limit;
    const cost = readCost(job, measures, size, event) ?? 1;
    if (given.limit === "event") sizes[id] = size;
    if (given.by || given.cost) costs[id] = { by: by === undefined ? "" : keyIdOf(by), cost };
  }
  const tenant = readTenant(job, event);
  const tenantId = tenant === undefined ? undefined : keyIdOf(tenant);
  return { tenantId, costs, sizes, headStartMs: readHeadStartMs(job, event) };
}

/** The same for events that have one tenant, and that count against the same rows of the limits by tenant. They wait in one queue. */
export function queueIdentityOf({ tenantId, costs }: Pick<Requirements, "tenantId" | "costs">): string {
  return JSON.stringify([tenantId, ...Object.values(costs).map(({ by }) => by)]);
}

export const hashOfQueue = (requirements: Requirements): string => hash(queueIdentityOf(requirements)).slice(0, 8);

export type Terms = [hashOfQueue: string, headStartMs: number, sizes: Requirements["sizes"]];

/** What a head stores of its newest event, as JSON. A job with no tenant and no priority has none. */
export function termsOf(job: Job, requirements: Requirements): string | undefined {
  if (!job.tenant && !job.priority) return undefined;
  return JSON.stringify([hashOfQueue(requirements), requirements.headStartMs, requirements.sizes] satisfies Terms);
}

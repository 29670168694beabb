// Lists, counts and clears a job's dead letters. redrive.ts sends them through again.
import type { Backend } from "../aws/backend.js";
import { Table } from "../aws/table.js";
import { keyedItemRow, keyIdOf, shownKey, tenantOf } from "../format/address.js";
import { withoutShard } from "../format/shards.js";
import type { Key } from "../job/select.js";
import {
  deadLettersOf,
  type LetterSummary,
  redriveDeadLetter,
  removeDeadLetter,
  type StoredDeadLetter,
} from "../protocol/dead-letters.js";
import type { Redriven } from "../protocol/drivers/driver.js";
import { inParallel } from "../support/collections.js";
import type { ErrorSummary } from "../support/errors.js";
import { collect } from "./collect.js";
import {
  type Cleared,
  DEFAULT_LISTED,
  type FailureFilter,
  type IdsOption,
  oldestFirst,
  type Page,
  type Paging,
  type Walk,
  walk,
} from "./failure-filter.js";
import { queuesToCollect } from "./find-queues.js";
import { type LongWork, type PayloadOption, type TenantOption, tenantIdOf } from "./options.js";
import { type Total, Totals } from "./totals.js";

export interface DeadFilter extends FailureFilter, TenantOption, LongWork {
  /**
   * Only the dead letters of this key.
   * @default all
   */
  key?: Key;
}

export type DeadOptions = DeadFilter & Paging & PayloadOption;

/** `redriven` and `superseded` dead letters are removed, and the others stay. docs/reference/cli.md explains each. */
export type LetterOutcome = Redriven | "wouldRedrive" | "unreadable" | "failed";

export interface Letter {
  id: string;
  /** A `timer` is one that SQS gave up on. Its event is still in the table. */
  type: "event" | "timer" | "unreadable";
  key?: string;
  /** The group of a batch job that has `groupBy`. */
  group?: string;
  /** If the job has tenants. */
  tenant?: string;
  /** For anything but an event, when the message was first sent. */
  failedAtMs: number;
  attempts?: number;
  error?: ErrorSummary;
  /** For an unreadable message, its body. */
  payload?: unknown;
  /** What a redrive did with it, or would do. */
  outcome: LetterOutcome;
  /** Why the outcome is `failed`. */
  problem?: ErrorSummary;
}

export interface Letters extends Page {
  job: string;
  /** The oldest first. Pages go tenant by tenant, and within a tenant from the earliest event to the latest. */
  letters: Letter[];
  /** Of this page, by error and outcome. */
  totals: Total<{ outcome: LetterOutcome }>[];
}

export interface DeadCounts {
  job: string;
  count: number;
  /** The largest first, in both. */
  byError: Total[];
  byTenant: { tenant: string; count: number }[];
  /** With `withIds`. */
  ids?: string[];
}

/** Goes through the dead letters that match. The first page of a listing begins by collecting the job's queues. */
export async function walkLetters(
  backend: Backend,
  caller: string,
  options: DeadFilter & Omit<Walk<LetterSummary>, "tenantId">,
  visit: (letters: StoredDeadLetter[]) => Promise<unknown> | unknown,
): Promise<Page> {
  const { job } = backend;
  const { key, after, ids } = options;
  const tenantId = tenantIdOf(caller, job, options);
  if (after === undefined && ids === undefined && options.collect !== false) {
    const queues = (await queuesToCollect(backend)).filter((queue) => queue.job === job.name);
    await collect(backend, queues, options);
  }
  const isWanted = (summary: LetterSummary) =>
    (key === undefined || isOfKey(backend, summary, String(key))) &&
    (tenantId === undefined || (summary.type === "dead-letter" && summary.tenantId === tenantId)) &&
    (options.isWanted?.(summary) ?? true);
  return walk(deadLettersOf(backend, job.name), { ...options, tenantId, isWanted }, visit);
}

export async function dead(backend: Backend, options: DeadOptions): Promise<Letters> {
  const letters: Letter[] = [];
  const totals = new Totals<{ outcome: LetterOutcome }>();
  const page = await walkLetters(backend, "dead", { ...options, limit: options.limit ?? DEFAULT_LISTED }, (group) =>
    inParallel(group, async (stored) => {
      const deadLetter = await describe(backend, stored, await foreseeRedrive(backend, stored.summary), options);
      letters.push(deadLetter);
      totals.add({ outcome: deadLetter.outcome }, deadLetter.error, deadLetter.key);
    }),
  );
  return { job: backend.job.name, letters: letters.sort(oldestFirst), totals: totals.all, ...page };
}

export async function countDead(backend: Backend, filter: DeadFilter & IdsOption): Promise<DeadCounts> {
  const ids: string[] | undefined = filter.withIds ? [] : undefined;
  const byError = new Totals();
  const ofTenants = new Map<string, number>();
  let count = 0;
  await walkLetters(backend, "countDead", filter, (group) => {
    for (const { id, summary } of group) {
      ids?.push(id);
      const { error, key, tenantId } = summary.type === "dead-letter" ? summary : {};
      count++;
      byError.add({}, error, key);
      if (tenantId !== undefined) ofTenants.set(tenantId, (ofTenants.get(tenantId) ?? 0) + 1);
    }
  });
  filter.signal?.throwIfAborted();
  const byTenant = [...ofTenants].map(([tenantId, count]) => ({ tenant: shownKey(tenantId), count }));
  byTenant.sort((a, b) => b.count - a.count);
  return { job: backend.job.name, count, byError: byError.all, byTenant, ...(ids && { ids }) };
}

export async function clearDead(backend: Backend, filter: DeadFilter): Promise<Cleared> {
  let cleared = 0;
  const { complete } = await walkLetters(backend, "clearDead", filter, (group) =>
    inParallel(group, async (stored) => (await removeDeadLetter(backend, backend.job.name, stored)) && cleared++),
  );
  return { cleared, complete };
}

/** What a redrive would do. Since nothing depends on it, its reads need not be consistent, and cost half. */
export async function foreseeRedrive(backend: Backend, summary: LetterSummary): Promise<LetterOutcome> {
  if (summary.type !== "dead-letter") return summary.type === "timer" ? "wouldRedrive" : "unreadable";
  const table = new Table(backend.runtime, backend.wiring.table, { isConsistent: false });
  const outcome = await redriveDeadLetter({ ...backend, table }, summary);
  return outcome === "redriven" ? "wouldRedrive" : outcome;
}

function isOfKey({ job }: Backend, summary: LetterSummary, key: string): boolean {
  if (summary.type === "unreadable") return false;
  if (job.policy.kind !== "batch") return withoutShard(summary.keyId) === keyIdOf(key);
  return summary.type === "dead-letter" && summary.item === keyedItemRow(key);
}

export async function describe(
  backend: Backend,
  stored: StoredDeadLetter,
  outcome: LetterOutcome,
  { payloads }: PayloadOption,
): Promise<Letter> {
  const { job } = backend;
  const { id, summary } = stored;
  const facts = { id, failedAtMs: summary.failedAtMs, outcome };
  const body = payloads ? await deadLettersOf(backend, job.name).bodyOf(stored) : undefined;
  if (summary.type === "unreadable") return { ...facts, type: "unreadable", ...(payloads && { payload: body }) };
  const runKey = shownKey(summary.keyId);
  const names = job.policy.kind === "batch" ? { group: runKey || undefined } : { key: runKey };
  if (summary.type === "timer") return { ...facts, type: "timer", ...names };

  const { key = names.key, attempts, error } = summary;
  const payload = body === undefined ? {} : { payload: JSON.parse(body) };
  return { ...facts, type: "event", ...names, key, ...tenantOf(summary), attempts, error, ...payload };
}

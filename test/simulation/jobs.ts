// A scenario's jobs, as plain settings for the checker and as options for `defineJob`.
import { keyedItemRow } from "../../lib/format/address.js";
import { shardOf } from "../../lib/format/shards.js";

export const TIMEOUT_MS = 10_000;

/** `list` is a batch that keeps every event. `each` has only a rate limit, and `plain` no policy at all. */
export const isSet = ({ kind }) => kind === "batch" || kind === "list";
export const hasWindow = (job) => job.kind === "debounce" || isSet(job);
export const keepsLast = ({ kind }) => kind === "debounce" || kind === "batch";
/** A throttle starts a key's runs at least a window apart. */
export const isThrottle = (job) => job.leading === true && job.maxWaitMs <= job.windowMs;
/** Whether a run key's events wait in one row or set. With no policy or lock, each has a row of its own. */
export const sharesRowByKey = ({ kind, isLocked }) => isLocked || (kind !== "each" && kind !== "plain");
/** Whether the job has `withoutOverlapping` and no other policy. */
export const isOneAtATime = (job) => sharesRowByKey(job) && !hasWindow(job) && job.kind !== "unique";

/** What a run is for: a key, the group of a batch, or one shard of that group, as in "k0@2". */
export function runKeyIn(job, { key, group }) {
  const shard = shardOf(keyedItemRow(key), job.shards ?? 1);
  return isSet(job) ? (shard === 0 ? group : `${group}@${shard}`) : key;
}
/** What `run.key`, a lock and a `perKey` rate go by. */
export const withoutShard = (runKey) => runKey.split("@")[0];
/** Adding or removing `shards` counts as another policy. Changing their number does not. */
export const isSamePolicy = (a, b) => a.kind === b.kind && (a.shards === undefined) === (b.shards === undefined);

const ratesAndSlotsOf = (job) => [...job.rates, ...job.slots];
export const hasTenants = (job) => job.namesTenant || ratesAndSlotsOf(job).some(({ byTenant }) => byTenant);
export const bucketsOf = (job) => [...new Set(ratesAndSlotsOf(job).flatMap(({ bucket }) => bucket ?? []))];

/** `deploy` is what a deploy has changed: the window by a `factor`, or the first job's `kind` or `shards`. */
export function settingsOf(scenario, index, deploy = {}) {
  const plan = scenario.jobs[index];
  const job = { ...plan, name: `job${index}`, kind: (index === 0 && deploy.kind) || plan.kind };
  const windowMs = hasWindow(job) ? scenario.windowMs * (deploy.factor ?? 1) : 0;
  const maxWaits = { never: Number.POSITIVE_INFINITY, undefined: Math.max(10 * windowMs, 300_000) };
  const until = job.kind === "unique" ? plan.until : undefined;
  const rates = plan.isLimited || job.kind === "each" ? scenario.rates : [];
  const isNeeded = ({ bucket }) => plan.onlyBucket === undefined || bucket === plan.onlyBucket;
  const slots = plan.isPooled ? [scenario.concurrency ?? []].flat().filter(isNeeded) : [];
  return {
    ...job,
    shards: job.kind === "batch" ? (index === 0 && deploy.shards) || plan.shards : undefined,
    windowMs,
    maxWaitMs: maxWaits[plan.maxWait] ?? plan.maxWait * windowMs,
    until,
    forMs: plan.forMs ?? (until === "expired" ? 30_000 : undefined),
    isVersioned: plan.order === "version" && (keepsLast(job) || job.kind === "unique"),
    bySource: plan.order === "source",
    rates,
    slots,
    hasPriority: plan.hasPriority && rates.length + slots.length > 0,
    leading: plan.leading && hasWindow(job),
    abortOnNewer: plan.abortOnNewer && hasWindow(job),
  };
}

const ms = (value) => `${value}ms`;
const groupOf = (payload) => payload.group;
/** A second `by`, each of whose rows many tenants share. */
const regionOf = (tenant) => `r${tenant.slice(1) % 2}`;

/** A tenant is a group, so that a batch has only one. */
export function optionsOf(job) {
  const { kind, maxWait, maxSize, slots, shards } = job;
  const timing = {
    window: ms(job.windowMs),
    maxWait: typeof maxWait === "number" ? ms(job.maxWaitMs) : maxWait,
    ...(job.leading && { leading: true }),
  };
  const limitOf = ({ perMs, byTenant, byRegion, hasCost, bucket, followsEvent, ...rest }) => ({
    ...rest,
    ...(followsEvent && { limit: (payload) => payload.size }),
    ...(bucket && { bucket }),
    ...(perMs && { per: ms(perMs) }),
    ...(byTenant && { by: groupOf }),
    ...(byRegion && { by: (payload) => regionOf(payload.group) }),
    ...(hasCost && { cost: (payload) => payload.cost }),
  });
  return {
    name: job.name,
    timeout: ms(TIMEOUT_MS),
    retry: { attempts: job.attempts, backoff: ms(job.backoffMs) },
    ...(kind !== "list" && !job.isKeyless && { key: (payload) => payload.key }),
    ...(kind === "debounce" && { debounce: timing }),
    ...(kind === "unique" && { unique: { until: job.until, for: job.forMs && ms(job.forMs) } }),
    ...(isSet(job) && {
      batch: {
        ...timing,
        maxSize,
        groupBy: groupOf,
        ...(kind === "list" && { keep: "all" }),
        ...(shards && { shards }),
      },
    }),
    ...(kind === "serial" && { withoutOverlapping: true }),
    ...(job.isLocked && { withoutOverlapping: { lock: "shared" } }),
    ...(job.rates.length > 0 && { rateLimit: job.rates.map(limitOf) }),
    // The previous release takes no list.
    ...(slots.length > 0 && { concurrency: slots.length === 1 ? limitOf(slots[0]) : slots.map(limitOf) }),
    ...(job.namesTenant && { tenant: groupOf }),
    ...(job.hasPriority && { priority: (payload) => ms(payload.headStartMs) }),
    ...(job.isVersioned && { version: (payload) => payload.rank }),
    ...(job.abortOnNewer && { abortOnNewer: true }),
  };
}

/**
 * The lock, rates and concurrency limits that a run of this key and tenant counts against. Runs share a limit if its
 * `name` is the same. Its `place` is as in places.ts.
 */
export function limitsOf(job, key, tenant) {
  const lock = job.isLocked ? [{ limit: 1, perKey: true, bucket: "lock", isLock: true }] : [];
  return [...ratesAndSlotsOf(job), ...lock].map((limit) => {
    const by = limit.byRegion ? regionOf(tenant) : limit.byTenant && tenant;
    const scope = limit.perKey ? `key ${withoutShard(key)}` : by ? `tenant ${by}` : "all";
    const owner = limit.bucket ?? job.name;
    const period = limit.perMs ? `${limit.hasCost ? "cost " : ""}per ${limit.perMs} ms` : "at once";
    return { ...limit, scope, place: `limit ${owner} ${scope}`, name: `${owner} (${scope}, ${period})` };
  });
}

// The locks and limits that a run counts against, and whether they have room for it.
import { msOf } from "./times.js";

/** "A rate errs low", by at most this. */
const RATE_MARGIN_MS = 1000;

/** Runs count together if their limits have the same `id`. */
export function limitsOf(options, runKey, events) {
  const { name, withoutOverlapping, debounce, unique, batch, rateLimit = [], concurrency } = options;
  const idOf = (kind, { bucket, by, perKey }) =>
    `${kind} of ${bucket ?? name} ${by?.(events[0]) ?? (perKey ? runKey : "")}`;
  const limits = [rateLimit].flat().map((rate) => ({
    id: idOf(`rateLimit per ${rate.per}`, rate),
    isTenants: !!rate.by,
    limit: rate.limit,
    perMs: msOf(rate.per),
    cost: rate.cost ? events.reduce((sum, event) => sum + rate.cost(event), 0) : 1,
  }));
  if (concurrency) {
    limits.push({
      id: idOf("concurrency", concurrency),
      isTenants: !!concurrency.by,
      limit: concurrency.limit,
      cost: 1,
    });
  }
  if (withoutOverlapping || debounce || unique || batch) {
    limits.push({ id: `lock of ${withoutOverlapping?.lock ?? name} ${runKey}`, isLock: true, limit: 1, cost: 1 });
  }
  return limits;
}

/** How much of a limit these runs take up. A start counts against a rate for `marginMs` longer than `per`. */
export function usedOf({ id, perMs }, runs, nowMs, marginMs = 0) {
  const counts = (run) => (perMs ? nowMs < run.startMs + perMs + marginMs : run.endMs === undefined);
  const costs = runs.filter(counts).flatMap((run) => run.limits.filter((limit) => limit.id === id));
  return costs.reduce((sum, { cost }) => sum + cost, 0);
}

/** Whether the run could start for certain. */
export function hasRoom(run, model) {
  const nowMs = model.now();
  if (model.holds.some((hold) => hold.untilMs > nowMs && mayBeHeld(run, hold.run))) return false;
  // A cheap run waits its turn behind a dear one, so a limit has room only if it has room for any run that waits.
  const waiting = model.events.flatMap(({ state, queue, payload }) => {
    if (state !== "waiting") return [];
    return limitsOf(queue.options, queue.runKey, queue.options.batch ? queue.waiting.map((e) => e.payload) : [payload]);
  });
  return run.limits.every((limit) => {
    const highestCost = Math.max(...waiting.filter(({ id }) => id === limit.id).map(({ cost }) => cost));
    return usedOf(limit, model.runs, nowMs, RATE_MARGIN_MS) + Math.min(highestCost, limit.limit) <= limit.limit;
  });
}

const sharesAny = (run, limits) => run.limits.some(({ id }) => limits.some((limit) => limit.id === id));

/** `retryAfter` with `all` "holds every run that counts against the same limits", or the job if it has no limit. */
function mayBeHeld(run, holder) {
  const limits = holder.limits.filter(({ isLock }) => !isLock);
  return limits.length > 0 ? sharesAny(run, limits) : run.queue.options === holder.queue.options;
}

/** "The tenant's if the job has `by`": other tenants need not wait, though they share another limit. */
export function isCertainlyHeld(run, holder) {
  const tenants = holder.limits.filter(({ isTenants }) => isTenants);
  return tenants.length > 0 ? sharesAny(run, tenants) : mayBeHeld(run, holder);
}

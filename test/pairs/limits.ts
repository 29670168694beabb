// The locks and limits that a run counts against, and whether they have room for it.
import { msOf } from "./times.js";

/** Runs count together if their limits have the same `id`. */
export function limitsOf(options, runKey, events) {
  const { name, withoutOverlapping, debounce, unique, batch, rateLimit = [], concurrency } = options;
  const idOf = (kind, { bucket, by, perKey }) =>
    `${kind} of ${bucket ?? name} ${by?.(events[0]) ?? (perKey ? runKey : "")}`;
  const limits = [rateLimit].flat().map((rate) => ({
    id: idOf(`rateLimit per ${rate.per}`, rate),
    isTenants: !!rate.by,
    isKeys: !!rate.perKey,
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

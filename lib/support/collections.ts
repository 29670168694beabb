export function groupBy<T>(values: Iterable<T>, idOf: (value: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const value of values) {
    const id = idOf(value);
    const group = groups.get(id);
    if (group) group.push(value);
    else groups.set(id, [value]);
  }
  return [...groups.values()];
}

/** Below the SDK's 50 sockets, so that no request spends its timeout waiting for one. */
const MAX_AT_ONCE = 32;

/** Calls `work` for each value, a bounded number at a time. After a failure, it lets all calls end before it throws. */
export async function inParallel<T>(values: readonly T[], work: (value: T) => Promise<unknown>): Promise<void> {
  const next = values.values();
  const worker = async () => {
    for (const value of next) await work(value);
  };
  const workers = Array.from({ length: Math.min(MAX_AT_ONCE, values.length) }, worker);
  await Promise.allSettled(workers);
  await Promise.all(workers);
}

/** The calls of `together` that are under way or still gathering values, by id. */
export type SharedCalls = Map<string, { values: unknown[]; results: Promise<unknown[]>; hasBegun: boolean }>;

/**
 * Lets callers with one id share a call of `work`, which returns a result for each value. One call runs at a time, and
 * the callers that come meanwhile share the next.
 */
export async function together<T, R>(calls: SharedCalls, id: string, value: T, work: (values: T[]) => Promise<R[]>) {
  let call = calls.get(id);
  if (!call || call.hasBegun) {
    const begin = () => {
      next.hasBegun = true;
      return work(next.values).finally(() => calls.get(id) === next && calls.delete(id));
    };
    const results: Promise<R[]> = Promise.resolve(call?.results).then(begin, begin);
    const next = { values: [] as T[], results, hasBegun: false };
    calls.set(id, next);
    call = next;
  }
  const index = call.values.push(value) - 1;
  return (await call.results)[index] as R;
}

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
const MOST_AT_ONCE = 32;

/** Calls `work` for each value, a bounded number at a time. After a failure, it lets all calls end before it throws. */
export async function inParallel<T>(values: readonly T[], work: (value: T) => Promise<unknown>): Promise<void> {
  const next = values.values();
  const worker = async () => {
    for (const value of next) await work(value);
  };
  const workers = Array.from({ length: Math.min(MOST_AT_ONCE, values.length) }, worker);
  await Promise.allSettled(workers);
  await Promise.all(workers);
}

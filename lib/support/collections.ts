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

/** The rounds that are under way or gathering, by id. */
export type Rounds = Map<string, { values: unknown[]; results: Promise<unknown[]>; hasBegun: boolean }>;

/**
 * Lets callers with one id share a call of `work`, which returns a result for each value. One round runs at a time,
 * and those who come meanwhile make up the next.
 */
export async function together<T, R>(rounds: Rounds, id: string, value: T, work: (values: T[]) => Promise<R[]>) {
  let round = rounds.get(id);
  if (!round || round.hasBegun) {
    const begin = () => {
      next.hasBegun = true;
      return work(next.values).finally(() => rounds.get(id) === next && rounds.delete(id));
    };
    const results: Promise<R[]> = Promise.resolve(round?.results).then(begin, begin);
    const next = { values: [] as T[], results, hasBegun: false };
    rounds.set(id, next);
    round = next;
  }
  const index = round.values.push(value) - 1;
  return (await round.results)[index] as R;
}

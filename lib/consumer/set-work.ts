import type { Backend } from "../aws/backend.js";
import { equals } from "../aws/expression.js";
import { moveItem, pastKey, readItems, readPasts, removeItem, writePast } from "../aws/items.js";
import type { Head, Item, Past } from "../format/rows.js";
import { MAX_BATCH_BYTES } from "../job/limits.js";
import { isSuspect } from "../policies/head.js";
import { isOvertaken, orderEntries } from "../policies/order.js";
import { backoffMs, isFinal, type Verdict } from "../policies/retry.js";
import { inParallel } from "../support/collections.js";
import { deadLetter } from "./dead-letter.js";
import type { Invocation } from "./invocation.js";
import { attemptOf, burstOf, type Claim, eventsIn, type Tally, type Work } from "./work.js";

/** The work in a set: a batch, or the next event in a key's line. */
export async function setWork(invocation: Invocation, { timer, before, head }: Claim): Promise<Work> {
  const { backend } = invocation;
  const { job, runtime, table } = backend;
  const isBatch = job.policy.kind === "batch";
  const { taken, hasMore, retryTimes } = await takeItems(backend, head);
  const pasts = isBatch ? await readPasts(backend, taken) : new Map<string, Past>();
  const pastOf = (item: Item) => pasts.get(pastKey(item).sk);
  const overtaken = new Set(taken.filter((item) => isBatch && isOvertaken(item, pastOf(item))));
  const entries = taken.filter((item) => !overtaken.has(item)).sort((a, b) => a.lastAtMs - b.lastAtMs);

  /** Returns whether the item's row still holds an event that is ready to run. */
  async function finishItem(
    item: Item,
    verdict: Verdict | undefined,
    tally: Tally,
    retryAt: (attempt: number) => number,
  ) {
    const change = (set: Partial<Item>) => table.update<Item>(item, { set }, equals("token", item.token));
    if (overtaken.has(item)) {
      tally.dropped += eventsIn(item);
      return !(await removeItem(backend, item));
    }
    if (!verdict) {
      if (isSuspect(before)) await change({ attempts: item.attempts });
      return true;
    }

    const attempts = attemptOf(item);
    if (verdict.type === "succeeded") tally.succeeded++;
    else if (!isFinal(job, attempts, verdict)) {
      tally.retried++;
      const retryAtMs = retryAt(attempts);
      retryTimes.push(retryAtMs);
      const failed = await change({ attempts, retryAtMs });
      if (failed && !isBatch) await moveItem(backend, failed, retryAtMs);
      return !failed;
    } else if (await deadLetter(invocation, timer, item, verdict.error)) tally.deadLettered++;
    else return true;

    tally.dropped += eventsIn(item) - 1;
    const isDead = verdict.type === "failed";
    const past = pastOf(item);
    if (isBatch && (isDead || past || orderEntries(item).length > 0)) await writePast(backend, item, past, isDead);
    return !(await removeItem(backend, item));
  }

  return {
    entries,
    readyAtMs: Math.max(0, ...entries.map((item) => item.retryAtMs ?? item.lastAtMs)),
    async finish(verdicts, tally) {
      // Events that failed together come back together, as one batch under one id.
      const [endedAtMs, jitter] = [runtime.clock.now(), runtime.random()];
      const retryAt = (attempt: number) => endedAtMs + backoffMs(job, attempt, jitter);
      let ready = 0;
      await inParallel(taken, async (item) => {
        if (await finishItem(item, verdicts.get(item), tally, retryAt)) ready++;
      });
      const wasPutOff = entries.some((item) => !verdicts.has(item));
      const count = head.count ?? 0;
      // The head counts items as they are announced. Having seen the whole set, we know better.
      const fresh = taken.filter((item) => item.retryAtMs === undefined).length;
      const consumed = (hasMore ? Math.min(fresh, count) : count) - ready;
      const cursor = isBatch && !wasPutOff ? taken.at(-1)?.sk : head.cursor;

      if (hasMore || wasPutOff) return { isDone: false, consumed, whileWaiting: { ...burstOf(before), cursor } };
      if (ready > 0) return { isDone: false, consumed };
      if (retryTimes.length === 0) return { isDone: true, consumed };
      return { isDone: false, consumed, ifUnchanged: { retryAtMs: retryTimes.reduce((a, b) => Math.min(a, b)) } };
    },
  };
}

/** Takes as many ready items as one run may hold, and notes when those that it passed over are due for a retry. */
async function takeItems(backend: Backend, head: Head) {
  const { policy } = backend.job;
  const most = policy.kind === "batch" ? policy.maxSize : 1;
  const nowMs = backend.runtime.clock.now();
  const taken: Item[] = [];
  const retryTimes: number[] = [];
  let bytes = 0;

  for await (const item of readItems(backend, head.pk, most + 1, head.cursor)) {
    if (item.retryAtMs !== undefined && item.retryAtMs > nowMs) {
      retryTimes.push(item.retryAtMs);
      if (policy.kind === "batch") continue;
      // A line is sorted by time, so the rest come later still.
      break;
    }
    bytes += Buffer.byteLength(item.event);
    if (taken.length === most || bytes > MAX_BATCH_BYTES) return { taken, retryTimes, hasMore: true };
    taken.push(item);
  }
  return { taken, retryTimes, hasMore: false };
}

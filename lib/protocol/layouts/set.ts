// The layouts in which events are items beside a head: what a run takes of them, and what it leaves.
import type { Backend } from "../../aws/backend.js";
import { logProblem } from "../../aws/log.js";
import { type Address, listedAtMs } from "../../format/address.js";
import { type Head, type Item, isWaiting, type Past } from "../../format/rows.js";
import { MAX_BATCH_BYTES, storeBudgetMs } from "../../job/limits.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder, isOvertaken } from "../../policies/order.js";
import { backoffMs, fateOf, isLastAttempt } from "../../policies/retry.js";
import { nextStep, type SearchStep, sizeOf } from "../../policies/search.js";
import { inParallel } from "../../support/collections.js";
import { type Aftermath, announce, type Claim, carryOn, retry, settle } from "../head.js";
import { isSuspect } from "../state.js";
import { ensureTimer } from "../timers.js";
import { failItem, isKeyed, moveItem, readItems, readPasts, removeItem, writePast } from "./items.js";
import { countEnded, failuresAfter, type RunResult, type Tally, type Work } from "./work.js";

/** Follows the writes of a set's items, `added` of them new. Until then, no timer is bound to find them. */
export async function announceItems(backend: Backend, address: Address, added: number, windowMs?: number) {
  const token = backend.runtime.newId();
  const { row: head } = await announce(backend, address, token, added, windowMs);
  if (isWaiting(head)) await ensureTimer(backend, address, head, token);
}

/** Half of what a partition takes, since its publishers need the rest. */
const WRITE_UNITS_PER_MS = 0.5;
/** For a sequence, whose items are removed one after another. */
const MS_PER_WRITE = 8;
/** While every run fails, new events wait up to this long, and so do not each cause a read of all that has failed. */
const MAX_BREAK_MS = 60_000;
const AFTER_FAULT_MS = 5000;

interface Taken {
  items: Item[];
  hasMore: boolean;
  /** When the items that were passed over are due. */
  dueTimes: number[];
  pastOf(item: Item): Past | undefined;
}

export async function takeItems(backend: Backend, claim: Claim): Promise<Work> {
  const ready = await readReady(backend, claim.head);
  const taken = { ...ready, pastOf: await readPasts(backend, ready.items) };
  const outdated = new Set(taken.items.filter((item) => isKeyed(item) && isOvertaken(item, taken.pastOf(item))));
  const events = taken.items.filter((item) => !outdated.has(item));
  return {
    events: rulesOf(backend.job).layout === "set" ? events.sort((a, b) => a.lastAtMs - b.lastAtMs) : events,
    outdated: [...outdated],
    hasMore: taken.hasMore,
    finish: (withRetriesUntil, result, tally) => finish(withRetriesUntil, claim, taken, result, tally),
  };
}

/** Reads as many ready items as one run may hold, and as its outcome can be stored for in time. */
async function readReady(backend: Backend, head: Head): Promise<Omit<Taken, "pastOf">> {
  const { job, runtime } = backend;
  const { layout, batchSize = 1 } = rulesOf(job);
  const nowMs = runtime.clock.now();
  const budgetMs = storeBudgetMs(job);
  const most = Math.min(sizeOf(head.search, batchSize), layout === "sequence" ? budgetMs / MS_PER_WRITE : Infinity);
  const items: Item[] = [];
  const dueTimes: number[] = [];
  let units = 0;

  for await (const item of readItems(
    backend,
    head.pk,
    Math.floor(most) + 1,
    layout === "set" ? head.cursor : undefined,
  )) {
    if (item.dueAtMs !== undefined && item.dueAtMs > nowMs) {
      dueTimes.push(item.dueAtMs);
      // A list is sorted by time, so the rest come later still, unless the write that moves a failed item was lost.
      if (layout === "sequence" || (layout === "list" && (listedAtMs(item.sk) ?? 0) > nowMs)) break;
      continue;
    }
    units += Math.ceil((Buffer.byteLength(item.event) + 500) / 1024) + (hasOrder(item) ? 1 : 0);
    const isFull =
      items.length >= most || units > Math.min(budgetMs * WRITE_UNITS_PER_MS, MAX_BATCH_BYTES / 1024 + most);
    if (items[0] && (isFull || items[0].isolated || item.isolated)) return { items, dueTimes, hasMore: true };
    items.push(item);
  }
  return { items, dueTimes, hasMore: false };
}

async function finish(backend: Backend, claim: Claim, taken: Taken, result: RunResult, tally: Tally) {
  const { job, runtime } = backend;
  const { before, head } = claim;
  const { items, hasMore } = taken;
  const { verdicts, ran, wholeFailure } = result;
  const isInOrder = rulesOf(job).layout === "sequence";
  const isCut = items.some((item) => !verdicts.has(item));

  const judged = items.filter((item) => ["failed", "succeeded"].includes(verdicts.get(item)?.type ?? ""));
  const isSerious = wholeFailure === "crash" || judged.some((item) => item.attempts || isLastAttempt(job, item));
  const facts = { size: judged.length, failedWhole: !!wholeFailure, isSerious, hasMore: hasMore || isCut, isInOrder };
  // What an event does that is known to be bad says nothing of the others.
  const isTelling = judged.length > 0 && !judged[0]?.isolated && rulesOf(job).batchSize !== undefined;
  const step: SearchStep = isTelling ? nextStep(head.search, facts) : { search: head.search, blame: "attempt" };
  const { ready, dueTimes, fault } = await storeOutcomes(backend, taken, result, step, tally);
  if (fault)
    logProblem(runtime, "WARN", "An outcome was not stored, so its event runs again", { job: job.name, ...fault });

  const nowMs = runtime.clock.now();
  const failures = step.blame === "none" ? head.failures : failuresAfter(head, result);
  const isDown = step.blame === "attempt" && wholeFailure && (failures ?? 0) >= 2 && !judged[0]?.isolated;
  const breakMs = isDown && (hasMore || taken.dueTimes.length > 0) && Math.min(MAX_BREAK_MS, backoffMs(job, 1, 0));
  const waitMs = fault ? AFTER_FAULT_MS : rulesOf(job).batchSize && breakMs;
  // The head counts items as they are announced. Having seen the whole set, we know better.
  const fresh = items.filter((item) => !item.attempts).length;
  const aftermath: Aftermath = {
    consumed: (hasMore ? Math.min(fresh, head.count ?? 0) : (head.count ?? 0)) - ready,
    ran: ran.toSorted((a, b) => b.lastAtMs - a.lastAtMs).map(({ token }) => token),
    hold: result.hold ?? (waitMs ? { untilMs: nowMs + waitMs, reason: "retry" } : undefined),
    keepsLease: result.keepsLease,
    suspect: (isSuspect(before) && (step.search !== undefined || dueTimes.length > 0 || ran.length === 0)) || undefined,
    cursor: step.staysPut || isCut ? head.cursor : items.at(-1)?.sk,
    ...{ failures, search: step.search },
  };

  if (hasMore || isCut || step.blame === "none")
    return carryOn(backend, claim, aftermath, { leads: !result.wasAborted });
  if (ready === 0 && dueTimes.length === 0) return settle(backend, claim, aftermath);
  return retry(backend, claim, aftermath, { dueAtMs: ready > 0 ? nowMs : dueTimes.reduce((a, b) => Math.min(a, b)) });
}

/** Returns how many of the items' rows still hold an event that is ready, and when the set's others are due. */
async function storeOutcomes(backend: Backend, taken: Taken, result: RunResult, { blame }: SearchStep, tally: Tally) {
  const { job, runtime } = backend;
  const { layout } = rulesOf(job);
  const dueTimes = [...taken.dueTimes];
  // Events that failed together come back together.
  const jitter = runtime.random();
  let ready = 0;
  let fault: { error: unknown } | undefined;

  async function store(item: Item): Promise<"ready" | "done"> {
    const verdict = result.verdicts.get(item);
    if (!verdict || (verdict.type === "failed" && !verdict.permanent && blame === "none")) return "ready";
    const fate = fateOf(job, item, verdict, result.endedAtMs, jitter);
    if (fate.type === "retry") {
      const failed = await failItem(backend, item, fate.retry, blame === "isolate");
      tally.retried++;
      dueTimes.push(fate.retry.dueAtMs);
      if (failed && layout === "list" && !isKeyed(item)) await moveItem(backend, failed, fate.retry.dueAtMs);
      return failed ? "done" : "ready";
    }
    const isDead = fate.type === "dead";
    if (isDead && !(await result.deadLetter(item, fate.error))) return "ready";
    const past = taken.pastOf(item);
    const isRemembered = isKeyed(item) && fate.type !== "outdated" && (isDead || past || hasOrder(item));
    if (isRemembered) await writePast(backend, item, past, isDead);
    const removal = await removeItem(backend, item);
    countEnded(tally, item, fate.type);
    return removal === "replaced" ? "ready" : "done";
  }

  async function tryToStore(item: Item): Promise<void> {
    // What runs again of a sequence must be its end, or an event would run after a later one.
    const isLeft = fault && layout === "sequence";
    const left = isLeft || (await store(item).catch((error) => (fault = { error })));
    if (left !== "done") ready++;
  }
  if (layout === "sequence") for (const item of taken.items) await tryToStore(item);
  else await inParallel(taken.items, tryToStore);
  return { ready, dueTimes, fault };
}

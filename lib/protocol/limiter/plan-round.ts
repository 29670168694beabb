// Which entries of a limit's wait queue get a permit, and for when. Tenants take turns, and each tenant's runs go first
// come, first served.
import type { Backend } from "../../aws/backend.js";
import { decodeCosts, type QueueEntry, type Waiter } from "../../format/limiter-rows.js";
import type { Permit } from "../../format/messages.js";
import { reservationOf } from "./admit.js";
import { capacityAtMs, dispatchAtMs, TURN_MS } from "./capacity.js";
import type { LimitStore } from "./limit-store.js";
import { type Charge, queuesKeysApart } from "./limits.js";
import type { TenantQueue, TenantQueues } from "./tenant-queues.js";
import { chargesOfEntry } from "./wait-queue.js";

/** What a dispatch round is to do. */
export interface RoundPlan {
  permitted: { entry: QueueEntry; permit: Permit }[];
  /** The entries of runs that have left the queue, to be deleted. */
  abandoned?: QueueEntry[];
  /** When the next round is due, if any entry is left. */
  nextRoundAtMs?: number;
  /** The prefix of the last tenant's queue that had its turn. */
  cursor?: string;
}

export const MAX_PERMITS = 1000;
/** A rate's permits are for times at least this far ahead, so that they arrive in time. */
const MIN_AHEAD_MS = 1000;
/** They are for times at most this far ahead, since a start that has been permitted cannot go to another run. */
const MAX_AHEAD_MS = 5000;
const MAX_LOST_RACES = 10;

/** How a tenant's turn ended: with a permit, with nothing more for this tenant, or with nothing more for any. */
type TurnResult = "permitted" | "tenantIsDone" | "roundIsDone";

/** Reserves in `store` for each permit. It reads no further entry after `readUntilMs`. */
export async function planRound(
  { job, runtime }: Backend,
  store: LimitStore,
  queue: string,
  tenantQueues: TenantQueues,
  readUntilMs: number,
): Promise<RoundPlan> {
  const { nowMs } = store;
  const abandoned: QueueEntry[] = [];
  const plan: RoundPlan = { permitted: [], abandoned };
  if (store.lostRaces >= MAX_LOST_RACES) return { ...plan, nextRoundAtMs: nowMs };
  const isThisQueue = (waiter: Waiter) => waiter.job === job.name && waiter.queue === queue;
  // These three go by the partition key of a limit's row.
  const seen = new Map<string, Charge>();
  const served = new Set<string>();
  /** The cost of the first run that did not fit, and when to come back for that run. No other run may pass it. */
  const blocked = new Map<string, Pick<Waiter, "cost" | "dueAtMs">>();

  /** Gives the entry a permit, or returns the narrowest limit that refuses it. */
  function tryToPermit(entry: QueueEntry, charges: Charge[]): Charge | undefined {
    let atMs = nowMs + (charges.some(({ limit }) => limit.perMs) ? MIN_AHEAD_MS : 0);
    for (const charge of charges.toReversed()) {
      const { pk, limit, cost } = charge;
      if (blocked.has(pk)) return charge;
      const state = store.stateOf(charge);
      const [first] = state.waiters;
      const capacityMs = capacityAtMs(state, limit, cost);
      const isBehindOtherQueue = first !== undefined && !isThisQueue(first);
      if (isBehindOtherQueue || capacityMs > nowMs + (limit.perMs ? MAX_AHEAD_MS : 0)) {
        const otherTurnEndsMs = isBehindOtherQueue ? Math.max(nowMs, first.dueAtMs) + TURN_MS : 0;
        blocked.set(pk, { cost, dueAtMs: Math.max(otherTurnEndsMs, dispatchAtMs(limit, capacityMs)) });
        return charge;
      }
      atMs = Math.max(atMs, capacityMs);
    }
    const reserved = { limitIds: charges.map(({ limit }) => limit.id), costs: decodeCosts(entry.demand) };
    const permit = { id: entry.token, atMs, reserved };
    for (const charge of charges) {
      const reservation = reservationOf(charge, permit);
      // A round that died before it deleted the entry may have reserved a slot for it already.
      if (reservation.kind === "slot") store.refund(charge, reservation);
      store.reserve(charge, reservation);
      served.add(charge.pk);
    }
    plan.permitted.push({ entry, permit });
    return undefined;
  }

  const nextIndexes = new Map<TenantQueue, number>();
  /** Permits the tenant's next run. A run that waits only for its own key's limit is passed over. */
  async function takeTurn(tenantQueue: TenantQueue): Promise<TurnResult> {
    for (let index = nextIndexes.get(tenantQueue) ?? 0; ; index++) {
      const entry = await tenantQueues.entryAt(tenantQueue, index);
      if (!entry) return "tenantIsDone";
      const charges = chargesOfEntry(job, entry);
      if (charges.some(({ pk }) => !store.isLoaded(pk))) {
        await store.load(tenantQueues.knownEntries.flatMap((known) => chargesOfEntry(job, known)));
      }
      for (const charge of charges) seen.set(charge.pk, charge);
      if (plan.permitted.length + abandoned.length === MAX_PERMITS || runtime.clock.now() > readUntilMs) {
        const [widest] = charges;
        if (widest && !blocked.has(widest.pk)) blocked.set(widest.pk, { cost: widest.cost, dueAtMs: nowMs });
        plan.nextRoundAtMs = nowMs;
        return "roundIsDone";
      }
      nextIndexes.set(tenantQueue, index + 1);
      if (entry.hasLeft) {
        abandoned.push(entry);
        continue;
      }
      const refusedFor = tryToPermit(entry, charges)?.limit.scope;
      if (refusedFor === "job") return "roundIsDone";
      if (refusedFor !== "key" || queuesKeysApart(job)) {
        plan.cursor = tenantQueue.prefix;
        return refusedFor ? "tenantIsDone" : "permitted";
      }
    }
  }

  // Every tenant has a first turn, as its queue is read. Each that got a permit lines up for another.
  const linedUp: TenantQueue[] = [];
  for (let index = 0; ; index++) {
    const tenantQueue = (await tenantQueues.queueAt(index)) ?? linedUp.shift();
    const result = tenantQueue && (await takeTurn(tenantQueue));
    if (!tenantQueue || result === "roundIsDone") break;
    if (result === "permitted") linedUp.push(tenantQueue);
  }

  // The queue is a waiter at the limits that blocked it, and at no others. Where it was just served, it goes last.
  for (const charge of seen.values()) {
    const state = store.stateOf(charge);
    const wait = blocked.get(charge.pk);
    const keptIndex = served.has(charge.pk) ? -1 : state.waiters.findIndex(isThisQueue);
    state.waiters = state.waiters.filter((waiter) => !isThisQueue(waiter));
    if (!wait) continue;
    state.waiters.splice(keptIndex === -1 ? state.waiters.length : keptIndex, 0, { job: job.name, queue, ...wait });
    plan.nextRoundAtMs = Math.min(wait.dueAtMs, plan.nextRoundAtMs ?? Infinity);
  }
  return plan;
}

// The places that a job's blocked runs hold in the rows of their limits, as the job's waiters. They keep later runs, of any
// job, from passing, and they tell whoever frees capacity whom to wake.
import type { Backend } from "../../../aws/backend.js";
import type { Waiter } from "../../../format/limiter-rows.js";
import { leaseMsOf } from "../../../job/limits.js";
import type { LimitStore, RunReservations } from "../limit-store.js";
import { type Charge, isSlots, type LimitAt, widthOf } from "../limits.js";
import type { Blocked } from "../start-time.js";
import { ALWAYS_WAKE, type Contender, NO_WAKE, setWaiter, waiterOf, waitersAhead } from "../waiters.js";
import type { NextLook } from "./next-look.js";
import { groupOf, type QueueIndex } from "./queue-index.js";
import type { WaitingRun } from "./queue-reader.js";

/**
 * A run that waits for a slot and also for a rate saves a round if a freed slot wakes it only at the rate's time. But it
 * then misses capacity that the rate gets sooner, as by a refund, so that time may be at most this far ahead.
 */
const MAX_DEFERRED_WAKE_MS = 2000;

export class Places {
  readonly #backend: Backend;
  readonly #store: LimitStore;
  readonly #index: QueueIndex;

  constructor(backend: Backend, store: LimitStore, index: QueueIndex) {
    this.#backend = backend;
    this.#store = store;
    this.#index = index;
  }

  /**
   * Lists a blocked run as the job's waiter at the row that blocks it, and at those where it keeps a place. If an earlier
   * run of the job is listed at the row that blocks it, it returns the group of the queues that wait behind that one.
   */
  wait(run: WaitingRun, contender: Contender, blocked: Blocked, nextLook: NextLook): string | undefined {
    const { dueAtMs, patienceMs } = nextLook;
    for (const charge of run.charges.filter((each) => each !== blocked.charge)) {
      const isListed = this.#waiterAt(charge)?.queue === contender.queue;
      if (keepsPlaceAt(charge, blocked.charge, isListed)) {
        const fromMs = this.#neededFromMs(charge, blocked);
        this.#list(charge, contender, { fromMs, dueAtMs, patienceMs, wakeBeforeMs: NO_WAKE, waitsElsewhere: true });
      } else if (isListed) this.leave(charge);
    }

    const { charge, ahead, capacityMs } = blocked;
    const wakeBeforeMs = ahead.length > 0 ? ALWAYS_WAKE : capacityMs;
    const fromMs = this.#deferredWakeMs(blocked, nextLook);
    if (this.#list(charge, contender, { fromMs, dueAtMs, patienceMs, wakeBeforeMs, waitsElsewhere: false }))
      return undefined;
    const job = this.#backend.job.name;
    this.#store.edit(charge, (state) => Object.assign(waiterOf(state, job) ?? {}, { hasGroup: true }));
    return groupOf(charge.pk);
  }

  /**
   * For a run that the plan serves: if it is overtaken, the same writes list it as the job's waiter again, so that no other job
   * passes it before the next round. They do so only where that round is sure to remove the waiter, which nobody else would:
   * at the rows of the whole job, and at a run's only row. A run with more rows may leave its queue with a permit for some.
   */
  keepIfOvertaken(run: WaitingRun, contender: Contender, reservations: RunReservations): void {
    for (const charge of run.charges.filter(({ limit }) => limit.scope === "job" || run.charges.length === 1)) {
      this.#store.edit(charge, (state, { nowMs }) => {
        if (!reservations.isOvertaken) return;
        const listed = waiterOf(state, contender.job);
        if (listed) this.#wakeDisplaced(listed, contender);
        const wait = { fromMs: 0, dueAtMs: nowMs, wakeBeforeMs: NO_WAKE, waitsElsewhere: false };
        setWaiter(state, contender.job, {
          ...contender,
          ...wait,
          cost: charge.cost,
          hasGroup: listed?.hasGroup ?? false,
        });
      });
    }
  }

  /** Lets other runs pass at this row, and wakes the queues that were blocked behind the job's waiter. */
  leave(row: LimitAt): void {
    const waiter = this.#waiterAt(row);
    if (!waiter) return;
    this.setWaiter(row, undefined);
    if (waiter.hasGroup) this.#index.wakeGroup(groupOf(row.pk));
  }

  leaveAll({ charges }: WaitingRun, queue: string): void {
    for (const charge of charges.filter((row) => this.#waiterAt(row)?.queue === queue)) this.leave(charge);
  }

  setWaiter(row: LimitAt, waiter: Waiter | undefined): void {
    this.#store.edit(row, (state) => setWaiter(state, this.#backend.job.name, waiter));
  }

  #waiterAt(row: LimitAt): Waiter | undefined {
    return waiterOf(this.#store.stateOf(row), this.#backend.job.name);
  }

  /** Returns false if the job's waiter there is an earlier run. A later one loses its place, and its queue is woken. */
  #list(charge: Charge, contender: Contender, wait: Omit<Waiter, keyof Contender | "cost" | "hasGroup">): boolean {
    const listed = this.#waiterAt(charge);
    const ahead = waitersAhead(this.#store.stateOf(charge), contender, this.#backend.runtime.clock.now());
    if (listed && ahead.includes(listed)) return false;
    if (listed) this.#wakeDisplaced(listed, contender);
    this.setWaiter(charge, { ...contender, ...wait, cost: charge.cost, hasGroup: listed?.hasGroup ?? false });
    return true;
  }

  /** Nobody else will wake a queue whose waiter gives way to that of another queue. */
  #wakeDisplaced({ queue, orderMs }: Waiter, successor: Contender): void {
    if (queue !== successor.queue) this.#index.wakeQueue({ queue, orderMs });
  }

  /** While a run waits for a rate, other jobs may use its other rows for as long as they will be done in time. */
  #neededFromMs({ limit }: Charge, { charge: blocker, capacityMs }: Blocked): number {
    const { job, runtime } = this.#backend;
    const fromMs = capacityMs - (limit.perMs ?? leaseMsOf(job));
    return isSlots(blocker.limit) || fromMs <= runtime.clock.now() ? 0 : fromMs;
  }

  #deferredWakeMs({ charge, ratesAtMs }: Blocked, { earlyMs }: NextLook): number {
    if (!isSlots(charge.limit) || ratesAtMs === undefined) return 0;
    const wakeMs = ratesAtMs - earlyMs;
    return wakeMs <= this.#backend.runtime.clock.now() + MAX_DEFERRED_WAKE_MS ? wakeMs : 0;
  }
}

/**
 * So that it cannot starve, a run keeps its place at a narrower row where it has waited before, and at the other buckets
 * as wide as the one that blocks it. It takes no place at a wider row, where it would keep many others waiting. Nor does it
 * at the row of a second `by`, where it would hold up runs of its job that the blocking row does not concern.
 */
function keepsPlaceAt({ limit, scopeId }: Charge, blocker: Charge, hasWaitedThere: boolean): boolean {
  const isWithinBlocker = blocker.scopeId === "*" || blocker.scopeId === scopeId || limit.scope === "key";
  const widthOverBlocker = widthOf(limit) - widthOf(blocker.limit);
  return isWithinBlocker && ((hasWaitedThere && widthOverBlocker <= 0) || (limit.isShared && widthOverBlocker === 0));
}

// Decides which waiting runs get a permit, and for when. The wait queues have their turns in the order of the index, and
// each turn is for a queue's first run. The plan changes the index and the limit store in memory, and `commit` stores the latter.
import type { Backend } from "../../../aws/backend.js";
import { KEY_QUEUE } from "../../../format/address.js";
import type { HoldsAsRead, QueueEntry } from "../../../format/limiter-rows.js";
import { leaseMsOf } from "../../../job/limits.js";
import { allowanceMs, capacityAtMs, reservationOf, sizeOf, slotOf } from "../capacity.js";
import { type Hold, holdIdOf, longestHold, nextLookAtMs, scopesOfRun } from "../holds.js";
import type { LimitStore, RunReservations } from "../limit-store.js";
import { isSlots, jobWideRows, type LimitAt, limitsOf } from "../limits.js";
import { MAX_PERMITS } from "../send-permits.js";
import { type Blocked, startTimeOf } from "../start-time.js";
import { sharedOrderMs } from "../turns.js";
import { type Contender, NO_WAKE, obstaclesOf, waiterOf } from "../waiters.js";
import { nextLookAt } from "./next-look.js";
import { Places } from "./places.js";
import { groupOf, type QueueIndex, type QueuePointer } from "./queue-index.js";
import type { QueueReader, WaitingRun } from "./queue-reader.js";
import { SharedTurns } from "./shared-turns.js";

/** A run that leaves its wait queue in this round. With no `reservations`, nothing is reserved for it. */
export interface Served {
  run: WaitingRun;
  reservations?: RunReservations;
}

/** A run that the plan serves, with the place that it had. `commit` can put it back there. */
interface Planned extends Served {
  pointer: QueuePointer;
  contender: Contender;
}

/** A permit of a job with no slots is for a time at least this far ahead, so that it arrives in time. */
const LEAD_MS = 1000;
/** A permit is for a time at most this far ahead, since a start that has been permitted cannot go to another run. */
const MAX_AHEAD_MS = 5000;
/** A permit's slot lasts for a whole lease that is taken this long after the permit's time. */
const SLOT_MARGIN_MS = 15_000;
// A round that has reached one of these stores what it has planned, and the next goes on from there.
const MAX_PLAN_MS = 500;
const MAX_QUEUES = 250;

/** After this many lost races at one row, a run gets a permit that reserves nothing. */
const MAX_LOST_RACES = 10;

/** What becomes of a queue's first run. With "release" it leaves the queue, and nothing is reserved for it. */
type Decision = { type: "start"; atMs: number } | { type: "release" } | { type: "held"; hold: Hold } | Blocked;

/** How a turn ends: the next queue has its turn, or a limit of the whole job blocks the run, which no other may pass. */
type TurnEnd = typeof NEXT_TURN | { jobBlockedUntilMs: number };
const NEXT_TURN = "next";

export class Planner {
  /** The entries that have been given a `lastTurnMs`. */
  readonly passed: QueueEntry[] = [];
  readonly #planned: Planned[] = [];
  readonly #backend: Backend;
  readonly #store: LimitStore;
  readonly #index: QueueIndex;
  readonly #reader: QueueReader;
  readonly #holds: HoldsAsRead;
  readonly #places: Places;
  readonly #turns: SharedTurns;
  /** A slot would idle during a lead, so a run that needs one is permitted for the moment at which it can start. */
  readonly #leadMs: number;

  constructor(
    backend: Backend,
    parts: { store: LimitStore; index: QueueIndex; reader: QueueReader; holds: HoldsAsRead },
  ) {
    this.#backend = backend;
    this.#store = parts.store;
    this.#index = parts.index;
    this.#reader = parts.reader;
    this.#holds = parts.holds;
    this.#places = new Places(backend, parts.store, parts.index);
    this.#turns = new SharedTurns(backend.job.name, parts.store);
    const limits = limitsOf(backend.job);
    this.#leadMs = limits.length === 0 || limits.some(isSlots) ? 0 : LEAD_MS;
  }

  /** Gives out turns for as long as a run can start. Returns when the next round is due, if any run is left. */
  async plan(): Promise<number | undefined> {
    const { job, runtime } = this.#backend;
    const endMs = runtime.clock.now() + MAX_PLAN_MS;
    const waitedAt = jobWideRows(job).flatMap((row) => {
      const waiter = waiterOf(this.#store.stateOf(row), job.name);
      if (waiter) this.#places.setWaiter(row, undefined);
      return waiter ? { row, waiter } : [];
    });

    const queuesBefore = this.#reader.queuesRead;
    for (let turns = 0; turns < MAX_PERMITS; turns++) {
      const pointer = await this.#index.takeNext(this.#readyByMs());
      if (!pointer) return this.#whenNoneIsReady();
      const turn = await this.#takeTurn(pointer);
      if (turn !== NEXT_TURN) return turn.jobBlockedUntilMs;
      const hasReadEnough = this.#reader.queuesRead - queuesBefore > MAX_QUEUES || this.#index.isOverBudget;
      if (hasReadEnough || runtime.clock.now() > endMs) break;
    }
    // Until the next round, new runs must not pass those that wait.
    const nowMs = runtime.clock.now();
    for (const { row, waiter } of waitedAt) {
      this.#places.setWaiter(row, { ...waiter, dueAtMs: nowMs, wakeBeforeMs: NO_WAKE });
    }
    return nowMs;
  }

  /**
   * Stores the plan's reservations. A run is overtaken if another job, or a new run, has taken its capacity since the row
   * was read. If that leaves it with nothing reserved, it stays first in its wait queue, and the next round is due at once.
   */
  async commit(): Promise<{ served: Served[]; mustPlanAgain: boolean }> {
    // Last to first, so that the first of several overtaken runs ends up in front.
    const lastToFirst = this.#planned.toReversed();
    for (const { run, contender, reservations } of lastToFirst) {
      if (reservations) this.#places.keepIfOvertaken(run, contender, reservations);
    }
    await this.#store.commit();

    const isOvertaken = ({ reservations }: Planned) => reservations?.isOvertaken === true;
    const stays = (planned: Planned) => isOvertaken(planned) && planned.reservations?.reserved.size === 0;
    for (const { pointer } of lastToFirst.filter(stays)) {
      this.#index.forget(pointer.queue);
      this.#index.putBack(pointer);
    }
    return { served: this.#planned.filter((each) => !stays(each)), mustPlanAgain: this.#planned.some(isOvertaken) };
  }

  /** Makes ready the queues that wait for this row of a limit. */
  wakeAt(row: LimitAt): void {
    const waiter = waiterOf(this.#store.stateOf(row), this.#backend.job.name);
    if (waiter) this.#index.wakeQueue({ queue: waiter.queue, orderMs: waiter.orderMs });
    else this.#index.wakeGroup(groupOf(row.pk));
  }

  /**
   * In place of `plan`, while the whole job is held: gives up the job's places, so that other jobs need not wait for it.
   * The places of the queues whose pointers are in pages lapse by themselves, `LAPSE_MS` after they were due.
   */
  async standAside(wokenRows: LimitAt[]): Promise<void> {
    const { job } = this.#backend;
    const rows = [...jobWideRows(job), ...wokenRows];
    const listed = rows.flatMap((row) => waiterOf(this.#store.stateOf(row), job.name)?.queue ?? []);
    for (const row of rows) this.#places.leave(row);
    if (!limitsOf(job).some(({ isShared }) => isShared)) return;
    // A queue with no place is woken by nobody, so it must be ready when the hold ends.
    const queues = [...listed, ...this.#index.wakeQueuesInRow()].filter((queue) => queue !== "");
    await this.#reader.read(queues);
    for (const queue of queues) {
      const [run] = await this.#reader.firstTwo(queue, () => []);
      if (run) this.#places.leaveAll(run, queue);
    }
  }

  /**
   * If the job's slots are all taken, a round at the next queue's time may find that they still are. So the queue waits at
   * the slots from that time on, and whoever frees one asks for the round.
   */
  async #whenNoneIsReady(): Promise<number | undefined> {
    const { job } = this.#backend;
    const fromMs = await this.#index.nextWakeMs();
    const { queue = "", orderMs = fromMs ?? 0 } = this.#index.firstAsleep ?? {};
    for (const row of jobWideRows(job).filter(({ limit }) => isSlots(limit))) {
      const dueAtMs = capacityAtMs(this.#store.stateOf(row), row.limit, 1);
      if (!fromMs || dueAtMs <= fromMs) continue;
      const rank = { orderMs, positionMs: orderMs, turnId: "" };
      this.#places.setWaiter(row, {
        job: job.name,
        queue,
        ...rank,
        cost: 1,
        fromMs,
        dueAtMs,
        wakeBeforeMs: dueAtMs,
        waitsElsewhere: false,
        hasGroup: false,
      });
      return dueAtMs;
    }
    return fromMs;
  }

  /** A queue that wakes before the job's own rates have capacity can have its turn now, and must not lose that. */
  #readyByMs(): number {
    const { job, runtime } = this.#backend;
    const nowMs = runtime.clock.now();
    const rates = jobWideRows(job).filter(({ limit }) => !isSlots(limit));
    const capacityMs = Math.max(0, ...rates.map((row) => capacityAtMs(this.#store.stateOf(row), row.limit, 1)));
    return Math.max(nowMs, Math.min(capacityMs, nowMs + MAX_AHEAD_MS) - this.#leadMs);
  }

  async #takeTurn(pointer: QueuePointer): Promise<TurnEnd> {
    const { job, runtime } = this.#backend;
    const { queue } = pointer;
    const [run, next] = await this.#reader.firstTwo(queue, (most) => this.#index.upcoming(most));
    if (!run || isStale(pointer, run)) return NEXT_TURN;
    const afterLastTurn = pointerTo(queue, run, run.entry.lastTurnMs ?? 0);
    if (run.entry.lastTurnMs !== undefined && pointer.orderMs < afterLastTurn.orderMs) {
      this.#index.add({ ...afterLastTurn, wakeMs: 0 });
      return NEXT_TURN;
    }
    this.#index.forget(queue);

    const nowMs = runtime.clock.now();
    const ownOrderMs = Math.max(pointer.orderMs, run.positionMs);
    const contender = this.#contenderOf(run, queue, ownOrderMs);
    const current = { queue, orderMs: ownOrderMs, first: run.position, isCurrent: true };
    const { orderMs, maxOrderMs = Infinity } = contender;
    if (orderMs > Math.max(ownOrderMs, maxOrderMs)) {
      // The tenant has had a turn in another job since, so other tenants of this job go first.
      this.#index.add({ ...current, orderMs, wakeMs: 0 });
      return NEXT_TURN;
    }

    const decision = this.#judge(run, contender, nowMs);
    switch (decision.type) {
      case "start":
      case "release": {
        const reservations = decision.type === "start" ? this.#reserve(run, decision.atMs) : undefined;
        this.#places.leaveAll(run, queue);
        this.#planned.push({ run, reservations, pointer: { ...current, wakeMs: 0 }, contender });
        this.#reader.markServed(queue);
        // A run that leaves with nothing reserved has not used its tenant's turn.
        const lastTurnMs = reservations
          ? this.#turns.record(run, reservations, next, nowMs)
          : ownOrderMs + run.headStartMs;
        if (next) this.#index.add({ ...pointerTo(queue, next, lastTurnMs), wakeMs: 0 });
        if (next && this.#index.hasPages && hasJoinedAhead(run, next)) {
          this.passed.push(Object.assign(next.entry, { lastTurnMs }));
        }
        return NEXT_TURN;
      }
      case "held": {
        const { hold } = decision;
        this.#places.leaveAll(run, queue);
        this.#sleep({ ...current, wakeMs: nextLookAtMs(hold, nowMs), group: groupOf(holdIdOf(job, hold)) });
        return NEXT_TURN;
      }
      case "blocked": {
        const nextLook = nextLookAt(decision, { leadMs: this.#leadMs, nowMs });
        const wakeMs = nextLook.dueAtMs;
        const group = this.#places.wait(run, contender, decision, nextLook);
        if (decision.charge.limit.scope === "job") {
          this.#index.putBack({ ...current, wakeMs: 0 });
          return { jobBlockedUntilMs: wakeMs };
        }
        this.#sleep({ ...current, wakeMs, group });
        return NEXT_TURN;
      }
    }
  }

  #contenderOf(run: WaitingRun, queue: string, ownOrderMs: number): Contender {
    const { job } = this.#backend;
    const turns = run.charges.flatMap((charge) => this.#store.stateOf(charge).turns);
    const ownRank = { orderMs: ownOrderMs, positionMs: run.positionMs, turnId: run.turnId };
    const maxOrderMs = job.has?.tenant ? this.#index.firstReady?.orderMs : undefined;
    return { job: job.name, queue, ...ownRank, orderMs: sharedOrderMs(ownRank, turns), maxOrderMs };
  }

  #judge(run: WaitingRun, contender: Contender, nowMs: number): Decision {
    const { job } = this.#backend;
    if (run.entry.hasLeft) return { type: "release" };
    const hold = longestHold(job, this.#holds, scopesOfRun(job, run), nowMs);
    if (hold) return { type: "held", hold };
    // Only the run's own event can tell a size that its row has lost.
    const lacksSize = run.charges.some((charge) => sizeOf(this.#store.stateOf(charge), charge.limit) === undefined);
    if (lacksSize) return { type: "release" };

    const start = this.#startTimeOf(run, contender, nowMs);
    // The run will be refused again, and move to a queue of its key.
    const isBlockedByItsKey = start.type === "blocked" && start.charge.limit.scope === "key";
    return isBlockedByItsKey && !contender.queue.startsWith(KEY_QUEUE) ? { type: "release" } : start;
  }

  #startTimeOf(run: WaitingRun, contender: Contender, nowMs: number) {
    const needs = run.charges
      .map((charge) => ({ charge, state: this.#store.stateOf(charge) }))
      // A round that died before it deleted the entry may have reserved a slot for it already.
      .filter(({ state }) => !slotOf(state, slotOwnerOf(run)))
      .map(({ charge, state }) => {
        const ahead = this.#turns.waitersToYieldTo(charge, contender, nowMs);
        return { charge, state, ...obstaclesOf(state, charge.limit, { ...contender, cost: charge.cost }, ahead) };
      });
    return startTimeOf(needs, { nowMs, earliestMs: nowMs + this.#leadMs, latestMs: nowMs + MAX_AHEAD_MS });
  }

  #reserve(run: WaitingRun, atMs: number): RunReservations {
    const reservations: RunReservations = { atMs, maxLostRaces: MAX_LOST_RACES, reserved: new Map() };
    const slot = { untilMs: atMs + SLOT_MARGIN_MS + leaseMsOf(this.#backend.job), ownerId: slotOwnerOf(run) };
    for (const charge of run.charges) {
      this.#store.reserve(reservations, charge, reservationOf(charge, slot, atMs + allowanceMs(charge.limit)));
    }
    return reservations;
  }

  /** A queue that has just been found blocked must not be ready again at once. */
  #sleep(pointer: QueuePointer): void {
    this.#index.sleep({ ...pointer, wakeMs: Math.max(pointer.wakeMs, this.#readyByMs() + 1) });
  }
}

/** A pointer from a page names the queue's first entry. Once that has gone, the queue has a newer pointer. */
function isStale({ isCurrent, first }: QueuePointer, run: WaitingRun): boolean {
  return !isCurrent && first !== undefined && run.position > first;
}

/** Runs that join closer together than this are found by one round. */
const JOINED_TOGETHER_MS = 100;

/** If so, `next` may have been first before, and a page may still have the pointer from that time, which is not stale. */
function hasJoinedAhead(run: WaitingRun, next: WaitingRun): boolean {
  return run.entry.lastAtMs > next.entry.lastAtMs + JOINED_TOGETHER_MS;
}

/** It differs from the permit's id, since release 0.2 frees the slots of that id for any second copy of a permit. */
const slotOwnerOf = ({ entry }: WaitingRun): string => `+${entry.token}`;

/** A queue's place in the index: its first run's arrival, or its last turn if that is later, less the run's head start. */
export function pointerTo(queue: string, run: WaitingRun, lastTurnMs: number): Omit<QueuePointer, "wakeMs"> {
  return {
    queue,
    orderMs: Math.max(run.positionMs, lastTurnMs - run.headStartMs),
    first: run.position,
    isCurrent: true,
  };
}

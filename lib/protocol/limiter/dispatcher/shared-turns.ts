// The turns of one round, as the other jobs of a bucket or a lock see them.
import type { Waiter } from "../../../format/limiter-rows.js";
import type { LimitStore, RunReservations } from "../limit-store.js";
import type { Charge } from "../limits.js";
import { mayBePassedByLongTurn, mostCostInTurn, orderAfterTurn, recordTurns } from "../turns.js";
import { type Contender, waitersAhead } from "../waiters.js";
import type { WaitingRun } from "./queue-reader.js";

const takenKey = (turnId: string, { pk }: Charge): string => `${turnId} ${pk}`;

export class SharedTurns {
  readonly #job: string;
  readonly #store: LimitStore;
  /** The cost that each tenant has taken from each shared row in this round, by `takenKey`. */
  readonly #taken = new Map<string, number>();

  constructor(job: string, store: LimitStore) {
    this.#job = job;
    this.#store = store;
  }

  /**
   * Notes in the run's shared rows that its tenant has had a turn, and returns the time that the turn counts from.
   * The turn also puts back `next`, the run behind it in its wait queue, which may have another head start.
   */
  record(run: WaitingRun, reservations: RunReservations, next: WaitingRun | undefined, nowMs: number): number {
    const { turnId, headStartMs } = run;
    const shared = run.charges.filter(({ limit }) => limit.isShared);
    const states = shared.map((charge) => this.#store.stateOf(charge));
    const atMs = orderAfterTurn(states, { job: this.#job, turnId }, nowMs - headStartMs) + headStartMs;
    const turns = [run, next ?? run].map((each) => ({ turnId: each.turnId, orderMs: atMs - each.headStartMs }));
    for (const charge of shared) {
      // A run whose reservation is not stored has not had its turn.
      this.#store.edit(charge, (state) => reservations.reserved.has(charge.pk) && recordTurns(state, turns));
      const key = takenKey(turnId, charge);
      this.#taken.set(key, (this.#taken.get(key) ?? 0) + charge.cost);
    }
    return atMs;
  }

  /** The waiters that a run must not pass at this row. They are fewer while a turn goes on that began in this round. */
  waitersToYieldTo(charge: Charge, run: Contender, nowMs: number): Waiter[] {
    const state = this.#store.stateOf(charge);
    const ahead = waitersAhead(state, run, nowMs);
    const taken = this.#taken.get(takenKey(run.turnId, charge));
    const turnGoesOn = taken !== undefined && taken + charge.cost <= mostCostInTurn(state, charge.limit);
    return turnGoesOn ? ahead.filter((waiter) => !mayBePassedByLongTurn(state, waiter, run)) : ahead;
  }
}

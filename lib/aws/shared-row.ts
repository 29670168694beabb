import type { TableKey } from "../format/address.js";
import { FORMAT, type Stored, ttlAt } from "../format/rows.js";
import { sleep } from "../support/clock.js";
import type { Backend } from "./backend.js";
import { equals } from "./expression.js";

/** A lock or a rate bucket. */
export interface SharedRow extends Stored {
  /** JSON. */
  state: string;
  revision: string;
}

export interface SharedState<State> {
  key: TableKey;
  empty: State;
  /** When the state no longer matters. */
  idleAtMs(state: State): number;
}

const MOST_TRIES = 8;
const TTL_MARGIN_MS = 5 * 60_000;

export const CONTENDED = Symbol("contended");

/**
 * Reads a state, applies a pure change and writes it back unless someone else was first. The change must be safe
 * to apply to its own result, because a write that the SDK repeated looks like one that lost.
 */
export function changeState<State, Answer>(
  backend: Backend,
  { key, empty, idleAtMs }: SharedState<State>,
  change: (state: State, nowMs: number) => { state: State; answer: Answer },
): Promise<Answer | typeof CONTENDED> {
  const { table, runtime, wiring } = backend;
  const { clock } = runtime;

  return inTurn(runtime.memory.changes, `${wiring.table} ${key.pk}`, async () => {
    for (let tries = 1; tries <= MOST_TRIES; tries++) {
      const row = await table.get<SharedRow>(key);
      const before = row?.state ?? JSON.stringify(empty);
      const { state, answer } = change(JSON.parse(before), clock.now());
      const after = JSON.stringify(state);
      if (after === before) return answer;

      const ttl = ttlAt(Math.max(clock.now(), idleAtMs(state)) + TTL_MARGIN_MS);
      const set = { format: FORMAT, state: after, revision: runtime.newId(), ttl };
      if (await table.update<SharedRow>(key, { set }, equals("revision", row?.revision))) return answer;
      await sleep(clock, Math.ceil(runtime.random() * 20 * tries));
    }
    return CONTENDED;
  });
}

/** Keeps the runs of one process from competing with each other for a row. */
function inTurn<T>(lines: Map<string, Promise<unknown>>, id: string, work: () => Promise<T>): Promise<T> {
  const result = (lines.get(id) ?? Promise.resolve()).then(work);
  const leave = () => lines.get(id) === end && lines.delete(id);
  const end: Promise<unknown> = result.then(leave, leave);
  lines.set(id, end);
  return result;
}

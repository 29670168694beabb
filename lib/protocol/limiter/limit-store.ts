// Changes the rows of several limits: read them, plan the change, and write each row unless someone else wrote it
// first. There is no transaction, so after a lost race the next try takes back what this one had already written.
import assert from "node:assert";
import type { Backend } from "../../aws/backend.js";
import { equals } from "../../aws/expression.js";
import { sendToHead } from "../../aws/queue.js";
import { backOff } from "../../aws/retries.js";
import { limitKey, waitQueueAddress } from "../../format/address.js";
import {
  encodeLimitState,
  type LimitRow,
  type LimitState,
  type Reservation,
  type Waiter,
} from "../../format/limiter-rows.js";
import { LIMITER_FORMAT, ttlAt } from "../../format/rows.js";
import { inParallel } from "../../support/collections.js";
import { DebounceForError } from "../../support/errors.js";
import { idleAtMs, openLimitState, refund, reserve, wakeFirstWaiter } from "./capacity.js";
import type { Charge, Limit } from "./limits.js";

/** Names one row of a limit. */
type RowOf = Pick<Charge, "pk" | "limit">;

/** The limits, as one try of a change sees them. What the plan does to them is written when it returns. */
export interface LimitStore {
  nowMs: number;
  /** How many earlier tries have lost a race. */
  lostRaces: number;
  isLoaded(pk: string): boolean;
  load(rows: RowOf[]): Promise<void>;
  /** The state of a loaded row, which the plan may change. */
  stateOf(row: RowOf): LimitState;
  reserve(row: RowOf, reservation: Reservation): void;
  /** Gives back what was reserved before this change. It takes effect once, however many tries there are. */
  refund(row: RowOf, reservation: Reservation): void;
}

/** What is known of a row across the tries. */
interface Loaded {
  limit: Limit;
  row: LimitRow | undefined;
  /** What an earlier try has written into the row. */
  reserved: Reservation[];
  /** An earlier try may have written its refunds into the row. */
  wasRefunded: boolean;
}

/** A row as the present try wants it. */
interface Draft {
  loaded: Loaded;
  state: LimitState;
  /** The state before the try changed it, encoded. */
  before: string;
  reserved: Reservation[];
}

const MAX_LOST_RACES = 30;
/** A first plan whose reads took longer than this is made again with a fresh time. */
const STALE_MS = 250;
const TTL_MARGIN_MS = 5 * 60_000;
/** A row's history has the last four characters of each of its last 12 revisions, each followed by a space. */
const HISTORY_LENGTH = 12 * 5;
const inHistory = (revision: string): string => `${revision.slice(-4)} `;

/** Calls `plan` until all that it changed is stored. Then it wakes the wait queues that there is capacity for now. */
export async function changeLimits<T>(backend: Backend, plan: (store: LimitStore) => Promise<T>): Promise<T> {
  const { runtime, job } = backend;
  const loadedRows = new Map<string, Loaded>();
  const toWake = new Map<string, Waiter & { limitPk: string }>();

  async function load(wanted: RowOf[]): Promise<void> {
    const unread = new Map(wanted.filter(({ pk }) => !loadedRows.has(pk)).map(({ pk, limit }) => [pk, limit]));
    const rows = await readLimits(backend, [...unread.keys()]);
    for (const [pk, limit] of unread)
      loadedRows.set(pk, { limit, row: rows.get(pk), reserved: [], wasRefunded: false });
  }

  for (let lostRaces = 0, isFirst = true; lostRaces <= MAX_LOST_RACES; isFirst = false) {
    const nowMs = runtime.clock.now();
    const drafts = new Map<string, Draft>();
    const draftOf = (pk: string): Draft => {
      const draft = drafts.get(pk) ?? newDraft(loadedRows.get(pk), nowMs);
      drafts.set(pk, draft);
      return draft;
    };
    const result = await plan({
      nowMs,
      lostRaces,
      load,
      isLoaded: (pk) => loadedRows.has(pk),
      stateOf: ({ pk }) => draftOf(pk).state,
      reserve({ pk }, reservation) {
        reserve(draftOf(pk).state, reservation);
        draftOf(pk).reserved.push(reservation);
      },
      refund({ pk }, reservation) {
        const { wasRefunded } = loadedRows.get(pk) ?? {};
        const needsNoRefund = reservation.kind === "rate" && (wasRefunded || reservation.untilMs <= nowMs);
        if (!needsNoRefund) refund(draftOf(pk).state, reservation);
      },
    });
    if (isFirst && runtime.clock.now() - nowMs > STALE_MS) continue;

    const changed: { pk: string; draft: Draft }[] = [];
    for (const [pk, { limit, reserved }] of loadedRows) {
      if (!drafts.has(pk) && reserved.length === 0) continue;
      const draft = draftOf(pk);
      const waiter = wakeFirstWaiter(draft.state, limit, nowMs);
      if (waiter) toWake.set(`${waiter.job} ${waiter.queue}`, { ...waiter, limitPk: pk });
      if (encodeLimitState(draft.state) !== draft.before) changed.push({ pk, draft });
    }
    // The widest limit is the most contended, so it is written first. If that race is lost, nothing must be taken back.
    let hasWon = true;
    for (const part of [changed.slice(0, 1), changed.slice(1)]) {
      await inParallel(hasWon ? part : [], async ({ pk, draft }) => {
        if (!(await writeDraft(backend, pk, draft, nowMs))) hasWon = false;
      });
    }
    if (hasWon) {
      await inParallel([...toWake.values()], ({ job: name, queue, limitPk }) => {
        const address = waitQueueAddress(name, queue);
        return sendToHead(backend, { type: "wake", ...address, token: "", id: runtime.newId(), limitPk }, 0);
      });
      return result;
    }
    if (lostRaces++ > 0) await backOff(runtime, Math.min(lostRaces - 2, 3));
  }
  throw new DebounceForError(
    "TIMEOUT",
    `A limit of job "${job.name}" was changed by others ${MAX_LOST_RACES} times in a row.`,
  );
}

/** The row as it was last read, less what an earlier try of this change has reserved in it. */
function newDraft(loaded: Loaded | undefined, nowMs: number): Draft {
  assert(loaded, "a plan loads a limit's row before it uses it");
  const state = openLimitState(loaded.row?.state, loaded.limit, nowMs);
  const before = encodeLimitState(state);
  for (const reservation of loaded.reserved) if (reservation.untilMs > nowMs) refund(state, reservation);
  return { loaded, state, before, reserved: [] };
}

/** Returns whether the draft is in the row. Either way, `loaded` then has the row as it is. */
async function writeDraft({ runtime, table }: Backend, pk: string, draft: Draft, nowMs: number): Promise<boolean> {
  const { loaded, state, reserved } = draft;
  const { revision: base, history = "" } = loaded.row ?? {};
  const revision = runtime.newId();
  const set = {
    format: LIMITER_FORMAT,
    state: encodeLimitState(state),
    revision,
    history: (inHistory(revision) + history).slice(0, HISTORY_LENGTH),
    ttl: ttlAt(Math.max(nowMs, idleAtMs(state)) + TTL_MARGIN_MS),
  };
  const key = limitKey(pk);
  loaded.row = (await table.update<LimitRow>(key, { set }, equals("revision", base))) ?? (await table.get(key));

  // The condition also fails when the SDK retries a write that had succeeded. Look for our revision among the last 12.
  // If we cannot tell, keep the reservation: that wastes capacity, but never exceeds the limit.
  const latest = loaded.row?.history ?? "";
  const hasWon = latest.includes(inHistory(revision));
  const reachesBack = latest.length < HISTORY_LENGTH || (base !== undefined && latest.includes(inHistory(base)));
  if (hasWon || !reachesBack) Object.assign(loaded, { reserved: hasWon ? reserved : [], wasRefunded: true });
  return hasWon;
}

/** Returns the rows that exist, by partition key. */
export async function readLimits({ table }: Backend, pks: string[]): Promise<Map<string, LimitRow>> {
  const keys = pks.map(limitKey);
  const rows =
    keys[0] && keys.length === 1 ? [await table.get<LimitRow>(keys[0])] : await table.getMany<LimitRow>(keys);
  return new Map(rows.flatMap((row) => (row ? [[row.pk, row]] : [])));
}

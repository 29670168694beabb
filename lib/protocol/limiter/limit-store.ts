// Reads the rows of limits, lets a plan change them in memory, and stores the changes. There is no transaction: each row
// is written by itself, unless someone else wrote it first. Its changes are then made again on what that writer left,
// and a reservation that no longer fits is left out, together with those that were planned after it.
import assert from "node:assert";
import type { Backend } from "../../aws/backend.js";
import { equals } from "../../aws/expression.js";
import { sendToHead } from "../../aws/queue.js";
import { backOff } from "../../aws/retries.js";
import { DISPATCHER, limitKey, waitQueueAddress } from "../../format/address.js";
import {
  decodeLimitState,
  encodeLimitState,
  type LimitRow,
  type LimitState,
  type Reservation,
  type Waiter,
} from "../../format/limiter-rows.js";
import { LIMITER_FORMAT, ttlAt } from "../../format/rows.js";
import { LEASE_MARGIN_MS, MAX_DELAY_SECONDS, RETENTION_MS } from "../../job/limits.js";
import { inParallel } from "../../support/collections.js";
import { DebounceForError } from "../../support/errors.js";
import { capacityAtMs, refund, reserve, slotOf } from "./capacity.js";
import { type Charge, isSlots, type Limit, type LimitAt, widthOf } from "./limits.js";
import { turnsToKeep } from "./turns.js";
import { advanceWaiters } from "./waiters.js";

export interface Reserved {
  charge: Charge;
  reservation: Reservation;
}

/** The reservations of one run. After `commit`, `reserved` has those that are stored. */
export interface RunReservations {
  /** When the run is to start. */
  atMs: number;
  /** After so many lost races at one row, the run gives up, and leaves the row to the others. */
  maxLostRaces: number;
  /** By the partition key of the limit's row. */
  reserved: Map<string, Reserved>;
  /** A reservation could not be stored, so the others need not be. */
  hasFailed?: boolean;
  /** It failed because another writer had taken the capacity for this run, or for an earlier one. */
  isOvertaken?: boolean;
}

/** One try of storing a row's changes. */
interface Try {
  nowMs: number;
  lostRaces: number;
  /** An earlier try may have stored the changes. */
  mayBeStored: boolean;
  /** An earlier run has been overtaken at this row. The later ones must not pass it, even if they fit. */
  hasOvertakenRun?: boolean;
}

type Edit = (state: LimitState, thisTry: Try) => void;

interface Loaded {
  at: LimitAt;
  row: LimitRow | undefined;
  /** With the edits made. */
  state: LimitState;
  edits: Edit[];
}

/** A row that has been lost to others this often in a row is not stored, and the call fails. */
const MAX_LOST_RACES = 30;
/** The refund of one start is not worth a longer race, which would keep the dispatcher from its own write. */
const MAX_LOST_RACES_FOR_A_START = 10;
const TTL_MARGIN_MS = 300_000;
/** A waiter stays this long after it was due, since it names the wait queue that a late wake-up is for. */
const WAITER_MARGIN_MS = 900_000;
/** A row's history has the last four characters of each of its last 12 revisions, each followed by a space. */
const HISTORY_LENGTH = 12 * 5;
const inHistory = (revision: string): string => `${revision.slice(-4)} `;

export class LimitStore {
  readonly #backend: Backend;
  readonly #loaded = new Map<string, Loaded>();

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  /** Reads those of the rows that have not been read yet. */
  async load(wanted: LimitAt[]): Promise<void> {
    const { table, runtime } = this.#backend;
    const unread = new Map(wanted.filter(({ pk }) => !this.#loaded.has(pk)).map((at) => [at.pk, at]));
    const keys = [...unread.keys()].map(limitKey);
    const rows = keys[0] && !keys[1] ? [await table.get<LimitRow>(keys[0])] : await table.getMany<LimitRow>(keys);
    const rowsByKey = new Map(rows.map((row) => [row?.pk, row]));
    for (const [pk, at] of unread) {
      const row = rowsByKey.get(pk);
      this.#loaded.set(pk, { at, row, state: open(row, at.limit, runtime.clock.now()), edits: [] });
    }
  }

  stateOf(at: LimitAt): LimitState {
    return this.#get(at).state;
  }

  /** `edit` is called now, and again for each try of `commit`. */
  edit(at: LimitAt, edit: Edit): void {
    const { state, edits } = this.#get(at);
    edit(state, { nowMs: this.#backend.runtime.clock.now(), lostRaces: 0, mayBeStored: false });
    edits.push(edit);
  }

  reserve(reservations: RunReservations, charge: Charge, wanted: Reservation): void {
    const { pk, limit, cost } = charge;
    this.edit(charge, (state, thisTry) => {
      const { nowMs, lostRaces } = thisTry;
      const neededAtMs = isSlots(limit) ? nowMs : Math.max(nowMs, reservations.atMs);
      const fits = slotOf(state, wanted.ownerId) || capacityAtMs(state, limit, cost) <= neededAtMs;
      if (!reservations.hasFailed) {
        thisTry.hasOvertakenRun ||= !fits && lostRaces > 0;
        reservations.isOvertaken = thisTry.hasOvertakenRun;
        reservations.hasFailed = !fits || thisTry.hasOvertakenRun || lostRaces >= reservations.maxLostRaces;
      }
      if (reservations.hasFailed) reservations.reserved.delete(pk);
      else reservations.reserved.set(pk, { charge, reservation: reserve(state, limit, wanted) });
    });
  }

  refund({ charge, reservation }: Reserved): void {
    this.edit(charge, (state, { nowMs, lostRaces, mayBeStored }) => {
      // A consumer whose clock is ahead may have dropped a slot as ended, and taken one of its own.
      const mayHaveEnded = reservation.untilMs <= nowMs + (isSlots(charge.limit) ? LEASE_MARGIN_MS : 0);
      const couldTakeAnothers = reservation.ownerId === undefined && (mayBeStored || mayHaveEnded);
      const isNotWorthIt = !isSlots(charge.limit) && lostRaces >= MAX_LOST_RACES_FOR_A_START;
      if (!couldTakeAnothers && !isNotWorthIt) refund(state, reservation);
    });
  }

  /** Stores the edits, and wakes the waiters that there is capacity for now. Call it once. */
  async commit(): Promise<void> {
    const edited = [...this.#loaded.values()].filter(({ edits }) => edits.length > 0);
    // The widest limit is the most contended, so it goes first. A run that fails there takes nothing from the others.
    const [widest, ...others] = edited.sort((a, b) => widthOf(b.at.limit) - widthOf(a.at.limit));
    if (widest) await store(this.#backend, widest);
    await inParallel(others, (loaded) => store(this.#backend, loaded));
  }

  #get({ pk }: LimitAt): Loaded {
    const loaded = this.#loaded.get(pk);
    assert(loaded, "a plan loads a limit's row before it uses it");
    return loaded;
  }
}

/** A row's state, without what has ended. */
function open(row: LimitRow | undefined, { perMs = 0 }: Limit, nowMs: number): LimitState {
  const { reservations, waiters, turns, eventSize, heldUntilMs = 0 } = decodeLimitState(row?.state ?? "{}", perMs);
  return {
    reservations: reservations.filter(({ untilMs }) => untilMs > nowMs),
    waiters: waiters.filter(({ dueAtMs }) => dueAtMs + WAITER_MARGIN_MS > nowMs),
    turns,
    eventSize,
    heldUntilMs: heldUntilMs > nowMs ? heldUntilMs : undefined,
  };
}

async function store(backend: Backend, { at, row: rowAsRead, edits }: Loaded): Promise<void> {
  const { runtime, table, job } = backend;
  const key = limitKey(at.pk);
  let row = rowAsRead;
  let mayBeStored = false;
  // A write that seems to have failed may have been stored, so its wake-up is sent in any case.
  let woken: Waiter[] = [];

  for (let lostRaces = 0; lostRaces <= MAX_LOST_RACES; lostRaces++) {
    const nowMs = runtime.clock.now();
    const state = open(row, at.limit, nowMs);
    const before = encodeLimitState(state);
    const thisTry: Try = { nowMs, lostRaces, mayBeStored };
    for (const edit of edits) edit(state, thisTry);
    // Release 0.2 serves the waiters in the order of this list.
    state.waiters.sort((a, b) => a.orderMs - b.orderMs || a.positionMs - b.positionMs || a.job.localeCompare(b.job));
    state.turns = turnsToKeep(state);
    const advanced = advanceWaiters(state, at.limit, nowMs);
    if (advanced.length > 0 || !mayBeStored) woken = advanced;
    const encoded = encodeLimitState(state);
    if (encoded === before) return wake(backend, at, woken);

    const { revision: base, history = "" } = row ?? {};
    const revision = runtime.newId();
    const set = {
      format: LIMITER_FORMAT,
      state: encoded,
      revision,
      history: (inHistory(revision) + history).slice(0, HISTORY_LENGTH),
      ttl: ttlAt(idleAtMs(state, nowMs) + TTL_MARGIN_MS),
    };
    row = await table.update<LimitRow>(key, { set }, equals("revision", base));
    if (row) return wake(backend, at, woken);
    if (lostRaces > 0) await backOff(runtime, Math.min(lostRaces - 1, 3));
    row = await table.get<LimitRow>(key);

    // The condition also fails when the SDK retries a write that had succeeded. Look for our revision among the last 12.
    // If we cannot tell, reserve again and refund nothing: that wastes capacity, but never exceeds the limit.
    const latest = row?.history ?? "";
    if (latest.includes(inHistory(revision))) return wake(backend, at, woken);
    mayBeStored ||= latest.length === HISTORY_LENGTH && !(base !== undefined && latest.includes(inHistory(base)));
  }
  const problem = `A limit of job "${job.name}" was changed by others ${MAX_LOST_RACES} times in a row.`;
  throw new DebounceForError("TIMEOUT", problem);
}

/** When nothing in the state matters any more. A tenant's size is kept for the runs that wait at other limits. */
function idleAtMs({ reservations, waiters, eventSize, heldUntilMs = 0 }: LimitState, nowMs: number): number {
  const keptUntilMs = nowMs + (eventSize ? RETENTION_MS : 0);
  const waitersMs = waiters.map(({ dueAtMs }) => dueAtMs + WAITER_MARGIN_MS);
  return Math.max(keptUntilMs, heldUntilMs, reservations.at(-1)?.untilMs ?? 0, ...waitersMs);
}

function wake(backend: Backend, at: LimitAt, waiters: Waiter[]): Promise<void> {
  return inParallel(waiters, (waiter) => wakeOne(backend, at, waiter));
}

async function wakeOne(backend: Backend, { pk }: LimitAt, waiter: Waiter): Promise<void> {
  const { newId, clock } = backend.runtime;
  const address = waitQueueAddress(waiter.job, waiter.isOfOldQueue ? waiter.queue : DISPATCHER);
  const delay = Math.min(MAX_DELAY_SECONDS, Math.floor(Math.max(0, waiter.dueAtMs - clock.now()) / 1000));
  await sendToHead(
    backend,
    { type: "wake", ...address, token: "", id: newId(), blockerId: pk, notBeforeMs: waiter.fromMs || undefined },
    delay,
  );
}

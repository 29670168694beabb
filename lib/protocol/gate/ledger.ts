// Changes the rows of several limits: read, plan, and write each unless someone else was first. There is no
// transaction, so what a lost round has booked is taken back in the next.
import type { Backend } from "../../aws/backend.js";
import { equals } from "../../aws/expression.js";
import { sendTimer } from "../../aws/queue.js";
import { backOff } from "../../aws/retries.js";
import { limitKey, lineAddress } from "../../format/address.js";
import { GATE_FORMAT, type LimitRow, ttlAt } from "../../format/rows.js";
import { inParallel } from "../../support/collections.js";
import { DebounceForError } from "../../support/errors.js";
import type { Limit, Share } from "./limits.js";
import { type Booking, book, callNext, idleAtMs, openUse, type Use, unbook, type Waiter } from "./room.js";

type Account = Pick<Share, "pk" | "limit">;

/** The limits, as one round of planning sees and changes them. */
export interface Ledger {
  nowMs: number;
  /** How many rounds have been lost. */
  losses: number;
  has(pk: string): boolean;
  load(accounts: Account[]): Promise<void>;
  use(account: Account): Use;
  book(account: Account, booking: Booking): void;
  /** Gives back what was booked before this change. It happens once, however many rounds there are. */
  unbook(account: Account, booking: Booking): void;
}

interface Tracked {
  limit: Limit;
  row: LimitRow | undefined;
  /** What an earlier round has written into the row. */
  booked: Booking[];
  hasUnbooked: boolean;
}

interface Draft {
  use: Use;
  before: string;
  booked: Booking[];
}

const MAX_LOSSES = 30;
/** A plan that took longer than this, for its reads, is made again with a fresh time. */
const STALE_MS = 250;
const TTL_MARGIN_MS = 5 * 60_000;
const MARK = 5;
const HISTORY = 12 * MARK;

/** Calls `plan` until all that it changed is stored, and wakes the lines that there is room for now. */
export async function changeLimits<T>(backend: Backend, plan: (ledger: Ledger) => Promise<T>): Promise<T> {
  const { runtime, table, job } = backend;
  const tracked = new Map<string, Tracked>();
  const called = new Map<string, Waiter & { pk: string }>();

  async function load(accounts: Account[]): Promise<void> {
    const unread = new Map(accounts.filter(({ pk }) => !tracked.has(pk)).map(({ pk, limit }) => [pk, limit]));
    const rows = await readLimits(backend, [...unread.keys()]);
    for (const [pk, limit] of unread) tracked.set(pk, { limit, row: rows.get(pk), booked: [], hasUnbooked: false });
  }

  /** Returns whether the draft is in the row. */
  async function store(pk: string, { use, booked }: Draft, nowMs: number): Promise<boolean> {
    const account = tracked.get(pk) as Tracked;
    const { revision: base, history = "" } = account.row ?? {};
    const revision = runtime.newId();
    const set = {
      ...{ format: GATE_FORMAT, state: JSON.stringify(use), revision },
      history: (markOf(revision) + history).slice(0, HISTORY),
      ttl: ttlAt(Math.max(nowMs, idleAtMs(use)) + TTL_MARGIN_MS),
    };
    const key = limitKey(pk);
    account.row = (await table.update<LimitRow>(key, { set }, equals("revision", base))) ?? (await table.get(key));
    // The write may have lost to its own first try. If that is too long ago to tell, too much stays booked.
    const later = account.row?.history ?? "";
    const hasWon = later.includes(markOf(revision));
    const hasLost = !hasWon && (later.length < HISTORY || (base !== undefined && later.includes(markOf(base))));
    if (!hasLost) Object.assign(account, { booked: hasWon ? booked : [], hasUnbooked: true });
    return hasWon;
  }

  for (let losses = 0, isFirst = true; losses <= MAX_LOSSES; isFirst = false) {
    const nowMs = runtime.clock.now();
    const drafts = new Map<string, Draft>();
    const draftOf = (pk: string): Draft => {
      const known = drafts.get(pk);
      if (known) return known;
      const { row, limit, booked } = tracked.get(pk) as Tracked;
      const use = openUse(row?.state, limit, nowMs);
      const draft = { use, before: JSON.stringify(use), booked: [] };
      for (const booking of booked) if (booking[0] > nowMs) unbook(use, booking);
      drafts.set(pk, draft);
      return draft;
    };
    const result = await plan({
      ...{ nowMs, losses, load },
      has: (pk) => tracked.has(pk),
      use: ({ pk }) => draftOf(pk).use,
      book({ pk }, booking) {
        book(draftOf(pk).use, booking);
        draftOf(pk).booked.push(booking);
      },
      unbook({ pk }, booking) {
        const isDone = booking[2] === undefined && (tracked.get(pk)?.hasUnbooked || booking[0] <= nowMs);
        if (!isDone) unbook(draftOf(pk).use, booking);
      },
    });
    if (isFirst && runtime.clock.now() - nowMs > STALE_MS) continue;

    const changed: [string, Draft][] = [];
    for (const [pk, { limit, booked }] of tracked) {
      if (!drafts.has(pk) && booked.length === 0) continue;
      const draft = draftOf(pk);
      const next = callNext(draft.use, limit, nowMs);
      if (next) called.set(`${next.job} ${next.line}`, { ...next, pk });
      if (JSON.stringify(draft.use) !== draft.before) changed.push([pk, draft]);
    }
    // The widest limit is the most contended. If it is lost, there is nothing to take back.
    let hasWon = true;
    for (const part of [changed.slice(0, 1), changed.slice(1)]) {
      await inParallel(hasWon ? part : [], async ([pk, draft]) => {
        if (!(await store(pk, draft, nowMs))) hasWon = false;
      });
    }
    if (hasWon) {
      await inParallel([...called.values()], ({ job: name, line, pk }) =>
        sendTimer(backend, { ...lineAddress(name, line), token: "", id: runtime.newId(), wake: pk }, 0),
      );
      return result;
    }
    if (losses++ > 0) await backOff(runtime, Math.min(losses - 2, 3));
  }
  throw new DebounceForError(
    "TIMEOUT",
    `A limit of job "${job.name}" was changed by others ${MAX_LOSSES} times in a row.`,
  );
}

const markOf = (revision: string): string => `${revision.slice(1 - MARK)} `;

/** By partition key. */
export async function readLimits({ table }: Backend, pks: string[]): Promise<Map<string, LimitRow>> {
  const keys = pks.map(limitKey);
  const rows =
    keys[0] && keys.length === 1 ? [await table.get<LimitRow>(keys[0])] : await table.getMany<LimitRow>(keys);
  return new Map(rows.flatMap((row) => (row ? [[row.pk, row]] : [])));
}

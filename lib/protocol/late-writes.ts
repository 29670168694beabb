// A write that timed out may land long after its repeat, on top of a newer event. So the writes that store something
// new are repeated here and not by the SDK, and a repeat bars its token in the row, which makes any later try lose.
import type { Backend } from "../aws/backend.js";
import { all, type Change, type Condition, differs, lacks, missing, present } from "../aws/expression.js";
import { backOff, isThrottled, isTransient } from "../aws/retries.js";
import type { TableKey } from "../format/address.js";
import { type EventRow, FORMAT, type Head, ttlAt } from "../format/rows.js";

/** AWS refuses a request that was signed longer ago than this. */
const BAR_MS = 15 * 60_000;
const MAX_TRIES = 4;

export interface NewWrite<Row> {
  token: string;
  change: Change<Row>;
  when?: Condition;
  /** For a row that is deleted once it has run: asks elsewhere whether an earlier try has landed. */
  hasRun?(): Promise<boolean>;
}

export interface Written<Row> {
  /** The row as it is now. */
  row: Row | undefined;
  /** The write has landed, by this try or by an earlier one. Otherwise `when` turned it away. */
  isStored: boolean;
}

/** Applies a write at most once, and never after this has resolved. */
export async function writeOnce<Row extends EventRow>(backend: Backend, key: TableKey, write: NewWrite<Row>) {
  const { table, runtime } = backend;
  const { token, change, when, hasRun } = write;
  /** Tries that may still be on their way. */
  let unanswered = 0;
  let tries = 0;

  async function tryOnce(): Promise<Row | undefined> {
    if (unanswered > 0 && (await hasRun?.())) return undefined;
    const bar = unanswered > 0 && barOf(token, runtime.clock.now());
    const isNew = all(
      differs("token", token),
      missing(`~${token}`),
      bar && all(differs("claimedToken", token), lacks("ranTokens", token)),
    );
    const barring = { ...change, set: { ...change.set, ...bar } as Partial<Row> };
    return table.tryUpdate<Row>(key, barring, all(isNew, when), tries++ === 0).catch((error) => {
      if (!isThrottled(error)) unanswered++;
      throw error;
    });
  }

  async function repeat(): Promise<Row | undefined> {
    for (let failures = 1; ; failures++) {
      try {
        return await tryOnce();
      } catch (error) {
        if (!isTransient(error) || failures === MAX_TRIES) throw error;
        await backOff(runtime, failures);
      }
    }
  }

  const written = await (backend.withRetries?.(repeat) ?? repeat());
  if (written) return { row: written, isStored: true } satisfies Written<Row>;

  let row: Row | undefined = await table.get<Row>(key);
  const shows = () => row !== undefined && hasLanded(row, token);
  const isStored = shows() || row?.[`~${token}`] !== undefined || (unanswered > 0 && (await hasRun?.()) === true);
  // Only one try can have landed. Any other must still be barred, although this one has written nothing.
  if (unanswered > (isStored ? 1 : 0)) row = await barAlone(backend, key, token, row);
  return { row, isStored: isStored || shows() } satisfies Written<Row>;
}

export function hasLanded({ token: last, claimedToken, ranTokens = [] }: Head, token: string): boolean {
  return last === token || claimedToken === token || ranTokens.includes(token);
}

function barOf(token: string, nowMs: number): Partial<EventRow> {
  return { [`~${token}`]: nowMs + BAR_MS, barredUntilMs: nowMs + BAR_MS };
}

async function barAlone<Row extends EventRow>(backend: Backend, key: TableKey, token: string, seen: Row | undefined) {
  const { table, runtime } = backend;
  const nowMs = runtime.clock.now();
  const set = barOf(token, nowMs);
  const ttl = Math.max(seen?.ttl ?? 0, ttlAt(nowMs + BAR_MS));
  const settled = { set: { ...set, ttl }, setIfMissing: { format: seen?.format ?? FORMAT, token: "" } };
  for (;;) {
    const row =
      (await table.update<EventRow>(key, { set }, present("lastAtMs"))) ??
      (await table.update<EventRow>(key, settled, missing("lastAtMs")));
    if (row) return row as Row;
  }
}

/** The change that removes the bars which no longer matter. */
export function withoutOldBars(row: EventRow, nowMs: number): Partial<EventRow> {
  const old = Object.entries(row).filter(([name, untilMs]) => name.startsWith("~") && untilMs <= nowMs);
  // An expression holds 4 KB.
  return Object.fromEntries(old.slice(0, 40).map(([name]) => [name, undefined]));
}

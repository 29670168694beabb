// A write that timed out may still land, long after its repeat and on top of a newer event. So a write that stores
// something new is repeated here and not by the SDK, and each repeat leaves a fence in the row: an attribute named
// after the write's token. Every try has the condition that there is no such fence, so a late one fails.
import { type Backend, repeatInPlaceOfSdk } from "../aws/backend.js";
import { all, type Change, type Condition, differs, lacks, missing } from "../aws/expression.js";
import { isThrottled } from "../aws/retries.js";
import type { TableKey } from "../format/address.js";
import { type EventRow, type FenceAttribute, type Head, ttlAt } from "../format/rows.js";
import { untilWon } from "./races.js";
import { tryToRemember } from "./remember.js";

/** AWS refuses a request that was signed longer ago than this, so no fence is needed for longer. */
const FENCE_MS = 15 * 60_000;

export const fenceAttribute = (token: string): FenceAttribute => `~${token}`;

export interface NewWrite<Row> {
  token: string;
  change: Change<Row>;
  when?: Condition;
  /** Another process may make the same write, so even the first try leaves a fence. */
  isShared?: boolean;
  /** For a row that is deleted once its event has run: asks elsewhere whether an earlier try has landed and run. */
  hasRun?(): Promise<boolean>;
}

export interface Written<Row> {
  /** The row as it is now. */
  row: Row | undefined;
  /** The write has landed, by this try or by an earlier one. Otherwise its `when` did not hold. */
  isStored: boolean;
}

/**
 * Applies a write, but not again once a run has claimed its token, and never after this function has resolved. If another
 * write has replaced the token before any claim, a repeat is applied again, and so counts as the later of the two.
 */
export async function writeOnce<Row extends EventRow>(
  backend: Backend,
  key: TableKey,
  { token, change, when, isShared, hasRun }: NewWrite<Row>,
): Promise<Written<Row>> {
  const { table, runtime } = backend;
  /** Tries that got no answer, and so may have landed or may still land. */
  let unanswered = 0;
  let tries = 0;

  async function tryOnce(): Promise<Row | undefined> {
    const isRepeat = unanswered > 0;
    if (isRepeat && hasRun) {
      // An earlier try may yet land and run while this one is on its way. The row must then still be there to show it.
      await keepRow(backend, key, { fencedUntilMs: runtime.clock.now() + FENCE_MS });
      if (await hasRun()) return undefined;
    }
    const hasNotLanded = all(
      differs("token", token),
      missing(fenceAttribute(token)),
      isRepeat && all(differs("claimedToken", token), lacks("ranTokens", token)),
    );
    const set = { ...change.set, ...((isRepeat || isShared) && fenceFor(token, runtime.clock.now())) } as Partial<Row>;
    return table.tryUpdate<Row>(key, { ...change, set }, all(hasNotLanded, when), tries++ === 0).catch((error) => {
      if (!isThrottled(error)) unanswered++;
      throw error;
    });
  }

  const written = await repeatInPlaceOfSdk(backend, tryOnce);
  if (written) return { row: written, isStored: true };

  // The condition failed, either because of `when` or because an earlier try had landed.
  let row = await table.get<Row>(key);
  const isFenced = row?.[fenceAttribute(token)] !== undefined;
  const isStored = showsToken(row, token) || isFenced || (unanswered > 0 && (await hasRun?.()) === true);
  // At most one try has landed. Any other that is unanswered needs a fence, although nothing else is to be written.
  if (unanswered > (isStored ? 1 : 0)) row = await keepRow<Row>(backend, key, fenceFor(token, runtime.clock.now()));
  return { row, isStored: isStored || showsToken(row, token) };
}

function showsToken(row: Head | undefined, token: string): boolean {
  return row?.token === token || row?.claimedToken === token || row?.ranTokens?.includes(token) === true;
}

export function fenceFor(token: string, nowMs: number): Partial<EventRow> {
  return { [fenceAttribute(token)]: nowMs + FENCE_MS, fencedUntilMs: nowMs + FENCE_MS };
}

/** Writes `fence` into the row, which it creates if there is none, and keeps the row for as long as a fence lasts. */
async function keepRow<Row extends EventRow>(backend: Backend, key: TableKey, fence: Partial<EventRow>): Promise<Row> {
  const attributes = { ...fence, ttl: ttlAt(backend.runtime.clock.now() + FENCE_MS) };
  return (await untilWon(backend, () => tryToRemember(backend, key, attributes))) as Row;
}

/** An expression holds 4 KB. */
const MAX_FENCES_REMOVED = 40;

/** The part of a change that removes the fences which have ended. */
export function withoutEndedFences(row: EventRow, nowMs: number): Partial<EventRow> {
  const ended = Object.entries(row).filter(([name, untilMs]) => name.startsWith("~") && untilMs <= nowMs);
  return Object.fromEntries(ended.slice(0, MAX_FENCES_REMOVED).map(([name]) => [name, undefined]));
}

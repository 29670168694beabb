import type { Backend } from "../aws/backend.js";
import { all, equals, missing, present } from "../aws/expression.js";
import { readItems } from "../aws/items.js";
import { lifetimeOf, SETTLED } from "../aws/release.js";
import { SET_ROW, tableKey } from "../format/address.js";
import type { Head } from "../format/rows.js";
import { isLeased, isWaiting, type WaitingHead } from "../policies/head.js";
import { sendFor } from "../producer/ensure-timer.js";
import { inParallel } from "../support/collections.js";
import { invalidArgument, quote } from "../support/errors.js";
import { CANCELLED, eventsOf, type Line } from "./lines.js";
import type { Key, KeyOptions } from "./options.js";
import { select } from "./select.js";

export interface CancelOptions extends KeyOptions {
  /**
   * For a batch job, in place of a key: drops every event of the set.
   * @default false
   */
  all?: boolean;
}

export interface CancelResult {
  /** The stored events that were dropped. */
  cancelled: number;
  /** Events that were published meanwhile, in place of those that were to be dropped. They stay. */
  replaced: number;
  /** A run is under way, and may hold a dropped event. It is not stopped. */
  running: boolean;
}

export async function cancel(backend: Backend, key: Key | undefined, options: CancelOptions): Promise<CancelResult> {
  const { name, policy } = backend.job;
  const isWholeSet = policy.kind === "batch" && key === undefined;
  if (isWholeSet && !options.all) {
    throw invalidArgument(
      `Job ${quote(name)} is a batch. Give the key of one event, or --all (all: true) to drop the whole set.`,
    );
  }
  if (options.all && !isWholeSet)
    throw invalidArgument("--all (all: true) is for a batch job, in place of a key. Leave it out.");

  const { lines } = await select(backend, key, options);
  const result = { cancelled: 0, replaced: 0, running: false };
  await inParallel(lines, async (line) => {
    if (eventsOf(line).length > 0) await (line.address.row === SET_ROW ? cancelItems : cancelEvent)(line, result);
  });
  return result;
}

async function cancelEvent({ backend, address, head: read }: Line, result: CancelResult): Promise<void> {
  const { table, runtime } = backend;
  const seen = read as WaitingHead;
  const token = CANCELLED + runtime.newId();
  let head: Head | undefined = seen;

  // Only the token that was seen is dropped, so a publish that races with this survives.
  while (isWaiting(head) && head.token === seen.token) {
    const dropped = { token, turn: runtime.newId(), heldUntilMs: undefined, heldBy: undefined };
    // Only a consumer may end a lease, so a leased row keeps waiting, with no event, until one settles it.
    const set: Partial<Head> =
      head.lease === undefined
        ? { ...SETTLED, ...dropped, ...lifetimeOf(backend, head.keepUntilMs) }
        : { ...dropped, event: undefined, firstAtMs: undefined, attempts: undefined, flushedAtMs: undefined };
    const unchanged = all(equals("token", seen.token), present("lastAtMs"), equals("lease", head.lease));
    head = (await table.update<Head>(seen, { set }, unchanged)) ?? (await table.get<Head>(seen));
  }
  if (head?.token === token) result.cancelled++;
  else if (isWaiting(head) && head.event !== undefined) result.replaced++;
  if (head && isLeased(head, runtime.clock.now())) result.running = true;
  // A waiting row has no TTL, so it must not depend on a timer that may have been purged.
  if (isWaiting(head) && head.token === token) await sendFor(backend, address, head, token);
}

async function cancelItems({ backend, address, items }: Line, result: CancelResult): Promise<void> {
  const { table, runtime } = backend;
  const removed = new Set<string>();
  const remove = (rows: Head[]) =>
    inParallel(rows, async (item) => {
      if (await table.delete(item, equals("token", item.token))) removed.add(item.token);
      else if (await table.get(item)) result.replaced++;
    });
  await remove(items);

  // In a key's line, an event whose run has just failed moves to another row, and keeps its token.
  if (backend.job.policy.kind !== "batch") {
    const seen = new Set(items.map(({ token }) => token));
    const moved: Head[] = [];
    for await (const item of readItems(backend, tableKey(address).pk, items.length)) {
      if (seen.has(item.token)) moved.push(item);
    }
    await remove(moved);
  }
  result.cancelled += removed.size;

  const head = await table.get<Head>(tableKey(address));
  if (!isWaiting(head)) return;
  if (isLeased(head, runtime.clock.now())) result.running = true;
  // The count decides when a batch is full; a run corrects it itself. The new turn forgets a mark whose timer may
  // have been purged, since it takes a timer to settle a head that is left with no items.
  await table.update<Head>(
    head,
    { set: { turn: runtime.newId() }, add: { count: -Math.min(removed.size, head.count ?? 0) } },
    all(present("lastAtMs"), missing("lease"), equals("turn", head.turn)),
  );
  await sendFor(backend, address, head, runtime.newId());
}

import type { Backend } from "../aws/backend.js";
import { all, equals, present } from "../aws/expression.js";
import { SET_ROW, tableKey } from "../format/address.js";
import type { Head } from "../format/rows.js";
import { isLeased, isWaiting, type WaitingHead } from "../policies/head.js";
import { sendFor } from "../producer/ensure-timer.js";
import { announceSet } from "../producer/store-item.js";
import { inParallel } from "../support/collections.js";
import { eventsOf, type Line } from "./lines.js";
import type { Key, KeyOptions } from "./options.js";
import { select } from "./select.js";

export interface FlushResult {
  /** The events that are now due. They still wait for a run under way, a lock and a rate limit. */
  flushed: number;
  /** A run of the key is under way. */
  running: boolean;
}

export async function flush(backend: Backend, key: Key | undefined, options: KeyOptions): Promise<FlushResult> {
  const { lines } = await select(backend, key, options);
  const result = { flushed: 0, running: false };
  await inParallel(lines, async (line) => {
    const events = eventsOf(line).length;
    if (events === 0) return;
    const head = await flushLine(line);
    if (!head) return;
    if (isLeased(head, backend.runtime.clock.now())) result.running = true;
    if (head.flushedAtMs !== undefined) result.flushed += events;
  });
  return result;
}

/** Returns the row as it was left, or undefined if its events have ended meanwhile. */
async function flushLine({ backend, address, head: read, items }: Line): Promise<Head | undefined> {
  const { table, runtime } = backend;
  const key = tableKey(address);
  const retrying = items.filter((item) => item.retryAtMs !== undefined);
  await inParallel(retrying, (item) =>
    table.update<Head>(item, { set: { retryAtMs: undefined } }, equals("token", item.token)),
  );
  if (!read) await announceSet(backend, address, items.length);

  for (let head = read ?? (await table.get<Head>(key)); isWaiting(head); head = await table.get<Head>(key)) {
    const nowMs = runtime.clock.now();
    // Its only event is running. A flush would stay in the row, and cut short the backoff if that run fails.
    const isRunning = address.row !== SET_ROW && isLeased(head, nowMs) && head.round === undefined;
    if (isRunning) return head;

    // The new turn forgets the mark. If our clock is ahead, the timer must wait a moment, and not give way to it.
    const set = { flushedAtMs: nowMs, retryAtMs: undefined, heldUntilMs: undefined, heldBy: undefined };
    const flushed = await table.update<WaitingHead>(
      key,
      { set: { ...set, turn: runtime.newId() } },
      // A set is flushed during a run too, and a busy one would change its turn before every try.
      all(present("lastAtMs"), address.row !== SET_ROW && equals("turn", head.turn)),
    );
    if (!flushed) continue;
    await sendFor(backend, address, flushed, runtime.newId());
    return flushed;
  }
  return undefined;
}

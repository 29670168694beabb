// A conditional write fails if someone else has changed the row since it was read. These repeat it, with a bound.
import type { Backend } from "../aws/backend.js";
import { type Head, isWaiting, type WaitingHead } from "../format/rows.js";
import { DebounceForError, quote } from "../support/errors.js";

const MAX_LOST_RACES = 10;

/** Calls `write` until it returns something other than undefined. */
export async function untilWon<T>({ job }: Backend, write: () => Promise<T | undefined>): Promise<T> {
  for (let lostRaces = 0; lostRaces < MAX_LOST_RACES; lostRaces++) {
    const written = await write();
    if (written !== undefined) return written;
  }
  const problem = `A row of job ${quote(job.name)} was changed by others ${MAX_LOST_RACES} times in a row.`;
  throw new DebounceForError("TIMEOUT", `${problem} Try again.`);
}

/**
 * Calls `write` with a waiting head, and again with the head as it then is for as long as `write` returns undefined.
 * Returns what `write` returned, or the head if that has stopped waiting. To write nothing, return the head as it is.
 */
export async function rewriteHead(
  backend: Backend,
  headAsRead: Head | undefined,
  write: (head: WaitingHead) => Promise<Head | undefined>,
): Promise<Head | undefined> {
  let head = headAsRead;
  const last = await untilWon(backend, async () => {
    if (!isWaiting(head)) return { head };
    const written = await write(head);
    if (written) return { head: written };
    head = await backend.table.get<Head>(head);
    return undefined;
  });
  return last.head;
}

import type { Backend } from "../aws/backend.js";
import { type Address, ITEM_PREFIX, jobPrefix, SET_ROW } from "../format/address.js";
import type { WaitingHead } from "../policies/head.js";

/** A row that timers watch, with what waits under it. */
export interface Line {
  backend: Backend;
  address: Address;
  /** Missing if items were written and their publisher has not announced them. */
  head?: WaitingHead;
  /** Empty unless the row heads a set. */
  items: WaitingHead[];
}

/** Sorts waiting rows, in any order, into lines. */
export class Lines {
  readonly #byId = new Map<string, Line>();

  add(backend: Backend, found: WaitingHead): void {
    const job = backend.job.name;
    const isItem = found.sk.startsWith(ITEM_PREFIX);
    const address = { job, keyId: found.pk.slice(jobPrefix(job).length), row: isItem ? SET_ROW : found.sk };
    const id = `${backend.wiring.table} ${address.row} ${found.pk}`;
    const line = this.#byId.get(id) ?? { backend, address, items: [] };
    this.#byId.set(id, line);
    if (isItem) line.items.push(found);
    else line.head = found;
  }

  get all(): Line[] {
    return [...this.#byId.values()];
  }
}

/** Starts the token that `cancel` writes, which is how a cancelled row is told from one that has run. */
export const CANCELLED = "cancelled-";

/** The rows that hold the line's events. A row that was cancelled during a run waits with none. */
export function eventsOf({ address, head, items }: Line): WaitingHead[] {
  if (address.row === SET_ROW) return items;
  return head && !head.token.startsWith(CANCELLED) ? [head] : [];
}

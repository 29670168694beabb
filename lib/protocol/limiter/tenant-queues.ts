// Reads a wait queue one tenant at a time, and only as far as a dispatch round gets.
import type { Backend } from "../../aws/backend.js";
import type { Range } from "../../aws/table.js";
import { ENTRY_PREFIX, LAST } from "../../format/address.js";
import type { QueueEntry } from "../../format/limiter-rows.js";
import { groupBy } from "../../support/collections.js";

/** The entries of one tenant, oldest first. */
export interface TenantQueue {
  /** What the sort keys of its entries start with. */
  prefix: string;
  /** The entries that have been read. */
  entries: QueueEntry[];
  /** The range of those that have not. */
  rest?: Range;
}

const FIRST_PAGE = 16;
const MAX_PAGE = 1000;

export class TenantQueues {
  readonly #backend: Backend;
  readonly #queues: TenantQueue[] = [];
  readonly #unread: Range[];

  /** Each tenant's queue comes once, starting with the one after the prefix `cursor`. */
  constructor(backend: Backend, pk: string, cursor: string | undefined) {
    this.#backend = backend;
    const start = cursor === undefined ? ENTRY_PREFIX : cursor + LAST;
    this.#unread = [{ pk, from: start, to: ENTRY_PREFIX + LAST }];
    if (cursor !== undefined) this.#unread.push({ pk, from: ENTRY_PREFIX, to: start });
  }

  /** All entries that have been read so far. */
  get knownEntries(): QueueEntry[] {
    return this.#queues.flatMap(({ entries }) => entries);
  }

  async queueAt(index: number): Promise<TenantQueue | undefined> {
    for (let range = this.#unread[0]; range && index >= this.#queues.length; range = this.#unread[0]) {
      const { rows, rest } = await this.#backend.table.page<QueueEntry>(range, 2 * FIRST_PAGE);
      const found = groupBy(rows, prefixOf).map((entries): TenantQueue => ({ prefix: prefixOf(entries[0]), entries }));
      const last = rest && found.at(-1);
      this.#queues.push(...found);
      // The page may end within a tenant's queue. The rest of that is skipped for now, to get to the next tenant.
      if (last) last.rest = { ...rest, from: last.prefix, to: last.prefix + LAST };
      if (last && last.prefix + LAST < range.to) this.#unread[0] = { ...range, from: last.prefix + LAST };
      else this.#unread.shift();
    }
    return this.#queues[index];
  }

  async entryAt(queue: TenantQueue, index: number): Promise<QueueEntry | undefined> {
    while (queue.rest && index >= queue.entries.length) {
      const size = Math.min(MAX_PAGE, Math.max(FIRST_PAGE, 2 * queue.entries.length));
      const { rows, rest } = await this.#backend.table.page<QueueEntry>(queue.rest, size);
      queue.entries.push(...rows);
      queue.rest = rest;
    }
    return queue.entries[index];
  }
}

const prefixOf = ({ sk }: QueueEntry): string => sk.slice(0, sk.indexOf("#", ENTRY_PREFIX.length) + 1);

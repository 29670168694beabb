// The order in which a job's wait queues have their turns. Each queue has a pointer, which is ready or sleeps until a
// time. The first pointers are in the dispatcher's row, so a job with few tenants needs no other. The rest are in
// pages, and a round reads a page only when its first pointer is next:
//
//   sleep#TIME        pointers that sleep
//   group#ready#ORDER pointers that are ready, and wait for a limit of the whole job
//   group#ID#ORDER    pointers that one row of a limit, or one hold, blocks. One more pointer stands for them all, so
//                     they sleep and wake as one
//
// Every queue that has an entry has a pointer or an announcement. It may have several pointers, since one in a page cannot
// be removed. So a pointer that has been in a page is not `isCurrent`, and counts only while the entry that it names as
// `first` is still there. After a round that was cut short, that entry may be gone with no newer pointer stored, so until
// `unsureUntilMs` pointers are stored without `first`, and always count.
import type { Backend } from "../../../aws/backend.js";
import { all, present } from "../../../aws/expression.js";
import type { Range } from "../../../aws/table.js";
import { hash, LAST, sortable } from "../../../format/address.js";
import {
  type DispatcherRow,
  decodePointers,
  encodePointers,
  groupPrefix,
  type Page,
  type Pointer,
  SLEEP_PREFIX,
} from "../../../format/dispatcher-rows.js";
import { DISPATCHER_FORMAT, ttlAt } from "../../../format/rows.js";
import { groupBy, inParallel } from "../../../support/collections.js";
import { limitsOf } from "../limits.js";
import { INDEX_TTL_MS } from "./announce.js";

export type QueuePointer = Pointer & { queue: string };

/** What the dispatcher's row holds of the index. */
export type StoredIndex = Pick<DispatcherRow, "pointers" | "hasPages" | "limitsHash" | "generation" | "unsureUntilMs">;

/** In the dispatcher's row, and in a page. */
const MAX_POINTERS = 32;
/** A round that has read this many pages leaves the rest to the next. */
const MAX_PAGES = 64;
/** Far longer than a write is likely to land late, though less than the 15 minutes that AWS would accept it for. */
const UNSURE_MS = 10 * 60_000;
const READY_GROUP = "ready";

/** The name of the group of the queues that a limit's row or a hold blocks. */
export const groupOf = (blockerId: string): string => hash(blockerId).slice(0, 8);

export class QueueIndex {
  readonly #backend: Backend;
  readonly #pk: string;
  readonly #stored: Required<Omit<StoredIndex, "pointers">>;
  /** Sorted by `orderMs`, and `#asleep` by `wakeMs`. Of two equal ones, the one that was added first is first. */
  #ready: Pointer[] = [];
  #asleep: Pointer[] = [];
  /** When each group wakes that has been found blocked in this round. */
  readonly #blockedGroups = new Map<string, number>();
  /** By prefix: the pages that have been read and not opened, and the range of those that have not been read. */
  readonly #unopened = new Map<string, { pages: Page[]; rest: Range | undefined }>();
  readonly #opened: Page[] = [];

  constructor(backend: Backend, row: DispatcherRow, round: { wasCutShort: boolean; wakesAll: boolean }) {
    const { runtime, job } = backend;
    const limitsHash = hash(JSON.stringify(limitsOf(job))).slice(0, 8);
    const { wasCutShort } = round;
    const wakesAll = round.wakesAll || limitsHash !== row.limitsHash;
    this.#backend = backend;
    this.#pk = row.pk;
    this.#stored = {
      limitsHash,
      generation: (row.generation ?? 0) + Number(wakesAll),
      hasPages: row.hasPages ?? false,
      unsureUntilMs: wasCutShort ? runtime.clock.now() + UNSURE_MS : (row.unsureUntilMs ?? 0),
    };
    for (const pointer of decodePointers(row.pointers)) {
      // The round that was cut short may have deleted the first entry, and has stored no newer pointer.
      this.add({ ...pointer, ...(wasCutShort && { first: undefined }), ...(wakesAll && { wakeMs: 0 }) });
    }
    if (row.hasPages) this.add({ group: READY_GROUP, orderMs: 0, wakeMs: 0 });
    else this.#unopened.set(SLEEP_PREFIX, { pages: [], rest: undefined });
  }

  get hasPages(): boolean {
    return this.#stored.hasPages;
  }

  get hasOpenedPages(): boolean {
    return this.#opened.length > 0;
  }

  get isOverBudget(): boolean {
    return this.#opened.length >= MAX_PAGES;
  }

  add(pointer: Pointer): void {
    const [list, name] = pointer.wakeMs === 0 ? [this.#ready, "orderMs" as const] : [this.#asleep, "wakeMs" as const];
    list.splice(list.findLastIndex((other) => other[name] <= pointer[name]) + 1, 0, pointer);
  }

  /** For a ready queue that could not have its turn: it stays ahead of those with the same order. */
  putBack(pointer: QueuePointer): void {
    this.#ready.splice(this.#ready.findLastIndex(({ orderMs }) => orderMs < pointer.orderMs) + 1, 0, pointer);
  }

  /** Makes a queue ready. If it has a pointer to the same entry already, it keeps that one's order if that is earlier. */
  wakeQueue(pointer: Omit<QueuePointer, "wakeMs">): void {
    const { queue, first } = pointer;
    const isSame = (other: Pointer) => other.queue === queue && (first ? other.first === first : other.isCurrent);
    const orderMs = Math.min(pointer.orderMs, ...this.#remove(isSame).map((other) => other.orderMs));
    this.add({ ...pointer, orderMs, wakeMs: 0 });
  }

  wakeGroup(group: string): void {
    this.#blockedGroups.delete(group);
    const members = this.#remove((pointer) => pointer.group === group).filter(({ queue }) => queue !== undefined);
    for (const pointer of members) this.add({ ...pointer, wakeMs: 0 });
    if (this.#stored.hasPages) this.add({ group, orderMs: 0, wakeMs: 0 });
  }

  /** Makes ready every queue whose pointer sleeps in the dispatcher's row, and returns their names. */
  wakeQueuesInRow(): string[] {
    const woken = this.#remove(({ queue, wakeMs }) => queue !== undefined && wakeMs > 0);
    for (const pointer of woken) this.add({ ...pointer, wakeMs: 0 });
    return woken.flatMap(({ queue }) => queue ?? []);
  }

  /** Puts the pointer to sleep, and with it the rest of its group. */
  sleep(pointer: QueuePointer): void {
    if (pointer.group !== undefined) this.#blockedGroups.set(pointer.group, pointer.wakeMs);
    this.add(pointer);
  }

  /** For a queue that has its turn, and is about to get a new pointer. */
  forget(queue: string): void {
    this.#remove((pointer) => pointer.queue === queue);
  }

  /** The queues that are likely to have their turns next. */
  upcoming(most: number): string[] {
    return this.#ready.slice(0, most).flatMap(({ queue }) => queue ?? []);
  }

  /** Takes out the first of the pointers that are ready or wake by `readyByMs`. */
  async takeNext(readyByMs: number): Promise<QueuePointer | undefined> {
    while (!this.isOverBudget && (await this.#nextSleepingPageMs()) <= readyByMs) this.#open(SLEEP_PREFIX);
    for (;;) {
      const stillAsleep = this.#asleep.findIndex(({ wakeMs }) => wakeMs > readyByMs);
      const woken = this.#asleep.splice(0, stillAsleep === -1 ? Infinity : stillAsleep);
      for (const pointer of woken) this.add({ ...pointer, wakeMs: 0 });

      const pointer = this.#ready.shift();
      if (!pointer) return undefined;
      const { queue, group = "" } = pointer;
      const blockedUntilMs = this.#blockedGroups.get(group) ?? 0;
      if (blockedUntilMs > readyByMs) this.add({ ...pointer, wakeMs: blockedUntilMs });
      else if (queue !== undefined) return { ...pointer, queue };
      else await this.#stepIntoGroup(pointer, group);
    }
  }

  get firstReady(): Pointer | undefined {
    return this.#ready[0];
  }

  get firstAsleep(): Pointer | undefined {
    return this.#asleep[0];
  }

  /** When the next pointer is ready: 0 if one is already, and undefined if the index is empty. */
  async nextWakeMs(): Promise<number | undefined> {
    if (this.#ready.length > 0) return 0;
    const wakeMs = Math.min(this.#asleep[0]?.wakeMs ?? Infinity, await this.#nextSleepingPageMs());
    return wakeMs === Infinity ? undefined : wakeMs;
  }

  /** Writes the pages for the pointers that do not fit the dispatcher's row, and returns what that row is to hold. */
  async writePages(): Promise<StoredIndex> {
    const { table, runtime } = this.#backend;
    const { generation, unsureUntilMs } = this.#stored;
    const isUnsure = runtime.clock.now() < unsureUntilMs;
    const hasReadyPages = this.#remove(({ group }) => group === READY_GROUP).length > 0;
    const pointers = [...this.#ready, ...this.#asleep];
    // Half of the row is left free, so that the next rounds need not write a page each.
    const left = pointers.splice(pointers.length > MAX_POINTERS ? MAX_POINTERS / 2 : Infinity).map((pointer) => {
      return { ...pointer, isCurrent: false, ...(isUnsure && { first: undefined }) };
    });

    const isInGroup = ({ queue, group, wakeMs }: Pointer) => queue !== undefined && group !== undefined && wakeMs > 0;
    const groups = groupBy(left.filter(isInGroup), ({ group = "" }) => group);
    const ofGroups = groups.map(([{ group, wakeMs }]) => ({ group, wakeMs, orderMs: 0 }));
    const others = [...left.filter((pointer) => !isInGroup(pointer)), ...ofGroups];
    const [ready, asleep] = [others.filter(({ wakeMs }) => wakeMs === 0), others.filter(({ wakeMs }) => wakeMs > 0)];
    const pages = [
      ...groups.flatMap((members) => pagesOf(groupPrefix(members[0].group ?? ""), members, "orderMs")),
      ...pagesOf(groupPrefix(READY_GROUP), ready, "orderMs"),
      ...pagesOf(`${SLEEP_PREFIX}${sortable(generation)}#`, asleep, "wakeMs"),
    ];
    const ttl = ttlAt(runtime.clock.now() + INDEX_TTL_MS);
    await inParallel(pages, ({ prefix, ...page }) => {
      const key = { pk: this.#pk, sk: `${prefix}${sortable(page.firstMs)}.${runtime.newId()}` };
      return table.update<Page>(key, { set: { format: DISPATCHER_FORMAT, ...page, ttl } }, all());
    });

    const hasGroupPages = pointers.some(({ queue }) => queue === undefined);
    const hasPages =
      pages.length > 0 || hasReadyPages || hasGroupPages || (await this.#nextSleepingPageMs()) < Infinity;
    return { ...this.#stored, hasPages, pointers: encodePointers(pointers) };
  }

  /** Call it only once what `writePages` returned is stored. */
  deleteOpenedPages(): Promise<void> {
    return inParallel(this.#opened, (page) => this.#backend.table.delete(page, present("format")));
  }

  /** Opens the group's next page if it is that page's turn. Otherwise the group's pointer moves to the page's order. */
  async #stepIntoGroup(pointer: Pointer, group: string): Promise<void> {
    const page = await this.#nextPage(groupPrefix(group));
    if (!page) return;
    this.#remove((other) => other.group === group && other.queue === undefined);
    if (page.firstMs <= pointer.orderMs) this.#open(groupPrefix(group));
    this.add({ ...pointer, orderMs: page.firstMs });
  }

  /** A page of another generation was written before all pointers were woken, as by a deploy of other limits. It is due now. */
  async #nextSleepingPageMs(): Promise<number> {
    const page = await this.#nextPage(SLEEP_PREFIX);
    if (!page) return Infinity;
    return page.sk.startsWith(SLEEP_PREFIX + sortable(this.#stored.generation)) ? page.firstMs : 0;
  }

  async #nextPage(prefix: string): Promise<Page | undefined> {
    const known = this.#unopened.get(prefix) ?? { pages: [], rest: { pk: this.#pk, from: prefix, to: prefix + LAST } };
    this.#unopened.set(prefix, known);
    while (known.pages.length === 0 && known.rest) {
      const { rows, rest } = await this.#backend.table.page<Page>(known.rest, 1 + this.#opened.length);
      Object.assign(known, { pages: rows, rest });
    }
    return known.pages[0];
  }

  #open(prefix: string): void {
    const page = this.#unopened.get(prefix)?.pages.shift();
    if (!page) return;
    this.#opened.push(page);
    const isAsleep = page.sk.startsWith(SLEEP_PREFIX + sortable(this.#stored.generation));
    for (const pointer of decodePointers(page.pointers)) this.add(isAsleep ? pointer : { ...pointer, wakeMs: 0 });
  }

  #remove(isRemoved: (pointer: Pointer) => boolean | undefined): Pointer[] {
    const removed = [...this.#ready.filter(isRemoved), ...this.#asleep.filter(isRemoved)];
    if (removed.length === 0) return removed;
    this.#ready = this.#ready.filter((pointer) => !isRemoved(pointer));
    this.#asleep = this.#asleep.filter((pointer) => !isRemoved(pointer));
    return removed;
  }
}

function pagesOf(prefix: string, pointers: Pointer[], sortedBy: "orderMs" | "wakeMs") {
  const sorted = pointers.toSorted((a, b) => a[sortedBy] - b[sortedBy]);
  return sorted.flatMap((first, index) => {
    if (index % MAX_POINTERS !== 0) return [];
    return { prefix, firstMs: first[sortedBy], pointers: encodePointers(sorted.slice(index, index + MAX_POINTERS)) };
  });
}

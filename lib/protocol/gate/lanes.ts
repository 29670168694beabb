// Reads a line lane by lane, and only as far as a pass gets.
import type { Backend } from "../../aws/backend.js";
import type { Range } from "../../aws/table.js";
import { LAST, PARKED_PREFIX } from "../../format/address.js";
import type { ParkedRun } from "../../format/rows.js";
import { groupBy } from "../../support/collections.js";

export interface Lane {
  /** What its sort keys start with. */
  prefix: string;
  runs: ParkedRun[];
  /** What has not been read of it. */
  rest?: Range;
}

const FIRST_PAGE = 16;
const MAX_PAGE = 1000;

export class Lanes {
  readonly #backend: Backend;
  readonly #lanes: Lane[] = [];
  readonly #unread: Range[];

  /** They come once round, starting after the lane `cursor`. */
  constructor(backend: Backend, pk: string, cursor: string | undefined) {
    this.#backend = backend;
    const turn = cursor === undefined ? PARKED_PREFIX : cursor + LAST;
    this.#unread = [{ pk, from: turn, to: PARKED_PREFIX + LAST }];
    if (cursor !== undefined) this.#unread.push({ pk, from: PARKED_PREFIX, to: turn });
  }

  /** The lanes that have been read so far. */
  get known(): readonly Lane[] {
    return this.#lanes;
  }

  async lane(index: number): Promise<Lane | undefined> {
    for (let range = this.#unread[0]; range && index >= this.#lanes.length; range = this.#unread[0]) {
      const { rows, rest } = await this.#backend.table.page<ParkedRun>(range, 2 * FIRST_PAGE);
      const found = groupBy(rows, prefixOf).map((runs): Lane => ({ prefix: prefixOf(runs[0]), runs }));
      const last = rest && found.at(-1);
      this.#lanes.push(...found);
      // The rest of a long lane is skipped, to get to the next one.
      if (last) last.rest = { ...rest, from: last.prefix, to: last.prefix + LAST };
      if (last && last.prefix + LAST < range.to) this.#unread[0] = { ...range, from: last.prefix + LAST };
      else this.#unread.shift();
    }
    return this.#lanes[index];
  }

  async run(lane: Lane, index: number): Promise<ParkedRun | undefined> {
    while (lane.rest && index >= lane.runs.length) {
      const size = Math.min(MAX_PAGE, Math.max(FIRST_PAGE, 2 * lane.runs.length));
      const { rows, rest } = await this.#backend.table.page<ParkedRun>(lane.rest, size);
      lane.runs.push(...rows);
      lane.rest = rest;
    }
    return lane.runs[index];
  }
}

const prefixOf = ({ sk }: ParkedRun): string => sk.slice(0, sk.indexOf("#", PARKED_PREFIX.length) + 1);

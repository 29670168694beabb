import type { Backend } from "../aws/backend.js";
import type { Head } from "../format/rows.js";
import { RETENTION_MS } from "../job/limits.js";
import { isLeased, isSuspect } from "../policies/head.js";
import { inParallel } from "../support/collections.js";
import { CANCELLED } from "./lines.js";
import type { Key, KeyOptions, PayloadOption } from "./options.js";
import { select } from "./select.js";
import { type Wait, waitsOf } from "./waits.js";

export type InspectOptions = KeyOptions & PayloadOption;

export interface WaitingEvent extends Wait {
  /** When it was published. */
  arrivedAtMs: number;
  /** How many published events it stands for. */
  events: number;
  /** The attempts that it has spent. */
  attempts: number;
  /** The last run under its row never reported back. */
  afterCrash: boolean;
  version?: number;
  payload?: unknown;
}

export interface Inspection {
  /** `settled` means that the last event ran or was dead-lettered. `unknown` means that the table has no trace. */
  state: "waiting" | "settled" | "cancelled" | "unknown";
  nowMs: number;
  /** How many events wait or run. */
  total: number;
  /** The oldest 20 of them. */
  waiting: WaitingEvent[];
  /** The highest version seen. A lower one is dropped. */
  version?: number;
  /** When an event of the key last went to the dead-letter queue, if that is remembered. */
  deadLetterAtMs?: number;
}

const MOST_LISTED = 20;

export async function inspect(backend: Backend, key: Key | undefined, options: InspectOptions): Promise<Inspection> {
  const { lines, settled } = await select(backend, key, options);
  const nowMs = backend.runtime.clock.now();
  const found: { row: Head; shown: WaitingEvent }[] = [];
  await inParallel(lines, async (line) => {
    const afterCrash = line.head !== undefined && isSuspect(line.head) && !isLeased(line.head, nowMs);
    for (const { event: row, ...wait } of await waitsOf(line, nowMs)) {
      const { lastAtMs: arrivedAtMs, count = 1, attempts = 0, version } = row;
      found.push({ row, shown: { ...wait, arrivedAtMs, events: Math.max(1, count), attempts, afterCrash, version } });
    }
  });
  const listed = found.sort((a, b) => a.shown.arrivedAtMs - b.shown.arrivedAtMs).slice(0, MOST_LISTED);
  await inParallel(options.payloads ? listed : [], async ({ row, shown }) => {
    const current = await backend.table.get<Head>(row);
    if (current?.token === row.token && current.event !== undefined) shown.payload = JSON.parse(current.event);
  });

  const rows = [...settled, ...lines.flatMap(({ head, items }) => [...(head ? [head] : []), ...items])];
  const keepUntilMs = highest(rows.map((row) => row.keepUntilMs));
  const isCancelled = rows.some(({ token }) => token.startsWith(CANCELLED));
  return {
    state: found.length > 0 ? "waiting" : isCancelled ? "cancelled" : settled.length > 0 ? "settled" : "unknown",
    nowMs,
    total: found.length,
    waiting: listed.map(({ shown }) => shown),
    version: key === undefined && backend.job.policy.kind === "batch" ? undefined : highest(rows.map((r) => r.version)),
    deadLetterAtMs: keepUntilMs === undefined ? undefined : keepUntilMs - RETENTION_MS,
  };
}

function highest(values: (number | undefined)[]): number | undefined {
  return values.reduce((most, value) => (value === undefined ? most : Math.max(value, most ?? value)), undefined);
}

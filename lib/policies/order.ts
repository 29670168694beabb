import { type Item, type Order, type Past, SOURCES, type Source } from "../format/rows.js";
import type { Policy } from "../job/settings.js";

export const ORDER_FIELDS = ["version", ...SOURCES.map((source) => `${source}AtMs` as const)] as const;

export interface SourceTime {
  source: Source;
  atMs: number;
}

/** A version decides alone. A source's time counts only where one event replaces another. */
export function orderOf(policy: Policy, version: number | undefined, sent: SourceTime | undefined): Order {
  if (version !== undefined) return { version };
  return sent && (policy.kind === "debounce" || policy.kind === "batch") ? { [`${sent.source}AtMs`]: sent.atMs } : {};
}

/** The parts of an order that are known, with their values. */
export function orderEntries(order: Order): [keyof Order, number][] {
  return ORDER_FIELDS.flatMap((field) => (order[field] === undefined ? [] : [[field, order[field]]]));
}

/** A tie is not older, and neither is an event that has nothing to be compared by. */
export function isOlder(order: Order, seen: Order): boolean {
  const entries = orderEntries(order);
  return entries.length > 0 && entries.every(([field, value]) => value < (seen[field] ?? value));
}

export function latestOf(a: Order, b: Order): Order {
  const latest: Order = {};
  for (const [field, value] of [...orderEntries(a), ...orderEntries(b)]) {
    latest[field] = Math.max(value, latest[field] ?? value);
  }
  return latest;
}

/** Whether everything that a batch item stands for has been overtaken by a run of its key. */
export function isOvertaken(item: Item, past: Past | undefined): boolean {
  if (item.redriveOf !== undefined) return item.redriveOf !== past?.token;
  return past !== undefined && !item.direct && isOlder(item, past);
}

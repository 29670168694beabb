import type { TableKey } from "../format/address.js";
import { FORMAT, type Head, type Item, type Order } from "../format/rows.js";
import type { Policy } from "../job/settings.js";
import { orderEntries } from "../policies/order.js";
import type { Backend } from "./backend.js";
import { all, any, atMost, type Condition, differs, equals, missing, present } from "./expression.js";

export interface NewEvent {
  token: string;
  json: string;
  order: Order;
  /** How many published events it stands for. */
  count: number;
  /** The token of the dead letter that it was made from. It is written only if nothing has come since. */
  redriveOf?: string;
}

const FRESH_START = { attempts: undefined, retryAtMs: undefined };

/** Makes the event its key's newest. Returns undefined if the row turned it away. */
export function writeEvent(backend: Backend, key: TableKey, event: NewEvent): Promise<Head | undefined> {
  const nowMs = backend.runtime.clock.now();
  const { token, json, order, count, redriveOf } = event;
  const admits =
    redriveOf === undefined
      ? all(notOlder(order, nowMs), admitsAnother(backend.job.policy, nowMs))
      : all(equals("token", redriveOf), missing("lastAtMs"));
  return writeHead(backend, key, token, count, { event: json, ...order, started: undefined }, admits);
}

/** Tells a set's head that items were written, `added` of them new. Returns undefined only for a repeated write. */
export function announceItems(backend: Backend, key: TableKey, token: string, added: number) {
  return writeHead(backend, key, token, added, {});
}

function writeHead(
  backend: Backend,
  key: TableKey,
  token: string,
  count: number,
  set: Partial<Head>,
  when?: Condition,
) {
  const nowMs = backend.runtime.clock.now();
  return backend.table.update<Head>(
    key,
    {
      // No TTL while an event waits: the row holds the only copy.
      set: { token, lastAtMs: nowMs, ...set, ...FRESH_START, ttl: undefined },
      setIfMissing: { format: FORMAT, round: token, firstAtMs: nowMs },
      add: { count },
    },
    all(notRepeated(token), when),
  );
}

/** Puts the event into a set, in place of any that waits in its row. Returns undefined if it was turned away. */
export function writeItem(backend: Backend, key: TableKey, event: NewEvent): Promise<Item | undefined> {
  const nowMs = backend.runtime.clock.now();
  const { token, json, order, count, redriveOf } = event;
  const direct = orderEntries(order).length === 0 && ({ direct: true } as const);
  return backend.table.update<Item>(
    key,
    {
      set: { token, event: json, lastAtMs: nowMs, ...order, ...direct, ...FRESH_START, redriveOf },
      setIfMissing: { format: FORMAT },
      add: { count },
    },
    redriveOf === undefined ? all(notRepeated(token), notOlder(order, nowMs)) : missing("token"),
  );
}

/** Without this, a write that the SDK repeats would count its event twice, or run it again. */
function notRepeated(token: string): Condition {
  return differs("token", token);
}

function notOlder(order: Order, nowMs: number): Condition | undefined {
  const [entry] = orderEntries(order);
  // DynamoDB still serves an expired row, and what that remembers must no longer count.
  return entry && any(missing(entry[0]), atMost(...entry), atMost("ttl", Math.floor(nowMs / 1000)));
}

/** The waiting event is itself the uniqueness lock, so a lock cannot outlive its event or be freed for another. */
function admitsAnother(policy: Policy, nowMs: number): Condition | undefined {
  if (policy.kind !== "unique") return undefined;
  return any(
    missing("event"),
    policy.until === "started" && present("started"),
    policy.forMs !== null && atMost("lastAtMs", nowMs - policy.forMs),
  );
}

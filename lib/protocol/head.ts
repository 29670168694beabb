// Every transition of a head, by name. Any write may be applied twice, since the SDK repeats one whose reply was
// lost. Each condition makes the second try fail or do no harm, and the row is then read to see whether the first won.
import type { Backend } from "../aws/backend.js";
import { all, any, atMost, type Change, type Condition, equals, missing, present } from "../aws/expression.js";
import { type Address, lineOf, SET_ROW, type TableKey, tableKey } from "../format/address.js";
import type { Timer } from "../format/messages.js";
import {
  FORMAT,
  GATE_FORMAT,
  type Head,
  type HoldReason,
  type Order,
  type Parking,
  type Trial,
  type WaitingHead,
} from "../format/rows.js";
import { rulesOf } from "../policies/index.js";
import { hasOrder, orderEntries } from "../policies/order.js";
import type { Retry } from "../policies/retry.js";
import type { Admission } from "../policies/rules.js";
import { withoutOldBars, writeOnce } from "./late-writes.js";
import { isSuspect, staysDue } from "./state.js";
import { eventFields, FRESH, lifetimeOf, type NewEvent, removing } from "./stored-event.js";

/** Makes the event its key's newest, unless the row turns it away. */
export function publish(backend: Backend, key: TableKey, event: NewEvent) {
  const nowMs = backend.runtime.clock.now();
  const { token, order, count, windowMs, redriveOf } = event;
  const admission = redriveOf === undefined ? rulesOf(backend.job).admission?.(nowMs) : undefined;
  const uniqueUntilMs = admission?.ifExpired?.nextUntilMs;
  const set = { ...eventFields(event, nowMs), windowMs, started: undefined, ...(uniqueUntilMs && { uniqueUntilMs }) };
  const when =
    redriveOf === undefined
      ? all(notOlder(order, nowMs), admission && admits(admission, nowMs))
      : all(equals("token", redriveOf), missing("lastAtMs"));
  return writeOnce<Head>(backend, key, { token, change: arrival(set, count), when });
}

/** Tells the head of a set that items were written, `added` of them new. */
export function announce(backend: Backend, address: Address, token: string, added: number, windowMs?: number) {
  const format = lineOf(address) === undefined ? FORMAT : GATE_FORMAT;
  const set = { ...FRESH, format, token, lastAtMs: backend.runtime.clock.now(), windowMs };
  return writeOnce<Head>(backend, tableKey(address), { token, change: arrival(set, added) });
}

function arrival(set: Partial<Head>, count: number): Change<Head> {
  const opening = { ...(!set.format && { format: FORMAT }), openedBy: set.token };
  // An event with a time of its own is no part of a burst, so the next one gets a whole window.
  return set.dueAtMs === undefined
    ? { set, setIfMissing: { ...opening, firstAtMs: set.lastAtMs }, add: { count } }
    : { set: { ...set, firstAtMs: undefined, flushedAtMs: undefined }, setIfMissing: opening, add: { count } };
}

/** `isOlder`, as a condition. */
export function notOlder(order: Order, nowMs: number): Condition | undefined {
  if (!hasOrder(order)) return undefined;
  const parts = orderEntries(order).map(([field, value]) => any(missing(field), atMost(field, value)));
  // DynamoDB still serves an expired row, and what that remembers must no longer count.
  const expired = atMost("ttl", Math.floor(nowMs / 1000));
  return parts.length === 1 ? any(parts[0] as Condition, expired) : any(all(...parts), expired);
}

function admits({ ifEmpty, ifStarted, ifArrivedByMs, ifExpired }: Admission, nowMs: number): Condition {
  return any(
    missing(ifEmpty ? "event" : "uniqueUntilMs"),
    ifStarted && present("started"),
    ifArrivedByMs !== undefined && atMost("lastAtMs", ifArrivedByMs),
    ifExpired && atMost("uniqueUntilMs", nowMs),
  );
}

export interface Lease {
  id: string;
  untilMs: number;
}

/** A row whose lease a consumer holds. */
export interface Claim {
  timer: Timer;
  /** The row as it was found. */
  before: WaitingHead;
  /** The row as the claim left it. */
  head: WaitingHead;
}

/** What a claim takes out of the row, so that an event which comes during the run starts afresh. */
const BURST = removing("openedBy", "firstAtMs", "dueAtMs", "flushedAtMs", "heldUntilMs", "heldBy", "parking");

/** Takes the lease on a row that is due. Returns the row as it now is; its `lease` tells who won. */
export async function claim(backend: Backend, head: WaitingHead, lease: Lease, isPresumed = false) {
  const { table, job, runtime } = backend;
  const rules = rulesOf(job);
  const nowMs = runtime.clock.now();
  const leased = { lease: lease.id, leaseUntilMs: lease.untilMs, epoch: lease.id, started: true as const };
  const claimed = await table.update<Head>(
    head,
    { set: { ...BURST, ...leased, quietAtMs: rules.quietAtMs?.(head) }, copy: { claimedToken: "token" } },
    all(
      present("lastAtMs"),
      // Nobody has claimed, released or parked it since it was read.
      equals("epoch", head.epoch),
      any(missing("lease"), atMost("leaseUntilMs", nowMs)),
      // Still due. Always asking for the same token would starve a hot key at maxWait.
      !isPresumed && staysDue(rules, head, nowMs) ? missing("dueAtMs") : equals("token", head.token),
    ),
  );
  return claimed ?? table.get<Head>(head);
}

/** A crash cannot record itself, so a run that is alone in its process says beforehand what it is about to try. */
export async function beginTrial({ table }: Backend, { head }: Claim, trial: Omit<Trial, "lease">): Promise<void> {
  const { lease } = head;
  await table.update<Head>(head, { set: { trial: { ...trial, lease: lease as string } } }, equals("lease", lease));
}

/** What any run leaves behind, however it ended. */
export interface Aftermath extends Pick<Head, "suspect" | "failures" | "cursor" | "search"> {
  /** What to take off the row's count. */
  consumed: number;
  /** The tokens of the events that reached the handler. */
  ran: string[];
  hadDeadLetter?: boolean;
  /** The handler has not stopped, so the lease must run out by itself. */
  keepsLease?: boolean;
  /** A wait for whatever is left or comes next. */
  hold?: { untilMs: number; reason: HoldReason };
}

/** Of a settled row, the token, the order and the TTL remain. */
const SETTLED = {
  ...removing(
    "event",
    "count",
    "lastAtMs",
    "sentAtMs",
    "hops",
    "trace",
    "windowMs",
    "attempts",
    "lastError",
    "started",
  ),
  ...removing("queuedTimer", "queuedTimerResentAtMs", "queuedTimerPhase", "queuedTimerUntilMs"),
  ...removing("suspect", "failures", "cursor", "search", "place"),
  ...BURST,
};

/** Nothing that was claimed is left. */
export function settle(backend: Backend, claim: Claim, aftermath: Aftermath) {
  const { head } = claim;
  const { ttl } = lifetimeOf(
    backend,
    { ...head, leaseUntilMs: aftermath.keepsLease ? head.leaseUntilMs : 0 },
    aftermath,
  );
  return release(backend, claim, aftermath, { ifUnchanged: { ...SETTLED, ttl }, isSettled: true });
}

/** What was claimed runs again at a set time, unless a newer event comes first. */
export function retry(backend: Backend, claim: Claim, aftermath: Aftermath, next: Retry | { dueAtMs: number }) {
  return release(backend, claim, aftermath, { ifUnchanged: next });
}

/** The run has not ended the burst: it was aborted or told to wait, or it left events of a set behind. */
export function carryOn(backend: Backend, claim: Claim, aftermath: Aftermath, { leads = true } = {}) {
  const { dueAtMs, quietAtMs } = claim.before;
  const always = { ...burstOf(claim.before), ...(leads && { quietAtMs }) };
  return release(backend, claim, aftermath, { ifUnchanged: { dueAtMs }, always });
}

/** The run never reached the handler, so the row is put back as it was found, and perhaps parked. */
export function putOff(backend: Backend, claim: Claim, parked?: Pick<Head, "parking" | "place">) {
  const { dueAtMs, started, quietAtMs } = claim.before;
  const { failures, cursor, search, place } = claim.head;
  const aftermath = { consumed: 0, ran: [], failures, cursor, search, suspect: isSuspect(claim.before) || undefined };
  const always = { ...burstOf(claim.before), quietAtMs, place, ...parked };
  return release(backend, claim, aftermath, { ifUnchanged: { dueAtMs, started }, always });
}

/** Without this, `maxWait` would start over. */
function burstOf({ firstAtMs, flushedAtMs }: Head): Partial<Head> {
  return { ...(firstAtMs !== undefined && { firstAtMs }), ...(flushedAtMs !== undefined && { flushedAtMs }) };
}

/** Enough for the runs that can start while a publisher repeats a write. A set's rows hold no payload to make room for. */
const REMEMBERED_RUNS = { event: 4, set: 16 };

/** Ends a claim, and returns the row as it then is. Only the lease's holder can. */
async function release(
  backend: Backend,
  { head }: Claim,
  aftermath: Aftermath,
  { ifUnchanged, always, isSettled }: { ifUnchanged: Partial<Head>; always?: Partial<Head>; isSettled?: boolean },
): Promise<Head | undefined> {
  const { table, runtime, job } = backend;
  const { consumed, ran, keepsLease, hold, suspect, failures, cursor, search } = aftermath;
  // A kept lease gets a new id too, so that a repeated write fails.
  const epoch = runtime.newId();
  const ranTokens = [...new Set([...ran, ...(head.ranTokens ?? [])])];
  const released: Partial<Head> = {
    ...withoutOldBars(head, runtime.clock.now()),
    ...(keepsLease ? { lease: epoch } : removing("lease", "leaseUntilMs")),
    ...removing("trial", "place", "claimedToken"),
    ranTokens: ranTokens.slice(0, REMEMBERED_RUNS[head.sk === SET_ROW ? "set" : "event"]),
    keepUntilMs: lifetimeOf(backend, head, aftermath).keepUntilMs,
    quietAtMs: rulesOf(job).quietAtMs?.(head),
    ...{ epoch, heldUntilMs: hold?.untilMs, heldBy: hold?.reason, suspect, failures, cursor, search },
    ...always,
  };
  const add = { count: -consumed };
  const holdsLease = equals("lease", head.lease);
  return (
    // Without the token in the condition, an event that was published during the run would vanish.
    (await table.update<Head>(
      head,
      { set: { ...released, ...ifUnchanged }, add: isSettled ? undefined : add },
      all(holdsLease, equals("token", head.token)),
    )) ??
    (await table.update<Head>(head, { set: released, add }, holdsLease)) ??
    table.get<Head>(head)
  );
}

/** Parks a row that nobody has claimed, or with no `parking` ends its wait in a line. Undefined if it has changed. */
export function park({ table, runtime }: Backend, head: Head, parking: Parking | undefined) {
  const unchanged = all(present("lastAtMs"), equals("epoch", head.epoch), parking && equals("token", head.token));
  return table.update<WaitingHead>(head, { set: { parking, epoch: runtime.newId() } }, unchanged);
}

/** Makes the row due now. Undefined if it has changed. */
export function flush({ table, runtime }: Backend, head: Head) {
  const epoch = runtime.newId();
  const set = { ...removing("dueAtMs", "heldUntilMs", "heldBy"), flushedAtMs: runtime.clock.now(), epoch };
  // A set is flushed during a run too, and a busy one would change its epoch before every try. Its new token keeps
  // that run from storing the retry times that it has read.
  return head.sk === SET_ROW
    ? table.update<WaitingHead>(head, { set: { ...set, token: epoch } }, present("lastAtMs"))
    : table.update<WaitingHead>(head, { set }, all(present("lastAtMs"), equals("epoch", head.epoch)));
}

/** Starts the token that `cancel` writes, which is how a cancelled row is told from one that has run. */
export const CANCELLED = "cancelled-";

/** Drops the event that was seen in the row, and no later one. Undefined if the row has changed. */
export function cancel(backend: Backend, head: Head, token: string) {
  const dropped = { token, epoch: backend.runtime.newId(), ...BURST, ...removing("uniqueUntilMs") };
  // Only a consumer may end a lease, so a leased row keeps waiting, with no event, until one settles it.
  const set: Partial<Head> =
    head.lease === undefined
      ? { ...SETTLED, ...dropped, ...lifetimeOf(backend, { ...head, uniqueUntilMs: undefined }) }
      : { ...dropped, ...removing("event", "attempts", "lastError") };
  const unchanged = all(equals("token", head.token), present("lastAtMs"), equals("epoch", head.epoch));
  return backend.table.update<Head>(head, { set }, unchanged);
}

/** After items of a set were cancelled: its count falls, and it no longer waits for one of them to be due. */
export function recount({ table, runtime }: Backend, head: Head, removed: number, isEmpty: boolean) {
  const epoch = runtime.newId();
  // It takes a run to settle a set that is left with no items, and that need not wait for a limit.
  const set = { ...removing("dueAtMs"), ...(isEmpty && removing("parking")), epoch, token: epoch };
  const add = { count: head.lease === undefined ? -Math.min(removed, head.count ?? 0) : 0 };
  return table.update<WaitingHead>(head, { set, add }, all(present("lastAtMs"), equals("epoch", head.epoch)));
}

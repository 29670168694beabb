// The writes to a head that need no lease, each with its condition. lease.ts has those of a run.
//
// The SDK repeats a write whose reply was lost, so any write may be applied twice. But none may put back the owner token
// that a run has claimed. So a write that sets the token asks for the epoch that was read, or goes through `writeOnce`.
import type { Backend } from "../aws/backend.js";
import { above, all, any, atMost, type Change, type Condition, equals, missing, present } from "../aws/expression.js";
import type { TableKey } from "../format/address.js";
import { FORMAT, type Head, isWaiting, OBSOLETE, type Parking, type WaitingHead } from "../format/rows.js";
import { rulesOf } from "../policies/index.js";
import type { Admission } from "../policies/rules.js";
import { fenceFor, writeOnce } from "./fencing.js";
import { clearedBy } from "./head-attributes.js";
import { remembersNoMore } from "./remember.js";
import { eventAttributes, isNoRepeat, lifetimeOf, type NewEvent, nothingCameLater, notOlder } from "./stored-event.js";

/** Makes the event the one that waits in the head, unless it waits there already, is older than the last or the policy refuses it. */
export function writeEvent(backend: Backend, key: TableKey, event: NewEvent) {
  const nowMs = backend.runtime.clock.now();
  const { token, order, count, windowMs, terms, redriveOf } = event;
  const admission = redriveOf === undefined ? rulesOf(backend.job).admission?.(nowMs) : undefined;
  const uniqueUntilMs = admission?.ifExpired?.nextUntilMs;
  const set = { ...eventAttributes(event, nowMs), windowMs, terms, ...(uniqueUntilMs && { uniqueUntilMs }) };
  const when =
    redriveOf === undefined
      ? all(notOlder(order, nowMs), nothingCameLater(event), isNoRepeat(event), admission && admits(admission, nowMs))
      : all(equals("token", redriveOf), missing("lastAtMs"));
  return writeOnce<Head>(backend, key, { token, change: arrival(set, count, FORMAT), when });
}

function admits({ ifEmpty, ifStarted, ifArrivedByMs, ifExpired }: Admission, nowMs: number): Condition {
  return any(
    missing(ifEmpty ? "event" : "uniqueUntilMs"),
    ifStarted && present("started"),
    ifArrivedByMs !== undefined && atMost("lastAtMs", ifArrivedByMs),
    ifExpired && atMost("uniqueUntilMs", nowMs),
  );
}

export interface Notification {
  /** A new id, which becomes the head's owner token. */
  token: string;
  /** How many of the rows that were written are new. */
  added: number;
  /** The newest event's own window. */
  windowMs?: number;
  /** The earliest of the events' own times. It is written only if the head has none. */
  runByMs?: number;
  /** Those of the newest event. */
  terms?: string;
  format?: number;
}

/** Tells a head that holds no event, such as a set's, that rows have been written beside it. */
export function notify(backend: Backend, key: TableKey, notification: Notification, when?: Condition) {
  const { token, added, windowMs, runByMs, terms, format = FORMAT } = notification;
  const set = {
    ...clearedBy("publish"),
    token,
    lastAtMs: backend.runtime.clock.now(),
    windowMs,
    ...(terms && { terms }),
  };
  const change = arrival(windowMs === 0 ? { ...set, hasComeDue: undefined } : set, added, format);
  // A window of 0 makes a batch due now. That is stored, so that no later event can open the window again.
  change.setIfMissing = {
    ...change.setIfMissing,
    ...(runByMs && { runByMs }),
    ...(windowMs === 0 && { dueSinceMs: set.lastAtMs }),
  };
  return writeOnce<Head>(backend, key, { token, change, when });
}

/**
 * As `notify`, for events of a batch that have their own times, or that were refused. It opens no window, restarts
 * none, and ends no wait for a retry. If nothing waited in the head, that is due at `arrivesAtMs`.
 */
export function notifyWithoutWindow(backend: Backend, key: TableKey, notification: Notification, arrivesAtMs: number) {
  const { token, added, runByMs, terms } = notification;
  const setIfMissing = { format: FORMAT, lastAtMs: arrivesAtMs, ...(runByMs && { runByMs, openedBy: token }) };
  const change = { set: { token, ttl: undefined, ...(terms && { terms }) }, setIfMissing, add: { count: added } };
  return writeOnce<Head>(backend, key, { token, change });
}

/**
 * Makes a batch due by that time at the latest. Returns undefined if it is already. The new epoch stops a consumer that
 * has read the later time from acting on it.
 */
export function advanceRunBy({ table, runtime }: Backend, key: TableKey, runByMs: number, when?: Condition) {
  const isLater = any(missing("runByMs"), above("runByMs", runByMs));
  return table.update<WaitingHead>(
    key,
    { set: { runByMs, epoch: runtime.newId() } },
    all(present("lastAtMs"), isLater, when),
  );
}

/** Notes that a batch has come due, before a newer event restarts its window. Undefined if the head has changed. */
export function keepDue({ table }: Backend, head: Head, dueSinceMs: number) {
  return table.update<WaitingHead>(head, { set: { dueSinceMs, hasComeDue: true } }, sameEpoch(head));
}

/** The change that adds an arrival to the head's burst, or opens a burst if none is open. */
function arrival(set: Partial<Head>, count: number, format: number): Change<Head> {
  const opening = { format, openedBy: set.token };
  // An event with a time of its own is no part of a burst, so the next event gets a whole `maxWait`.
  const noBurst = { firstAtMs: undefined, dueSinceMs: undefined, hasBurstEnded: true } as const;
  return set.dueAtMs === undefined
    ? { set, setIfMissing: { ...opening, firstAtMs: set.lastAtMs }, add: { count } }
    : { set: { ...set, ...noBurst }, setIfMissing: opening, add: { count } };
}

/** The head still waits, and has the epoch that was read. Events may have arrived since. */
export const sameEpoch = ({ epoch }: Head): Condition => all(present("lastAtMs"), equals("epoch", epoch));

/** Parks a head that nobody has claimed. Returns undefined if the head has changed. */
export function park({ table, runtime }: Backend, head: Head, parking: Parking) {
  const set = { parking, epoch: runtime.newId() };
  return table.update<WaitingHead>(head, { set }, all(sameEpoch(head), equals("token", head.token)));
}

/**
 * The part of a change after which a parked run is claimed again, so that its tenant, limits and priority are taken anew
 * from the events that wait by then. No later event's terms can undo it.
 */
const obsoleteParking = ({ parking }: Head) => (parking?.terms ? { parking: { ...parking, terms: OBSOLETE } } : {});

/** Returns undefined if the head has changed, and so has been claimed or has lost its parking. */
export function makeParkingObsolete({ table }: Backend, head: Head) {
  return table.update<WaitingHead>(head, { set: obsoleteParking(head) }, sameEpoch(head));
}

/** Ends a head's parking without a run. Returns undefined if the head has changed. */
export function unpark({ table, runtime }: Backend, head: Head) {
  return table.update<WaitingHead>(head, { set: { parking: undefined, epoch: runtime.newId() } }, sameEpoch(head));
}

const NO_HOLD = { heldUntilMs: undefined, heldBy: undefined };

/** Makes the head due now, whatever it waits for. Returns undefined if the head has changed. */
export function flush({ table, runtime }: Backend, head: Head) {
  const set = { ...NO_HOLD, dueAtMs: undefined, dueSinceMs: runtime.clock.now(), epoch: runtime.newId() };
  return table.update<WaitingHead>(head, { set }, sameEpoch(head));
}

/**
 * As `flush`, for the head of a set. It asks for no epoch, since a busy set would change that before every try. Its new
 * token keeps a run under way from storing the retry times that the run has read. Undefined if the set is settled.
 */
export async function flushSet(backend: Backend, key: TableKey): Promise<WaitingHead | undefined> {
  const { runtime } = backend;
  const epoch = runtime.newId();
  const set = {
    ...NO_HOLD,
    dueAtMs: undefined,
    dueSinceMs: runtime.clock.now(),
    hasComeDue: undefined,
    epoch,
    token: epoch,
  };
  const { row, isStored } = await writeOnce<Head>(backend, key, {
    token: epoch,
    change: { set },
    when: present("lastAtMs"),
  });
  return isStored && isWaiting(row) ? row : undefined;
}

/** Ends the head's hold, and its event's backoff if it has one. A window or a delay stays. Undefined if it has changed. */
export function endRetryWait({ table, runtime }: Backend, head: Head) {
  const { attempts, dueAtMs = 0, heldUntilMs = 0, token } = head;
  const nowMs = runtime.clock.now();
  const isInBackoff = attempts !== undefined && dueAtMs > nowMs;
  const set = {
    ...(heldUntilMs > nowMs && { heldUntilMs: nowMs }),
    ...(isInBackoff && { dueAtMs: nowMs }),
    epoch: runtime.newId(),
  };
  // A newer event may have a delay in place of the backoff.
  return table.update<WaitingHead>(head, { set }, all(sameEpoch(head), isInBackoff && equals("token", token)));
}

const CANCELLED = { lastOutcome: "cancelled" } as const;

/**
 * How a cancel changes a head in which it leaves nothing waiting. It removes `claimedToken`, which kept a publisher's
 * repeated write from putting that token back, and so it fences the token. Without the fence, the run under way could find
 * its own token again, and settle the head although a newer event has come.
 */
function emptiedByCancel({ claimedToken }: Head, nowMs: number): Partial<Head> {
  return { ...clearedBy("cancel"), ...(claimedToken && fenceFor(claimedToken, nowMs)) };
}

/** Drops the event that was read from the head, and no later one. Returns undefined if the head has changed. */
export function cancel(backend: Backend, head: Head, token: string) {
  const { clock, newId } = backend.runtime;
  const dropped = { ...emptiedByCancel(head, clock.now()), ...CANCELLED, token, epoch: newId() };
  // Only a consumer may end a lease. So a leased head goes on waiting, with no event, until a consumer settles it.
  const set =
    head.lease === undefined
      ? { ...clearedBy("settle"), ...dropped, ...lifetimeOf(backend, { ...head, ...dropped }) }
      : dropped;
  return backend.table.update<Head>(
    head,
    { set },
    all(sameEpoch(head), equals("token", head.token), remembersNoMore(head)),
  );
}

/**
 * After items of a set were cancelled: lowers the head's count. The head's retry time, delay and entry in a wait queue
 * may belong to a cancelled item, so they are ended, and the next run works them out from the items that are left.
 * Returns undefined if the head has changed.
 */
export function recount({ table, job, runtime }: Backend, head: Head, removed: number, isEmpty: boolean) {
  const epoch = runtime.newId();
  // Where a newer event replaces a failed one, only the head knows the time of the retry, so that wait must stay.
  const mayWaitForRetry = (head.dueAtMs ?? 0) < (head.runByMs ?? Infinity);
  const keepsWait = !isEmpty && rulesOf(job).keeps === "last" && mayWaitForRetry;
  // A set with no items left is due at once, because it takes a claim to settle it.
  const emptied = isEmpty && { ...emptiedByCancel(head, runtime.clock.now()), lastAtMs: runtime.clock.now() };
  // A run under way subtracts the count that it found when it ends.
  const add = { count: head.lease === undefined ? -Math.min(removed, head.count ?? 0) : 0 };
  // The new token keeps a run under way from storing the times that it has read.
  const times = keepsWait ? {} : { dueAtMs: undefined, ...emptied, token: epoch };
  const set = { ...obsoleteParking(head), ...times, ...(removed > 0 && CANCELLED), epoch };
  return table.update<WaitingHead>(head, { set, add }, all(sameEpoch(head), isEmpty && equals("token", head.token)));
}

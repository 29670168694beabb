// The writes of a run: `claim` takes a head's lease, and each of the others gives it back. If the process dies in
// between, the event is still in the head, and is due again when the lease runs out.
import type { Backend } from "../aws/backend.js";
import { all, any, atMost, type Condition, differs, equals, missing, present } from "../aws/expression.js";
import { KEY_ROW, SET_ROW } from "../format/address.js";
import type { HeadMessage } from "../format/messages.js";
import {
  type CrashMarker,
  type Head,
  type HoldReason,
  isWaiting,
  type LastOutcome,
  ttlAt,
  type WaitingHead,
} from "../format/rows.js";
import { RETENTION_MS } from "../job/limits.js";
import { rulesOf } from "../policies/index.js";
import type { Retry } from "../policies/retry.js";
import { cameDueAtMs, dueSince, timesAfterClaim } from "./batch-timing.js";
import { withoutEndedFences } from "./fencing.js";
import { advanceRunBy, sameEpoch } from "./head.js";
import { clearedBy } from "./head-attributes.js";
import { pinnedTtl } from "./pins.js";
import { remembersNoMore } from "./remember.js";
import { dueRulesAt, hasCrashed, isBatchHead, staysDue } from "./state.js";
import { cameAtMs, lifetimeOf } from "./stored-event.js";

export interface Lease {
  id: string;
  untilMs: number;
}

/** A head whose lease this consumer has. */
export interface Claim {
  /** The message that led to the claim. It has the head's address. */
  message: HeadMessage;
  lease: Lease;
  /** When the claim was made. */
  atMs: number;
  /** The head as it was read before the claim. */
  before: WaitingHead;
  /** The head as the claim left it. Its event is the one that runs. */
  head: WaitingHead;
}

export type ClaimResult = { type: "claimed"; claim: Claim } | { type: "lost"; head: Head | undefined };

/** Takes the lease on a head that was read as due, until `untilMs`. Of several consumers that try, one wins. */
export async function claim(
  backend: Backend,
  message: HeadMessage,
  before: WaitingHead,
  untilMs: number,
): Promise<ClaimResult> {
  const { table, job, runtime } = backend;
  const rules = dueRulesAt(job, message);
  const nowMs = runtime.clock.now();
  const lease = { id: runtime.newId(), untilMs };
  const times = before.sk === SET_ROW ? timesAfterClaim(before, nowMs) : {};
  const set: Partial<Head> = {
    ...clearedBy("claim"),
    lease: lease.id,
    leaseUntilMs: untilMs,
    epoch: lease.id,
    started: true,
    permitId: message.type === "permit" && message.permit.reserved ? message.permit.id : undefined,
    ...times,
    // A flush leaves the items of a serial set sorted under future times. A run reads those only while `dueSinceMs` is
    // set, so the claim keeps it, in case this run crashes.
    ...(rulesOf(job).layout === "serialSet" && before.sk === SET_ROW && { dueSinceMs: before.dueSinceMs }),
    quietAtMs: rules.quietAtMs?.({ ...before, ...times }, nowMs),
  };
  const hasNoLiveLease = any(missing("lease"), atMost("leaseUntilMs", nowMs));
  // A batch that is due stays due, whatever arrives, so its token may differ. But the claim removes these two times, and
  // the run goes by the head as it was read, so it must have seen them. New events do not change them once they are set,
  // so those cannot make the claim fail again and again.
  const hasSameBurst = all(equals("firstAtMs", before.firstAtMs), equals("dueSinceMs", before.dueSinceMs));
  // For a single event, a newer one restarts the window, so the token must be the one that was read. But once `maxWait`
  // has passed, only an event with its own time can put the run off, and asking for the same token would starve a busy key.
  const isStillDue = staysDue(rules, before, nowMs)
    ? all(missing("dueAtMs"), hasSameBurst)
    : equals("token", before.token);
  const when = all(sameEpoch(before), hasNoLiveLease, isBatchHead(rules, before) ? hasSameBurst : isStillDue);

  // The condition also fails when the SDK repeats a claim that had succeeded, so the head says who has won.
  const head =
    (await table.update<Head>(before, { set, copy: { claimedToken: "token" } }, when)) ??
    (await table.get<Head>(before));
  if (!isWaiting(head) || head.lease !== lease.id) return { type: "lost", head };
  const { claimedToken = "" } = head;
  const claimed = {
    message: { ...message, token: claimedToken },
    lease,
    atMs: nowMs,
    before,
    head: { ...head, token: claimedToken },
  };
  if (head.token === claimedToken) return { type: "claimed", claim: claimed };

  // We won, but the reply was lost, and a newer event or a cancel has come since. That event must have its own wait.
  return { type: "lost", head: await unclaim(backend, claimed) };
}

/** A crash cannot record itself. So a run that is alone after a crash first writes down which events it will try. */
export async function writeCrashMarker({ table }: Backend, { head, lease }: Claim, marker: Omit<CrashMarker, "lease">) {
  await table.update<Head>(head, { set: { crashMarker: { ...marker, lease: lease.id } } }, equals("lease", lease.id));
}

/** What a run leaves in its head, whichever write ends it. */
export interface Release extends Pick<Head, "crashed" | "failures" | "cursor" | "search"> {
  /** What to subtract from the head's count. It is negative if a set has more items ready than its head knew. */
  consumed: number;
  /** The tokens of the events that reached the handler. */
  ranTokens: string[];
  /** When the handler was called, if it was. */
  startedAtMs?: number;
  /** How the event ended that has left the head or its set. Of several, a dead letter counts. */
  lastOutcome?: LastOutcome;
  /** The handler has not stopped, so the lease must run out by itself. */
  keepsLease?: boolean;
  /** A wait for whatever is left in the head, or comes next. */
  hold?: { untilMs: number; reason: HoldReason };
}

/** Nothing that was claimed is left. Unless a newer event has come, the head stops waiting and gets its TTL. */
export function settle(backend: Backend, claim: Claim, release: Release) {
  const leaseUntilMs = release.keepsLease ? claim.lease.untilMs : undefined;
  const { head } = claim;
  const hadDeadLetter = hasOwnDeadLetter(claim, release);
  const remembered = { ...head, leaseUntilMs, quietAtMs: quietAfter(backend, claim, release) };
  const isPinned = hadDeadLetter && head.sk === KEY_ROW;
  const ttl = Math.max(lifetimeOf(backend, remembered, { hadDeadLetter }).ttl, isPinned ? pinnedTtl(backend) : 0);
  const longestTtl = Math.max(ttl, ttlAt(backend.runtime.clock.now() + RETENTION_MS));
  return endClaim(backend, claim, release, [
    { when: all(hasNoNewerEvent(claim), remembersNoMore(head)), set: { ...clearedBy("settle"), ttl } },
    { when: differs("token", head.token), set: {} },
    // The head was given something to remember during the run.
    { when: hasNoNewerEvent(claim), set: { ...clearedBy("settle"), ttl: longestTtl } },
  ]);
}

/** The dead letters of a set are remembered by their tombstones. */
const hasOwnDeadLetter = ({ head }: Claim, { lastOutcome }: Release): boolean =>
  lastOutcome === "deadLettered" && head.sk !== SET_ROW;

/** This is how the end of a run notices an event that came during the run. Without it, that event would be removed. */
const hasNoNewerEvent = ({ head }: Claim): Condition => equals("token", head.token);

/** The head's event has failed, and runs again after its backoff, unless a newer event has replaced it. */
export function retry(backend: Backend, claim: Claim, release: Release, next: Retry) {
  return endClaim(backend, claim, release, [{ when: hasNoNewerEvent(claim), set: next }]);
}

/**
 * Something still waits under the head, which is due at `dueAtMs`, or at once without it. If a newer event has come,
 * its time counts instead, and its run finds what else waits. Otherwise this also ends the flush of a serial set.
 */
export function releaseUntil(backend: Backend, claim: Claim, release: Release, dueAtMs: number | undefined) {
  // `dueAtMs` is also written if all the newer events of a batch have `at` or `delay`. A retry would otherwise wait for those.
  const set = { dueAtMs, dueSinceMs: undefined };
  return endClaim(backend, claim, release, [{ when: any(hasNoNewerEvent(claim), hasOnlyOwnTimes()), set }]);
}

/** The condition that the events which have come to a batch during its run all have their own times. */
const hasOnlyOwnTimes = (): Condition => all(present("runByMs"), missing("firstAtMs"), missing("dueSinceMs"));

export interface Continuing {
  wasAborted?: boolean;
  /** For a batch: when the run was due. */
  wasDueAtMs?: number;
  /** For a batch: what is left stays due from this time, whatever has arrived meanwhile. */
  dueSinceMs?: number;
}

/**
 * Puts back the burst that the claim removed, because the run has not ended it. The run was aborted, called
 * `retryAfter` or left items of a set behind. Or it took nothing, because no item of its batch was due yet.
 */
export function continueRun(backend: Backend, claim: Claim, release: Release, continuing: Continuing) {
  const { wasAborted, wasDueAtMs, dueSinceMs } = continuing;
  const { before } = claim;
  const { dueAtMs, quietAtMs, firstAtMs } = before;
  // Under `leading`, the old `quietAtMs` keeps the burst due at once. After an abort, the newer event has its window.
  const afterAbort = burstOf(before.hasComeDue ? { firstAtMs } : before);
  const burst = wasAborted ? afterAbort : { ...burstOf(before), quietAtMs };
  const cases: Case[] = [
    { when: hasNoNewerEvent(claim), set: { ...burst, dueAtMs, ...dueSince(before, dueSinceMs) } },
    { when: burstGoesOn(), set: { ...burst, ...dueSince(before, dueSinceMs) } },
  ];
  // A batch's retry has no burst to put back. If the events that aborted it have no window either, it stays due.
  if (wasAborted && wasDueAtMs !== undefined && firstAtMs === undefined) {
    cases.unshift({ when: all(burstGoesOn(), hasOnlyOwnTimes()), set: { ...burst, dueAtMs: wasDueAtMs } });
  }
  return endClaim(backend, claim, release, cases);
}

/** The run never reached the handler. The head is put back as it was before the claim, and perhaps `parked`. */
export async function unclaim(backend: Backend, claim: Claim, parked?: Pick<Head, "parking" | "position">) {
  const { before, head, message } = claim;
  const { failures, cursor, search, position } = head;
  const release = { consumed: 0, ranTokens: [], failures, cursor, search, crashed: hasCrashed(before) || undefined };
  if (before.runByMs !== undefined) await keepRunBy(backend, claim, before.runByMs);
  const burst = burstOf(before);
  const asItWas = { ...burst, dueAtMs: before.dueAtMs, started: before.started };

  // A batch must stay due, even if an event has restarted its window since it was read, or it was due for a crash.
  const rules = dueRulesAt(backend.job, message);
  const stillDue = dueSince(
    before,
    isBatchHead(rules, before) ? cameDueAtMs(rules, before, backend.runtime.clock.now()) : undefined,
  );
  // No event came between the read and the claim, and it was not a crashed run that made the head due.
  const isDueAsItWas = head.token === before.token && before.claimedToken === undefined;
  const cases = [
    { when: hasNoNewerEvent(claim), set: { ...asItWas, ...(!isDueAsItWas && stillDue) } },
    { when: burstGoesOn(), set: { ...burst, ...stillDue } },
  ];
  return endClaim(backend, claim, release, cases, {
    position,
    heldUntilMs: before.heldUntilMs,
    heldBy: before.heldBy,
    ...parked,
  });
}

/**
 * Makes a batch due by that time at the latest, unless a cancel has emptied it during the run. Call it before the claim
 * ends, so that a crash cannot leave the events with no time in their head.
 */
export async function keepRunBy(backend: Backend, { head, lease }: Claim, runByMs: number): Promise<void> {
  await advanceRunBy(backend, head, runByMs, all(equals("lease", lease.id), present("claimedToken")));
}

/**
 * True unless a write during the run has ended its burst for good, so that the end of the run must not put it back. A cancel
 * that leaves nothing waiting removes `claimedToken`. An event with its own time that replaces the head's sets
 * `hasBurstEnded`, or only `dueAtMs` if release 0.2 has published it.
 */
const burstGoesOn = (): Condition => all(present("claimedToken"), missing("hasBurstEnded"), missing("dueAtMs"));

/** What the claim removed of the burst. If it were not put back, `maxWait` would start over. */
function burstOf({ firstAtMs, dueSinceMs, hasComeDue }: Partial<Head>): Partial<Head> {
  return { ...(firstAtMs !== undefined && { firstAtMs }), ...(dueSinceMs !== undefined && { dueSinceMs, hasComeDue }) };
}

/** For `leading`: when the key is quiet again. A claim that called no handler leaves that as it was. */
function quietAfter({ job }: Backend, { message, before, head }: Claim, { startedAtMs }: Release): number | undefined {
  return startedAtMs === undefined ? before.quietAtMs : dueRulesAt(job, message).quietAtMs?.(head, startedAtMs);
}

/** Enough for the events that can run while a publisher repeats a write. A set's head has no payload, so it fits more. */
export const MAX_RAN_TOKENS = { event: 4, set: 16 };

/** What a claim's last write also sets, if the head meets a condition. */
interface Case {
  when: Condition | undefined;
  set: Partial<Head>;
}

/**
 * Gives the lease back, with the changes of the first case that holds, and those of `always` in any case. Returns the
 * head as it then is. Nothing is changed if another consumer has the lease by now.
 */
async function endClaim(
  backend: Backend,
  claim: Claim,
  release: Release,
  cases: Case[],
  always: Partial<Head> = {},
): Promise<Head | undefined> {
  const { table, runtime } = backend;
  const { lease, head } = claim;
  const { consumed, keepsLease, hold, crashed, failures, cursor, search, lastOutcome } = release;
  const epoch = runtime.newId();
  const ranTokens = [...new Set([...release.ranTokens, ...(head.ranTokens ?? [])])];
  const isPlainSuccess = lastOutcome === "succeeded" && head.keepUntilMs === undefined;
  const released: Partial<Head> = {
    ...withoutEndedFences(head, runtime.clock.now()),
    ...clearedBy("release"),
    // A lease that is kept gets a new id, so that a repeat of this write fails.
    ...(keepsLease && { lease: epoch, leaseUntilMs: lease.untilMs }),
    ...(hold && { heldUntilMs: hold.untilMs, heldBy: hold.reason }),
    epoch,
    crashed,
    failures,
    cursor,
    search,
    ranTokens: ranTokens.slice(0, MAX_RAN_TOKENS[head.sk === SET_ROW ? "set" : "event"]),
    keepUntilMs: lifetimeOf(backend, head, { hadDeadLetter: hasOwnDeadLetter(claim, release) }).keepUntilMs,
    ...(hasOwnDeadLetter(claim, release) && { deadSentAtMs: cameAtMs(head) }),
    ...(lastOutcome && { lastOutcome: isPlainSuccess ? undefined : lastOutcome }),
    quietAtMs: quietAfter(backend, claim, release),
    ...always,
  };
  for (const { when, set } of [...cases, { when: undefined, set: {} }]) {
    // One expression cannot both remove the count and subtract from it.
    const add = "count" in set ? undefined : { count: -consumed };
    const written = await table.update<Head>(
      head,
      { set: { ...released, ...set }, add },
      all(equals("lease", lease.id), when),
    );
    if (written) return written;
  }
  return table.get<Head>(head);
}

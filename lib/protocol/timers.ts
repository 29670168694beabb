// Every head that waits has a timer on its way, unless it is parked. These functions send timers and record them, as
// decide.ts says.
import type { Backend } from "../aws/backend.js";
import { all, any, atMost, type Condition, differs, equals, missing, present } from "../aws/expression.js";
import { sendToHead } from "../aws/queue.js";
import { noteStep } from "../aws/steps.js";
import { type Address, EVENT_PREFIX } from "../format/address.js";
import { asTimer, type HeadMessage } from "../format/messages.js";
import { type Head, isWaiting, type WaitingHead } from "../format/rows.js";
import { type Drop, decideEarlyTimer, decidePublisherTimer, nextTryAtMs, type Resend } from "./decide.js";
import { dueOf, dueRulesAt, stateOf, type UnsettledState } from "./state.js";
import { delaySeconds, hasHadOtherTimers, isEarlyEnough, phaseOf, recordOf, type SentTimer } from "./timer-record.js";

const MAX_REMEMBERED_TIMERS = 10_000;

/** How often a consumer decides anew for a head that keeps changing, before it calls `resendSoon`. */
export const MAX_FOLLOW_TRIES = 3;

/**
 * What following one message has left for the other messages of its head that came in the same invocation. If the head
 * `isHandled`, it was claimed or parked, and has been given any timer that it needs. Otherwise `head` is as last seen.
 */
export type Followed = { isHandled: true } | { isHandled: false; head: Head | undefined };

function stateNow({ job, runtime }: Backend, address: Address, head: WaitingHead): UnsettledState {
  return stateOf(dueRulesAt(job, address), head, runtime.clock.now());
}

/** Tells a local run's timeline when the head is due. A parked head waits for something else, which was noted then. */
function noteDue(backend: Backend, address: Address, head: WaitingHead): void {
  if (!backend.runtime.onStep || stateNow(backend, address, head).name === "parked") return;
  const rules = dueRulesAt(backend.job, address);
  const { atMs, reason } = dueOf(rules, head);
  const maxWaitEndMs = rules.maxWaitEndMs?.(head);
  noteStep(backend, address, {
    type: "due",
    dueAtMs: atMs,
    reason,
    ...(Number.isFinite(maxWaitEndMs) && { maxWaitEndMs }),
  });
}

/**
 * For a publisher that has written `token` into the head: resolves once a timer for the head is in SQS. It sends none
 * if a reliable one is recorded, or if this process has sent one that will do.
 */
export async function ensureTimer(backend: Backend, address: Address, head: WaitingHead, token: string): Promise<void> {
  const { runtime, wiring } = backend;
  const { timers } = runtime.memory;
  noteDue(backend, address, head);
  const nowMs = runtime.clock.now();
  const state = stateNow(backend, address, head);
  const send = decidePublisherTimer(state, token, nowMs);
  if (!send) return;

  const headId = `${wiring.table} ${head.sk} ${head.pk}`;
  const own = timers.get(headId);
  // Once our timer has fired, a consumer may have sent it again for a later time than this event needs. It may have
  // fired in the very millisecond for which it was sent.
  const isOwnPending = own?.phase === phaseOf(head) && nowMs < own.firesAtMs;
  if (isOwnPending && isEarlyEnough(state, own.firesAtMs, nowMs) && (await own.sent)) return;

  // Undefined if the phase has moved on meanwhile. The timer is then sent, and neither remembered nor recorded.
  const current = send.forgetsRecord ? await forgetTimer(backend, head) : head;
  const { firesAtMs, sending } = sendNewTimer(backend, address, current ?? head, token);
  // No other publish comes to the head of a single event, so its timer is not worth remembering.
  if (current && !address.row.startsWith(EVENT_PREFIX)) {
    const sent = sending.then(
      () => true,
      () => false,
    );
    // A map keeps the order of insertion, so the first key is that of the oldest timer.
    timers.delete(headId);
    timers.set(headId, { phase: phaseOf(current), firesAtMs, sent });
    const [oldest = headId] = timers.keys();
    if (timers.size > MAX_REMEMBERED_TIMERS) timers.delete(oldest);
  }
  await sending;
  if (current && send.records) await recordTimer(backend, current, { id: token, firesAtMs });
}

/** Sends one more timer, whatever the head has recorded. A spare timer does no harm. */
export function addTimer(backend: Backend, address: Address, head: WaitingHead): Promise<void> {
  noteDue(backend, address, head);
  return sendNewTimer(backend, address, head, backend.runtime.newId()).sending;
}

function sendNewTimer(backend: Backend, address: Address, head: WaitingHead, id: string) {
  const nowMs = backend.runtime.clock.now();
  const delay = delaySeconds(stateNow(backend, address, head).runnableAtMs, nowMs);
  const { job, keyId, row } = address;
  const sending = sendToHead(backend, { type: "timer", job, keyId, row, token: head.token, id }, delay).then(() =>
    noteStep(backend, address, { type: "timer-sent", delaySeconds: delay, isStale: false, by: "publisher" }),
  );
  return { firesAtMs: nowMs + 1000 * delay, sending };
}

/** For a consumer: carries out a decision not to run. Returns the head if it has been written, as it then was. */
export async function dropOrResend(
  backend: Backend,
  message: HeadMessage,
  decision: Drop | Resend,
): Promise<Head | undefined> {
  if (decision.type === "drop") {
    noteStep(backend, message, { type: "timer-dropped", reason: decision.reason });
    return undefined;
  }
  const { head, atMs, forgetsRecord, records } = decision;
  const current = forgetsRecord ? await forgetTimer(backend, head) : head;
  const sent = await resend(backend, message, head, atMs);
  if (!current || !records) return current;

  const recorded = await recordTimer(backend, current, sent);
  if (!isWaiting(recorded)) return current;
  // Since the head was read, a publisher may have relied on this timer for an event that is due before it fires again.
  if (!isEarlyEnough(stateNow(backend, message, recorded), sent.firesAtMs, backend.runtime.clock.now())) {
    await resendSoon(backend, { ...message, resentAtMs: sent.resentAtMs }, recorded);
  }
  return recorded;
}

/** For a consumer that has ended its claim: if anything still waits in the head, its timer goes on. */
export async function sendFollowUp(backend: Backend, message: HeadMessage, after: Head | undefined): Promise<void> {
  if (!isWaiting(after)) return;
  const timer = asTimer(message);
  noteDue(backend, timer, after);
  const state = stateNow(backend, timer, after);
  // Recording costs a write, and pays only if the head has other timers.
  if (hasHadOtherTimers(after, timer)) {
    await dropOrResend(backend, timer, decideEarlyTimer(state, timer, backend.runtime.clock.now()));
  } else await resend(backend, timer, after, state.runnableAtMs);
}

/** Leaves the message to another invocation, within a second. That is safe in any state of the head. */
export async function resendSoon(backend: Backend, message: HeadMessage, head: Head | undefined): Promise<void> {
  if (isWaiting(head)) await resend(backend, message, head, nextTryAtMs(message, backend.runtime.clock.now()));
}

/** The message keeps its id. With a new id it would find its old one recorded, and drop itself. */
export async function resend(backend: Backend, message: HeadMessage, head: Head, atMs: number): Promise<SentTimer> {
  const nowMs = backend.runtime.clock.now();
  const delay = delaySeconds(atMs, nowMs);
  // The copy must count as later than the record of its original, even if this consumer's clock is behind.
  const resentAtMs = Math.max(nowMs, (message.resentAtMs ?? 0) + 1);
  await sendToHead(backend, { ...message, token: head.token, resentAtMs }, delay);
  const isStale = message.token !== "" && message.token !== head.token;
  noteStep(backend, message, { type: "timer-sent", delaySeconds: delay, isStale, by: "consumer" });
  return { id: message.id, resentAtMs, firesAtMs: nowMs + 1000 * delay };
}

/**
 * Call it only once the timer has been sent, with the head as it was before the send. The write fails in another phase
 * or beside another timer's record, because the timer may then have been dropped already.
 */
function recordTimer({ table }: Backend, head: Head, timer: SentTimer) {
  const { id, resentAtMs } = timer;
  const hasNoRecord = differs("queuedTimerPhase", phaseOf(head));
  const hasEarlierCopy =
    resentAtMs !== undefined &&
    all(equals("queuedTimer", id), any(missing("queuedTimerResentAtMs"), atMost("queuedTimerResentAtMs", resentAtMs)));
  return table.update<Head>(
    head,
    { set: recordOf(head, timer) },
    all(samePhase(head), any(hasNoRecord, hasEarlierCopy)),
  );
}

/**
 * Forgets the recorded timer by starting a new phase. Replacing the record after the send would not do: the new timer
 * could meet the old record first, and drop itself. Returns undefined if the phase had moved on already.
 */
export function forgetTimer({ table, runtime }: Backend, head: Head): Promise<WaitingHead | undefined> {
  return table.update<WaitingHead>(head, { set: { epoch: runtime.newId() } }, samePhase(head));
}

function samePhase({ epoch, openedBy }: Head): Condition {
  return all(present("lastAtMs"), equals("epoch", epoch), equals("openedBy", openedBy));
}

// Every row that waits has a timer on its way. These functions send it, record it and let the others give way.
import type { Backend } from "../aws/backend.js";
import { all, any, atMost, type Condition, differs, equals, missing, present } from "../aws/expression.js";
import { sendTimer } from "../aws/queue.js";
import { noteStep } from "../aws/steps.js";
import { type Address, EVENT_PREFIX, SET_ROW } from "../format/address.js";
import type { Timer } from "../format/messages.js";
import { type Head, isWaiting, type WaitingHead } from "../format/rows.js";
import { rulesOf } from "../policies/index.js";
import {
  delaySeconds,
  givesWay,
  isEarlyEnough,
  isLone,
  isRecorded,
  phaseOf,
  type QueuedTimer,
  queuedTimerOf,
  reliableTimer,
  runnableAtMs,
  TIMER_GRACE_MS,
} from "./state.js";

const MAX_REMEMBERED = 10_000;

/**
 * For a publisher: resolves once a timer is queued for the row. An open burst proves nothing, since its opener may
 * have died before sending. Only a recorded timer does, or a send that this process saw succeed.
 */
export async function ensureTimer(backend: Backend, address: Address, head: WaitingHead, token: string): Promise<void> {
  const { runtime, job, wiring } = backend;
  const { timers } = runtime.memory;
  const rules = rulesOf(job);
  const nowMs = runtime.clock.now();
  if (reliableTimer(rules, head, nowMs)) return;

  const id = `${wiring.table} ${head.sk} ${head.pk}`;
  const own = timers.get(id);
  // Once it has fired, it may have been sent again for a later time than this event needs.
  const isPending = own?.phase === phaseOf(head) && nowMs <= own.firesAtMs;
  if (isPending && isEarlyEnough(rules, head, own.firesAtMs, nowMs) && (await own.sent)) return;

  const current = queuedTimerOf(head) ? await forgetTimer(backend, head) : head;
  const { firesAtMs, sending } = sendNew(backend, address, current ?? head, token);
  if (current && !address.row.startsWith(EVENT_PREFIX)) {
    const sent = sending.then(
      () => true,
      () => false,
    );
    timers.delete(id);
    timers.set(id, { phase: phaseOf(current), firesAtMs, sent });
    if (timers.size > MAX_REMEMBERED) timers.delete(timers.keys().next().value as string);
  }
  await sending;
  // The opener leaves the record to the next publish, so that a lone event costs one write.
  if (current && current.openedBy !== token) await recordTimer(backend, current, { id: token, firesAtMs });
}

/** Sends one more timer, whatever the row says. It gives way only to one that can be relied on. */
export function addTimer(backend: Backend, address: Address, head: WaitingHead): Promise<void> {
  return sendNew(backend, address, head, backend.runtime.newId()).sending;
}

function sendNew(backend: Backend, address: Address, head: WaitingHead, id: string) {
  const nowMs = backend.runtime.clock.now();
  const delay = delaySeconds(runnableAtMs(rulesOf(backend.job), head), nowMs);
  const isFirst = address.row !== SET_ROW && id === head.token && isLone(head);
  const lone = isFirst ? { atMs: head.lastAtMs, epoch: head.epoch } : undefined;
  const { job, keyId, row } = address;
  const sending = sendTimer(backend, { job, keyId, row, token: head.token, id, lone }, delay).then(() =>
    noteStep(backend, address, { type: "timer-sent", delaySeconds: delay, isStale: false, by: "publisher" }),
  );
  return { firesAtMs: nowMs + 1000 * delay, sending };
}

/** For a consumer whose timer has come too early: drops it or sends it again. Returns the row as last seen. */
export async function waitOrGiveWay(backend: Backend, timer: Timer, head: WaitingHead): Promise<Head> {
  const { runtime, job } = backend;
  const rules = rulesOf(job);
  if (givesWay(rules, head, timer, runtime.clock.now())) {
    noteStep(backend, timer, { type: "timer-dropped", reason: "superseded" });
    return head;
  }
  const queued = queuedTimerOf(head);
  const current = queued && !isRecorded(timer, queued) ? await forgetTimer(backend, head) : head;
  const sent = await resend(backend, timer, head, runnableAtMs(rules, head));
  // A record is what thins out a row's timers. The opener's is usually the only one, and a write would be wasted.
  if (!current || (!queued && head.openedBy === timer.id)) return current ?? head;

  const recorded = await recordTimer(backend, current, sent);
  // A publisher may have relied on this timer a moment ago, for an event that is due before it fires again.
  if (isWaiting(recorded) && !isEarlyEnough(rules, recorded, sent.firesAtMs, runtime.clock.now())) {
    return waitOrGiveWay(backend, { ...timer, resentAtMs: sent.resentAtMs }, recorded);
  }
  return recorded ?? current;
}

/** The timer keeps its id. With a new one it would find its old id recorded, and drop itself. */
export async function resend(backend: Backend, timer: Timer, head: Head, atMs: number): Promise<QueuedTimer> {
  const nowMs = backend.runtime.clock.now();
  const delay = delaySeconds(atMs, nowMs);
  // Never earlier than its own record, whatever this clock says.
  const resentAtMs = Math.max(nowMs, (timer.resentAtMs ?? 0) + 1);
  await sendTimer(backend, { ...timer, token: head.token, resentAtMs, lone: undefined }, delay);
  const isStale = timer.token !== head.token;
  noteStep(backend, timer, { type: "timer-sent", delaySeconds: delay, isStale, by: "consumer" });
  return { id: timer.id, resentAtMs, firesAtMs: nowMs + 1000 * delay };
}

/**
 * Call it only once the timer has been sent, with the row as it was before the send. In another phase, or beside
 * another record, that timer may already have been dropped.
 */
function recordTimer({ table }: Backend, head: Head, { id, resentAtMs, firesAtMs }: QueuedTimer) {
  const phase = phaseOf(head);
  const isLaterCopy =
    resentAtMs !== undefined &&
    all(equals("queuedTimer", id), any(missing("queuedTimerResentAtMs"), atMost("queuedTimerResentAtMs", resentAtMs)));
  return table.update<Head>(
    head,
    {
      set: {
        queuedTimer: id,
        queuedTimerResentAtMs: resentAtMs,
        queuedTimerPhase: phase,
        queuedTimerUntilMs: firesAtMs + TIMER_GRACE_MS,
      },
    },
    all(samePhase(head), any(differs("queuedTimerPhase", phase), isLaterCopy)),
  );
}

/**
 * Forgets the recorded timer by starting a new phase. Swapping it for another would not do: the new timer could meet
 * the old record first, and drop itself. Returns undefined if the phase had moved on already.
 */
export function forgetTimer({ table, runtime }: Backend, head: Head): Promise<WaitingHead | undefined> {
  return table.update<WaitingHead>(head, { set: { epoch: runtime.newId() } }, samePhase(head));
}

function samePhase({ epoch, openedBy }: Head): Condition {
  return all(present("lastAtMs"), equals("epoch", epoch), equals("openedBy", openedBy));
}

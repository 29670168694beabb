// What a message does at a head that is parked, or is about to be, short of running it.
import type { Backend } from "../../aws/backend.js";
import { noteStep } from "../../aws/steps.js";
import { asTimer, type HeadMessage, type Permit } from "../../format/messages.js";
import type { Head, Parking, WaitingHead } from "../../format/rows.js";
import { sleep } from "../../support/clock.js";
import { park, unpark } from "../head.js";
import { dueRulesAt, isLeased, stateOf } from "../state.js";
import { MAX_FOLLOW_TRIES, resend } from "../timers.js";
import { refundAll, reservedBy } from "./admit.js";
import { scheduledEntry } from "./entries.js";
import { ensureServedIfQueued, joinQueue, leaveQueue } from "./wait-queue.js";

/**
 * After this long, a permit that was on its way has arrived. A message that keeps failing is hidden for 20 s before this
 * wait begins, and its run must start within 30 s.
 */
const PERMIT_DELIVERY_MS = 8000;
/** A consumer that has parked a head writes its entry within this time, unless a fault holds it up. */
const ENTRY_WRITE_MS = 200;
/** The `atMs` of a permit that `confirmParking` has made, and no dispatcher. */
const SELF_ISSUED = 0;

/** Sorts the messages of one head so that a permit which ends its parking comes first. */
export function mostUrgentFirst(messages: HeadMessage[], head: Head | undefined): HeadMessage[] {
  const urgency = (message: HeadMessage) => Number(endsParking(message, head));
  return messages.toSorted((a, b) => urgency(b) - urgency(a));
}

function endsParking(message: HeadMessage, head: Head | undefined): boolean {
  return message.type === "permit" && message.permit.id === head?.parking?.id;
}

/**
 * Turns a permit that cannot start a run into a plain timer, and gives back what it reserved. Any other message is
 * returned as it is. So is the head, unless it had to be written.
 */
export async function checkPermit(
  backend: Backend,
  message: HeadMessage,
  headAsRead: Head | undefined,
): Promise<{ message: HeadMessage; head: Head | undefined }> {
  const { table, runtime, job } = backend;
  let head = headAsRead;
  for (let tries = 0; message.type === "permit" && tries < MAX_FOLLOW_TRIES; tries++) {
    if (!endsParking(message, head)) {
      await discardPermit(backend, message, head);
      return { message: asTimer(message), head };
    }
    // The consumer that parked the head was only slow, and has written the entry since. The run must wait its turn.
    if (message.permit.atMs === SELF_ISSUED && head?.parking && (await ensureServedIfQueued(backend, head.parking))) {
      return { message: asTimer(message), head };
    }
    const state = stateOf(dueRulesAt(job, message), head, runtime.clock.now());
    if (state.name !== "waiting") break;

    // A newer event has come, and is not due yet. The head keeps its position for when it is parked again.
    const unparked = await unpark(backend, state.head);
    if (unparked) {
      await refundAll(backend, reservedBy(backend, message));
      return { message: asTimer(message), head: unparked };
    }
    head = await table.get<Head>(state.head);
  }
  return { message, head };
}

/**
 * For a permit that has not started a run: frees the slots that name it as their owner. What is only counted stays
 * reserved, since a copy of the permit may have used it.
 */
export async function discardPermit(backend: Backend, message: HeadMessage, head: Head | undefined): Promise<void> {
  if (message.type !== "permit" || isRunningWith(backend, head, message.permit)) return;
  await refundAll(
    backend,
    reservedBy(backend, message).filter(({ reservation }) => reservation.ownerId),
  );
}

/** Whether a copy of the permit has started the run that is under way. */
export function isRunningWith({ runtime }: Backend, head: Head | undefined, { id }: Permit): boolean {
  return head?.permitId === id && isLeased(head, runtime.clock.now());
}

/**
 * For a timer that finds its head parked. If the run has its entry in the wait queue, the timer is not needed. If not,
 * either a permit is on its way, or the consumer that parked the head died before it wrote the entry. So the timer
 * comes again, as a permit that has reserved nothing. That is a last resort, since it can come just ahead of a real permit
 * and waste its start. So it first allows for an entry that is being written at this moment.
 */
export async function confirmParking(
  backend: Backend,
  message: HeadMessage,
  head: Head,
  parking: Parking,
): Promise<void> {
  const { clock } = backend.runtime;
  const isQueued = () => ensureServedIfQueued(backend, parking);
  if ((await isQueued()) || (await sleep(clock, ENTRY_WRITE_MS).then(isQueued))) {
    noteStep(backend, message, { type: "timer-dropped", reason: "superseded" });
    return;
  }
  const permit = { id: parking.id, atMs: SELF_ISSUED };
  const atMs = clock.now() + PERMIT_DELIVERY_MS;
  await resend(backend, { ...asTimer(message), type: "permit", permit }, head, atMs);
}

/**
 * Parks a head in the job's schedule, or returns false if the head has changed. A head that is scheduled
 * already is parked again: that starts a new phase, so that no publisher relies on the timer which ends here.
 */
export async function scheduleRun(backend: Backend, message: HeadMessage, head: WaitingHead, untilMs: number) {
  const entry = scheduledEntry(backend, message, untilMs);
  if (!(await park(backend, head, entry.parking))) return false;
  await joinQueue(backend, message, entry);
  noteStep(backend, message, { type: "held", reason: entry.parking.reason, untilMs });
  if (head.parking) await leaveQueue(backend, head.parking);
  return true;
}

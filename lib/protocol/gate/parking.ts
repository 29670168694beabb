// What a timer does at a row that is parked or is about to be, short of running it.
import type { Backend } from "../../aws/backend.js";
import { noteStep } from "../../aws/steps.js";
import type { Ticket, Timer } from "../../format/messages.js";
import type { Head, Parking, WaitingHead } from "../../format/rows.js";
import { park } from "../head.js";
import { resend } from "../timers.js";
import { freeSlots, returnTicket } from "./admit.js";
import { isInLine, joinLine, leaveLine, spotInCalendar } from "./lines.js";

/** By then a ticket that was on its way has arrived. */
const TICKET_MS = 10_000;

/**
 * For a timer that is no ticket. A run that is in its line needs no timer. One that is not may have a ticket on its
 * way, or its consumer died before it got there, so the timer comes again as a ticket that has booked nothing.
 */
export async function checkParking(backend: Backend, timer: Timer, head: Head, parking: Parking): Promise<Head> {
  if (await isInLine(backend, parking)) noteStep(backend, timer, { type: "timer-dropped", reason: "superseded" });
  else
    await resend(
      backend,
      { ...timer, ticket: { id: parking.id, atMs: 0 } },
      head,
      backend.runtime.clock.now() + TICKET_MS,
    );
  return head;
}

/** For a ticket whose row is not due, since a newer event has come. The row keeps its place. Returns it as it now is. */
export async function unpark(
  backend: Backend,
  timer: Timer,
  head: WaitingHead,
  ticket: Ticket,
): Promise<Head | undefined> {
  const unparked = await park(backend, head, undefined);
  if (unparked) await returnTicket(backend, timer.keyId, ticket);
  return unparked ?? backend.table.get<Head>(head);
}

/** For a ticket that ends no parking. It may be the copy of one that was used, so only its slots can be given back. */
export async function dropTicket(backend: Backend, { keyId, ticket }: Timer): Promise<void> {
  if (ticket?.limits) await freeSlots(backend, keyId, ticket.demand ?? {}, ticket.id);
}

/**
 * Returns false if the row has changed. A row that is in the calendar already is parked again: that starts a new
 * phase, so no publisher relies on the timer that ends here.
 */
export async function parkInCalendar(
  backend: Backend,
  timer: Timer,
  head: WaitingHead,
  untilMs: number,
): Promise<boolean> {
  const spot = spotInCalendar(backend, untilMs);
  if (!(await park(backend, head, spot.parking))) return false;
  await joinLine(backend, timer, spot);
  noteStep(backend, timer, { type: "held", reason: "calendar", untilMs });
  if (head.parking) await leaveLine(backend, head.parking);
  return true;
}

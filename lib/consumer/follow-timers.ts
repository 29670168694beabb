// What a consumer does with a timer, by the state of its row.
import type { Backend } from "../aws/backend.js";
import { noteStep } from "../aws/steps.js";
import { lineOf, tableKey } from "../format/address.js";
import type { Timer } from "../format/messages.js";
import { FORMAT, type Head, type WaitingHead } from "../format/rows.js";
import { LEASE_MARGIN_MS } from "../job/limits.js";
import { rulesOf } from "../policies/index.js";
import { lineBackend, wakeLine } from "../protocol/gate/lines.js";
import { checkParking, dropTicket, parkInCalendar, unpark } from "../protocol/gate/parking.js";
import { PASS_LEASE_MS } from "../protocol/gate/pass.js";
import { claim, putOff } from "../protocol/head.js";
import { doubtAfter, isSuspect, presumedHead, stateOf } from "../protocol/state.js";
import { resend, waitOrGiveWay } from "../protocol/timers.js";
import { hasTimeToRun, type Invocation } from "./invocation.js";
import { runClaimed } from "./run-claimed.js";

/** Whether a row may run in this invocation, and beside others. */
export type Company = "shared" | "alone" | "stands back";

/** The timers of one row, and that row as it was seen after they had arrived. */
export interface Sighting {
  timers: Timer[];
  head: Head | undefined;
  /** It was not read. Only a claim can tell whether it is so. */
  isPresumed?: boolean;
}

const MAX_TRIES = 3;
const SOON_MS = 1000;
/** A longer wait costs less in the calendar than in timers. */
const FAR_MS = 60 * 60_000;
const SEEN_THROUGH = Symbol("seen through");

/** A lone event's row is claimed unread, unless such a claim has lately met a burst. */
export async function readHead(backend: Backend, timers: Timer[], isFirstDelivery: boolean): Promise<Sighting> {
  const { runtime, table, job } = backend;
  const [timer] = timers as [Timer];
  const lone = isFirstDelivery ? presumedHead(timer) : undefined;
  const presumed = lone && { ...tableKey(timer), format: FORMAT, ...lone };
  const { doubts } = runtime.memory;
  const doubt = doubts.get(job.name);
  if (presumed && !doubt && stateOf(rulesOf(job), presumed, runtime.clock.now()).name === "due") {
    return { timers, head: presumed, isPresumed: true };
  }
  const head = await table.get<Head>(tableKey(timer));
  if (lone && doubt) doubts.set(job.name, doubtAfter(doubts.get(job.name) ?? 0, head?.token === timer.token));
  return { timers, head };
}

export async function followTimers(invocation: Invocation, { timers, head, isPresumed }: Sighting, company: Company) {
  const line = lineOf(timers[0] as Timer);
  const backend = line === undefined ? invocation.backend : lineBackend(invocation.backend);
  // Of the copies of one timer, the last to be sent is kept, since it may be the recorded one.
  const copies = timers.toSorted((a, b) => (a.resentAtMs ?? 0) - (b.resentAtMs ?? 0));
  const urgency = ({ ticket, wake }: Timer) => (ticket && ticket.id === head?.parking?.id ? 2 : wake ? 1 : 0);
  const distinct = [...new Map(copies.map((copy) => [copy.id, copy])).values()].sort((a, b) => urgency(b) - urgency(a));

  let known: Head | undefined | typeof SEEN_THROUGH = head;
  for (const timer of distinct) {
    // A claim starts a phase in which nobody can rely on the other timers, and its own has seen the row through.
    if (known === SEEN_THROUGH) await dropTicket(backend, timer);
    else known = await follow(invocation, backend, timer, { head: known, isPresumed }, company);
  }
}

async function follow(
  invocation: Invocation,
  backend: Backend,
  arrived: Timer,
  seen: Omit<Sighting, "timers">,
  company: Company,
): Promise<Head | undefined | typeof SEEN_THROUGH> {
  const { runtime, job, table } = backend;
  const line = lineOf(arrived);
  const timer: Timer = { ...arrived, ticket: undefined, wake: undefined };
  let { head, isPresumed = false } = seen;
  const { wake } = arrived;
  let { ticket } = arrived;

  for (let tries = 0; ; tries++) {
    if (ticket && ticket.id !== head?.parking?.id) {
      await dropTicket(backend, arrived);
      ticket = undefined;
    }
    const nowMs = runtime.clock.now();
    const state = stateOf(rulesOf(job), head, nowMs);
    if (state.name === "settled")
      return noteStep(backend, timer, { type: "timer-dropped", reason: "nothing waits" }) ?? head;
    if (state.name === "parked" && !ticket) return checkParking(backend, timer, state.head, state.parking);
    if (state.name === "running") {
      // The pass under way may not have seen the room that this timer tells of.
      if (wake) await wakeLine(backend, line as string);
      return wake ? table.get<Head>(state.head) : waitOrGiveWay(backend, timer, state.head);
    }

    const isWaitingOn = state.name === "waiting" && !wake;
    const mayRun = line !== undefined || company === "alone" || (company === "shared" && !isSuspect(state.head));
    if (tries === MAX_TRIES || (!isWaitingOn && (!mayRun || !hasTimeToRun(invocation)))) {
      await resend(backend, { ...timer, ticket, wake }, state.head, nowMs + SOON_MS);
      return isPresumed ? undefined : head;
    }
    if (isWaitingOn && ticket) {
      head = await unpark(backend, timer, state.head, ticket);
    } else if (isWaitingOn) {
      if (line !== undefined || state.untilMs < nowMs + FAR_MS) return waitOrGiveWay(backend, timer, state.head);
      if (await parkInCalendar(backend, timer, state.head, state.untilMs)) return SEEN_THROUGH;
      head = await table.get<Head>(state.head);
    } else {
      const untilMs = line === undefined ? invocation.deadlineMs + LEASE_MARGIN_MS : nowMs + PASS_LEASE_MS;
      const lease = { id: runtime.newId(), untilMs };
      head = await claim(backend, state.head, lease, isPresumed);
      if (head?.lease === lease.id) {
        // A line that has been woken stays due, even if this pass is put off.
        const before = wake ? { ...state.head, dueAtMs: undefined } : state.head;
        const claimed = { timer: { ...timer, ticket, wake }, before, head: head as WaitingHead };
        if (head.token === head.claimedToken) return runClaimed(invocation, backend, claimed).then(() => SEEN_THROUGH);
        // The reply was lost, and the row has had an event since, which must have its own wait.
        head = await putOff(backend, { ...claimed, head: { ...claimed.head, token: head.claimedToken as string } });
      }
      if (isPresumed) runtime.memory.doubts.set(job.name, doubtAfter(0, false));
      isPresumed = false;
    }
  }
}

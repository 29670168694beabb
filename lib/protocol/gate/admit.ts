// A run's way through the gate: it asks for room or shows its ticket, and afterwards frees its slots.
import type { Backend } from "../../aws/backend.js";
import type { Ticket } from "../../format/messages.js";
import type { Demand } from "../../format/rows.js";
import { sleep } from "../../support/clock.js";
import { together } from "../../support/collections.js";
import type { Lease } from "../head.js";
import { changeLimits, type Ledger } from "./ledger.js";
import { type Share, sharesOf } from "./limits.js";
import { holdJob } from "./pause.js";
import { allowanceMs, type Booking, roomAtMs } from "./room.js";

export interface Request {
  keyId: string;
  demand: Demand;
  lease: Lease;
  ticket: Ticket | undefined;
  latestStartMs: number;
}

/** The limit that holds a run, and when it is expected to have room. */
export interface Refusal {
  share: Share;
  untilMs: number;
}

/** A run may start from `atMs`. Each of its rates has counted it if it starts by the time that is listed here. */
interface Grant {
  atMs: number;
  latestMs: Map<Share, number>;
}

/** A shorter wait is spent in the invocation, since a timer cannot be that exact. */
const MAX_SLEEP_MS = 2000;
/** A run whose ticket came too late has had its wait in the line, and goes behind the other tickets. */
const MAX_TICKET_SLEEP_MS = 6000;
/** For the write that books a start. */
const SLACK_MS = 50;
const MAX_ASKS = 4;
/** Past these, a line serves better than a race: it admits many in one write. */
const MAX_LOSSES = { direct: 3, ticket: 10 };

/** Resolves at a moment when every limit lets the run start, or with the reason to park it. */
export async function admit(backend: Backend, request: Request): Promise<Refusal | undefined> {
  const { clock } = backend.runtime;
  const { keyId, demand, lease, ticket } = request;
  const shares = sharesOf(backend.job, keyId, demand);
  const issued = bookedFor(backend, keyId, ticket);
  if (shares.length === 0) return undefined;

  // What the ticket has booked stays booked if it is enough, and the rest of it is given back.
  let grant: Grant = { atMs: issued.length > 0 ? (ticket?.atMs ?? 0) : 0, latestMs: new Map() };
  let spare: [Share, Booking][] = [];
  for (const [own, booking] of issued) {
    const share = shares.find(({ pk, cost }) => pk === own.pk && cost === own.cost);
    if (share?.limit.perMs) grant.latestMs.set(share, grant.atMs + allowanceMs(share.limit));
    else spare.push([own, booking]);
  }
  const giveUp = (isLost: (latestMs: number) => boolean) => {
    for (const [share, latestMs] of grant.latestMs) {
      if (!isLost(latestMs)) continue;
      spare.push([share, [latestMs + (share.limit.perMs ?? 0), share.cost]]);
      grant.latestMs.delete(share);
    }
  };

  let refusal: Refusal | undefined;
  let hasBooked = false;
  for (let asks = 0; asks < MAX_ASKS && !refusal; asks++) {
    giveUp((latestMs) => latestMs < clock.now());
    const terms = { ...request, shares, grant, hasTurn: issued.length > 0 || asks > 0, slackMs: SLACK_MS * 4 ** asks };
    const answer = await change(backend, shares, spare, (ledger) => ask(ledger, terms));
    spare = [];
    if ("share" in answer) refusal = answer;
    else {
      grant = answer;
      hasBooked = true;
      // A system timer can fire a moment early.
      while (clock.now() < grant.atMs) await sleep(clock, grant.atMs - clock.now());
      if ([...grant.latestMs.values()].every((latestMs) => clock.now() <= latestMs)) return undefined;
    }
  }
  giveUp(() => true);
  await giveBack(backend, [...spare, ...(hasBooked ? slotsOf(shares, lease.id) : [])]);
  return refusal ?? { share: shares[0] as Share, untilMs: clock.now() };
}

interface Terms extends Request {
  shares: Share[];
  grant: Grant;
  /** It has waited its turn already, so the lines are behind it. */
  hasTurn: boolean;
  slackMs: number;
}

/** Books all that the grant lacks, or nothing. */
function ask(ledger: Ledger, { shares, grant, hasTurn, slackMs, lease, latestStartMs }: Terms): Grant | Refusal {
  const { nowMs, losses } = ledger;
  const lastMs = Math.min(nowMs + (hasTurn ? MAX_TICKET_SLEEP_MS : MAX_SLEEP_MS), Math.max(nowMs, latestStartMs));
  const isHeld = (share: Share) => ledger.use(share).bookings.some(([, , id]) => id === lease.id);
  const lacking = shares.filter((share) => !grant.latestMs.has(share) && !isHeld(share));
  let atMs = Math.max(nowMs, grant.atMs);
  // The narrowest limit is named, since a run that it holds takes no room from others.
  for (const share of shares.toReversed()) {
    const use = ledger.use(share);
    const roomMs = lacking.includes(share) ? roomAtMs(use, share.limit, share.cost) : (use.heldUntilMs ?? 0);
    const isBehind = !hasTurn && use.waiters.length > 0;
    if (isBehind || roomMs > (share.limit.perMs === undefined ? nowMs : lastMs))
      return { share, untilMs: Math.max(nowMs, roomMs) };
    atMs = Math.max(atMs, roomMs);
  }
  if (lacking[0] && losses >= MAX_LOSSES[hasTurn ? "ticket" : "direct"]) return { share: lacking[0], untilMs: nowMs };

  const latestMs = new Map(grant.latestMs);
  for (const share of lacking) {
    const { perMs } = share.limit;
    const untilMs = Math.max(atMs + allowanceMs(share.limit), nowMs + slackMs);
    ledger.book(share, perMs === undefined ? [lease.untilMs, 1, lease.id] : [untilMs + perMs, share.cost]);
    if (perMs !== undefined) latestMs.set(share, untilMs);
  }
  return { atMs, latestMs };
}

/** What a ticket holds of a limit. */
export function bookingOf({ limit, cost }: Share, { id, atMs }: Pick<Ticket, "id" | "atMs">): Booking {
  return limit.perMs === undefined ? [atMs + RESERVATION_MS, 1, id] : [atMs + allowanceMs(limit) + limit.perMs, cost];
}

/** How long a slot is kept for a ticket that is on its way. */
const RESERVATION_MS = 15_000;

function bookedFor({ job }: Backend, keyId: string, ticket: Ticket | undefined): [Share, Booking][] {
  if (!ticket) return [];
  const shares = sharesOf(job, keyId, ticket.demand ?? {}).filter(({ limit }) => ticket.limits?.includes(limit.id));
  return shares.map((share) => [share, bookingOf(share, ticket)]);
}

async function giveBack(backend: Backend, spare: [Share, Booking][]): Promise<void> {
  if (spare.length > 0) await change(backend, [], spare, () => {});
}

function slotsOf(shares: Share[], id: string): [Share, Booking][] {
  return shares.flatMap((share): [Share, Booking][] => (share.limit.perMs === undefined ? [[share, [0, 1, id]]] : []));
}

/** Frees the slots that a lease or a ticket holds, if any. */
export async function freeSlots(backend: Backend, keyId: string, demand: Demand, id: string): Promise<void> {
  await giveBack(backend, slotsOf(sharesOf(backend.job, keyId, demand), id));
}

/** Gives back all that a ticket has booked. Call it only once the ticket is known never to have been used. */
export async function returnTicket(backend: Backend, keyId: string, ticket: Ticket): Promise<void> {
  await giveBack(backend, bookedFor(backend, keyId, ticket));
}

/** Holds every run that counts against the same limits: the tenant's if there are such, and else the job's. */
export async function holdAll(backend: Backend, keyId: string, demand: Demand, untilMs: number): Promise<void> {
  const shares = sharesOf(backend.job, keyId, demand).filter(({ limit }) => limit.kind !== "lock");
  const ofTenant = shares.filter(({ limit }) => limit.scope === "tenant");
  const held = ofTenant.length > 0 ? ofTenant : shares;
  if (held.length === 0) return holdJob(backend, untilMs);
  await change(backend, held, [], (ledger) => {
    for (const use of held.map(ledger.use)) use.heldUntilMs = Math.max(untilMs, use.heldUntilMs ?? 0);
  });
}

/** The runs of one process share their reads and writes, and so do not race with each other. */
function change<T>(
  backend: Backend,
  shares: Share[],
  spare: [Share, Booking][],
  step: (ledger: Ledger) => T,
): Promise<T> {
  const { runtime, wiring, job } = backend;
  return together(runtime.memory.rounds, `limits ${wiring.table} ${job.name}`, { shares, spare, step }, (changes) =>
    changeLimits(backend, async (ledger) => {
      await ledger.load(changes.flatMap((each) => [...each.shares, ...each.spare.map(([share]) => share)]));
      for (const [share, booking] of changes.flatMap((each) => each.spare)) {
        // A start is not worth a long race: that would keep the line's own pass from its write.
        if (share.limit.perMs === undefined || ledger.losses < MAX_LOSSES.ticket) ledger.unbook(share, booking);
      }
      return changes.map((each) => each.step(ledger));
    }),
  );
}

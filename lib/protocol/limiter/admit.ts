// Reserves capacity for one run at all its limits, or at none, and gives back what the run no longer needs.
import assert from "node:assert";
import type { Backend } from "../../aws/backend.js";
import type { Costs, Reservation } from "../../format/limiter-rows.js";
import type { HeadMessage, Permit } from "../../format/messages.js";
import { sleep } from "../../support/clock.js";
import { together } from "../../support/collections.js";
import type { Lease } from "../lease.js";
import { allowanceMs, capacityAtMs } from "./capacity.js";
import { changeLimits, type LimitStore } from "./limit-store.js";
import { type Charge, chargesOf } from "./limits.js";
import { holdJob } from "./pause.js";

export interface AdmitRequest {
  /** The message that started the run. If it is a permit, its reservations are used. */
  message: HeadMessage;
  costs: Costs;
  lease: Lease;
  /** The run must not wait in its invocation past this time. */
  latestStartMs: number;
}

/** The limit that refuses a run, and when it is expected to have capacity. */
export interface Refusal {
  type: "refusal";
  charge: Charge;
  untilMs: number;
}

/** A run may start from `atMs`. */
interface Grant {
  type: "grant";
  atMs: number;
  /** For each rate that has a reservation for the run: the latest start that the reservation covers. */
  latestMs: Map<Charge, number>;
}

interface Reserved {
  charge: Charge;
  reservation: Reservation;
}

/** A wait for a rate that is shorter than this is spent in the invocation, since a timer cannot be that exact. */
const MAX_SLEEP_MS = 2000;
/** A run whose permit came too late has had its wait in the queue. It sleeps longer, to go behind the other permits. */
const MAX_SLEEP_WITH_PERMIT_MS = 6000;
/** The time that is allowed for the write which reserves a start. It is four times as long at each further try. */
const WRITE_MS = 50;
const MAX_TRIES = 4;
/** After so many lost races, a wait queue serves better than racing on: its dispatcher admits many runs in one write. */
const MAX_LOST_RACES = { withoutPermit: 3, withPermit: 10 };
/** How long a slot is kept for a permit that is on its way. */
const PERMIT_SLOT_MS = 15_000;

/** Resolves at a moment when every limit lets the run start, or with the refusal for which the run must be parked. */
export async function admit(backend: Backend, request: AdmitRequest): Promise<Refusal | undefined> {
  const { clock } = backend.runtime;
  const { message, costs, lease } = request;
  const charges = chargesOf(backend.job, message.keyId, costs);
  const [widest] = charges;
  if (!widest) return undefined;

  // A permit's reservation at a rate is used if it has the right cost. The rest is refunded: a slot is taken anew,
  // in the name of the lease.
  const byPermit = reservedFor(backend, message);
  const permitAtMs = message.type === "permit" && byPermit.length > 0 ? message.permit.atMs : 0;
  let grant: Grant = { type: "grant", atMs: permitAtMs, latestMs: new Map() };
  let unused: Reserved[] = [];
  for (const reserved of byPermit) {
    const charge = charges.find(({ pk, cost }) => pk === reserved.charge.pk && cost === reserved.charge.cost);
    if (charge?.limit.perMs) grant.latestMs.set(charge, grant.atMs + allowanceMs(charge.limit));
    else unused.push(reserved);
  }

  /** Takes out of the grant the reservations that cover no start from `fromMs` on. */
  function dropReservationsBefore(fromMs: number): void {
    for (const [charge, latestMs] of grant.latestMs) {
      if (latestMs >= fromMs) continue;
      unused.push({ charge, reservation: rateReservation(charge, latestMs) });
      grant.latestMs.delete(charge);
    }
  }

  let refusal: Refusal | undefined;
  let hasSlots = false;
  for (let tries = 0; tries < MAX_TRIES && !refusal; tries++) {
    dropReservationsBefore(clock.now());
    const terms = {
      ...request,
      charges,
      grant,
      hasWaited: byPermit.length > 0 || tries > 0,
      writeMs: WRITE_MS * 4 ** tries,
    };
    const answer = await changeTogether(backend, charges, unused, (store) => reserveAll(store, terms));
    unused = [];
    if (answer.type === "refusal") refusal = answer;
    else {
      grant = answer;
      hasSlots = true;
      // A system timer can fire a moment early.
      while (clock.now() < grant.atMs) await sleep(clock, grant.atMs - clock.now());
      if ([...grant.latestMs.values()].every((latestMs) => clock.now() <= latestMs)) return undefined;
    }
  }
  dropReservationsBefore(Infinity);
  await refundAll(backend, [...unused, ...(hasSlots ? slotsOf(charges, lease.id) : [])]);
  return refusal ?? { type: "refusal", charge: widest, untilMs: clock.now() };
}

interface Terms extends AdmitRequest {
  charges: Charge[];
  grant: Grant;
  /** The run has had its turn already, so it need not go behind the wait queues. */
  hasWaited: boolean;
  writeMs: number;
}

/** Reserves all that the grant lacks, or nothing. */
function reserveAll(store: LimitStore, terms: Terms): Grant | Refusal {
  const { charges, grant, hasWaited, writeMs, lease, latestStartMs } = terms;
  const { nowMs, lostRaces } = store;
  const maxSleepMs = hasWaited ? MAX_SLEEP_WITH_PERMIT_MS : MAX_SLEEP_MS;
  const sleepsUntilMs = Math.min(nowMs + maxSleepMs, Math.max(nowMs, latestStartMs));
  const hasSlot = (charge: Charge) =>
    store.stateOf(charge).reservations.some((other) => other.kind === "slot" && other.ownerId === lease.id);
  const lacking = charges.filter((charge) => !grant.latestMs.has(charge) && !hasSlot(charge));

  let atMs = Math.max(nowMs, grant.atMs);
  // The narrowest limit that refuses is the one that is named, since a run that waits there takes nothing from others.
  for (const charge of charges.toReversed()) {
    const { limit, cost } = charge;
    const state = store.stateOf(charge);
    const capacityMs = lacking.includes(charge) ? capacityAtMs(state, limit, cost) : (state.heldUntilMs ?? 0);
    const isBehindOthers = !hasWaited && state.waiters.length > 0;
    if (isBehindOthers || capacityMs > (limit.perMs === undefined ? nowMs : sleepsUntilMs)) {
      return { type: "refusal", charge, untilMs: Math.max(nowMs, capacityMs) };
    }
    atMs = Math.max(atMs, capacityMs);
  }
  if (lacking[0] && lostRaces >= MAX_LOST_RACES[hasWaited ? "withPermit" : "withoutPermit"]) {
    return { type: "refusal", charge: lacking[0], untilMs: nowMs };
  }

  const latestMs = new Map(grant.latestMs);
  for (const charge of lacking) {
    if (charge.limit.perMs === undefined) store.reserve(charge, slotReservation(lease.id, lease.untilMs));
    else {
      const startByMs = Math.max(atMs + allowanceMs(charge.limit), nowMs + writeMs);
      store.reserve(charge, rateReservation(charge, startByMs));
      latestMs.set(charge, startByMs);
    }
  }
  return { type: "grant", atMs, latestMs };
}

function rateReservation({ limit, cost }: Charge, latestStartMs: number): Reservation {
  assert(limit.perMs !== undefined, "only a rate has a span");
  return { kind: "rate", untilMs: latestStartMs + limit.perMs, cost };
}

const slotReservation = (ownerId: string, untilMs: number): Reservation => ({
  kind: "slot",
  untilMs,
  cost: 1,
  ownerId,
});

/** What a permit reserves at one limit. */
export function reservationOf(charge: Charge, { id, atMs }: Permit): Reservation {
  return charge.limit.perMs === undefined
    ? slotReservation(id, atMs + PERMIT_SLOT_MS)
    : rateReservation(charge, atMs + allowanceMs(charge.limit));
}

/** What the message has reserved, if it is a permit, at the limits that the job still has. */
function reservedFor({ job }: Backend, message: HeadMessage): Reserved[] {
  if (message.type !== "permit" || !message.permit.reserved) return [];
  const { limitIds, costs } = message.permit.reserved;
  return chargesOf(job, message.keyId, costs)
    .filter(({ limit }) => limitIds.includes(limit.id))
    .map((charge) => ({ charge, reservation: reservationOf(charge, message.permit) }));
}

function slotsOf(charges: Charge[], ownerId: string): Reserved[] {
  const slots = charges.filter(({ limit }) => limit.perMs === undefined);
  return slots.map((charge) => ({ charge, reservation: slotReservation(ownerId, 0) }));
}

async function refundAll(backend: Backend, unused: Reserved[]): Promise<void> {
  if (unused.length > 0) await changeTogether(backend, [], unused, () => {});
}

/** Frees the slots that a lease or a permit owns, if any. It is safe to repeat. */
export async function freeSlots(backend: Backend, keyId: string, costs: Costs, ownerId: string): Promise<void> {
  await refundAll(backend, slotsOf(chargesOf(backend.job, keyId, costs), ownerId));
}

/** If the message is a permit, refunds all that it reserved. Call it only if no run can have used that permit. */
export async function refundPermit(backend: Backend, message: HeadMessage): Promise<void> {
  await refundAll(backend, reservedFor(backend, message));
}

/**
 * Holds every run that counts against the same limits: the tenant's limits if there are such, and otherwise all of the
 * job's. A job with no limit is held as a whole.
 */
export async function holdLimits(backend: Backend, keyId: string, costs: Costs, untilMs: number): Promise<void> {
  const charges = chargesOf(backend.job, keyId, costs).filter(({ limit }) => limit.kind !== "lock");
  const ofTenant = charges.filter(({ limit }) => limit.scope === "tenant");
  const held = ofTenant.length > 0 ? ofTenant : charges;
  if (held.length === 0) return holdJob(backend, untilMs);
  await changeTogether(backend, held, [], (store) => {
    for (const state of held.map(store.stateOf)) state.heldUntilMs = Math.max(untilMs, state.heldUntilMs ?? 0);
  });
}

/** Refunds `unused`, and calls `plan`. The runs of one process share the reads and writes, and so do not race. */
function changeTogether<T>(
  backend: Backend,
  charges: Charge[],
  unused: Reserved[],
  plan: (store: LimitStore) => T,
): Promise<T> {
  const { runtime, wiring, job } = backend;
  return together(
    runtime.memory.sharedCalls,
    `limits ${wiring.table} ${job.name}`,
    { charges, unused, plan },
    (changes) =>
      changeLimits(backend, async (store) => {
        await store.load(changes.flatMap((each) => [...each.charges, ...each.unused.map(({ charge }) => charge)]));
        for (const { charge, reservation } of changes.flatMap((each) => each.unused)) {
          // The refund of one start is not worth a long race, which would keep the dispatcher from its own write.
          if (reservation.kind === "slot" || store.lostRaces < MAX_LOST_RACES.withPermit)
            store.refund(charge, reservation);
        }
        return changes.map((each) => each.plan(store));
      }),
  );
}

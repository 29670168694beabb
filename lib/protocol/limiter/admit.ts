// Reserves capacity for one claimed run at all its limits, or at none, and gives back what the run no longer needs.
import type { Backend } from "../../aws/backend.js";
import type { HeadMessage } from "../../format/messages.js";
import { sleep } from "../../support/clock.js";
import { together } from "../../support/collections.js";
import type { Lease } from "../lease.js";
import { allowanceMs, reservationOf } from "./capacity.js";
import { LimitStore, type Reserved, type RunReservations } from "./limit-store.js";
import { type Charge, chargesOf, isSlots, widthOf } from "./limits.js";
import type { RunRequirements } from "./run-requirements.js";
import { startTimeOf } from "./start-time.js";
import { obstaclesOf, waitersInTheWay } from "./waiters.js";

export interface AdmitRequest {
  /** The message that started the run. If it is a permit, its reservations are used. */
  message: HeadMessage;
  requirements: RunRequirements;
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

/** The run may start now. It must give back its `slots` when it ends. */
export interface Grant {
  type: "grant";
  slots: Reserved[];
}

/** A wait for a rate that is shorter than this is spent in the invocation, since a timer cannot be that exact. */
const MAX_SLEEP_MS = 2000;
/** A run whose permit came too late has had its wait in the queue. It sleeps longer, to go behind the other permits. */
const MAX_SLEEP_WITH_PERMIT_MS = 6000;
/** The time that is allowed for the write which reserves a start. It is four times as long at each further try. */
const WRITE_MS = 50;
const MAX_TRIES = 4;
/** After so many lost races, a wait queue serves better than racing on: the dispatcher admits many runs in one write. */
const MAX_LOST_RACES = { withoutPermit: 3, withPermit: 10 };

/** Resolves at a moment when every limit lets the run start, or with the refusal for which the run must be parked. */
export async function admit(backend: Backend, request: AdmitRequest): Promise<Grant | Refusal> {
  const { clock } = backend.runtime;
  const { message, requirements, lease } = request;
  const charges = chargesOf(backend.job, message.keyId, requirements.costs);
  let reserved = reservedBy(backend, message);
  const hasPermit = reserved.length > 0;
  let atMs = hasPermit && message.type === "permit" ? message.permit.atMs : 0;

  /** A slot must last as long as the lease, and a start at a rate must have the run's cost and not have passed. */
  const isUsable = ({ charge: { pk, limit, cost }, reservation: { untilMs } }: Reserved) =>
    charges.some((charge) => charge.pk === pk && charge.cost === cost) &&
    untilMs >= (limit.perMs === undefined ? lease.untilMs : clock.now() + limit.perMs);
  const lackingOf = () => charges.filter(({ pk }) => !reserved.some((each) => each.charge.pk === pk && isUsable(each)));

  let refusal: Refusal | undefined;
  try {
    for (let tries = 0; !refusal; tries++) {
      // A system timer can fire a moment early.
      while (lackingOf().length === 0 && clock.now() < atMs) await sleep(clock, atMs - clock.now());
      const lacking = lackingOf();
      const [firstLacking] = lacking;
      if (!firstLacking && reserved.every(isUsable)) return { type: "grant", slots: reserved.filter(isSlot) };
      if (firstLacking && tries >= MAX_TRIES) refusal = { type: "refusal", charge: firstLacking, untilMs: clock.now() };
      else {
        const unusable = reserved.filter((each) => !isUsable(each));
        reserved = reserved.filter((each) => !unusable.includes(each));
        const asked = { ...request, atMs, mayPassWaiters: hasPermit || tries > 0, writeMs: WRITE_MS * 4 ** tries };
        const answer = await changeTogether(backend, lacking, unusable, (store) =>
          book(backend, store, lacking, asked),
        );
        if ("type" in answer) refusal = answer;
        else {
          reserved.push(...answer.reserved.values());
          atMs = answer.atMs;
          if (answer.hasFailed && !asked.mayPassWaiters) refusal = refusalAtWidest(lacking, clock.now());
        }
      }
    }
  } catch (error) {
    // A slot may have been stored without our knowing.
    const slots = charges.filter(({ limit }) => isSlots(limit));
    const unsure = slots.map((charge) => ({ charge, reservation: { untilMs: 0, cost: 1, ownerId: lease.id } }));
    await refundAll(backend, [...reserved, ...unsure]).catch(() => {});
    throw error;
  }
  await refundAll(backend, reserved);
  return refusal;
}

const isSlot = ({ charge }: Reserved): boolean => isSlots(charge.limit);

/** For a run that has lost its races, which are most likely at the limit that the most runs share. */
function refusalAtWidest(charges: Charge[], untilMs: number): Refusal {
  return { type: "refusal", charge: charges.reduce((a, b) => (widthOf(b.limit) > widthOf(a.limit) ? b : a)), untilMs };
}

interface ReserveRequest extends AdmitRequest {
  /** The run has reservations that start no earlier. */
  atMs: number;
  /** The run has a permit, or has reserved once and is trying again. It need not go behind those that wait. */
  mayPassWaiters: boolean;
  writeMs: number;
}

/** Reserves all the charges, or none. */
function book(
  { runtime, job }: Backend,
  store: LimitStore,
  charges: Charge[],
  asked: ReserveRequest,
): RunReservations | Refusal {
  const { requirements, mayPassWaiters, writeMs, lease, latestStartMs } = asked;
  const nowMs = runtime.clock.now();
  for (const charge of charges) noteSize(store, charge, requirements);

  const needs = charges.map((charge) => {
    const state = store.stateOf(charge);
    const ahead = mayPassWaiters ? [] : waitersInTheWay(state, job.name, nowMs);
    return { charge, state, ...obstaclesOf(state, charge.limit, { job: job.name, cost: charge.cost }, ahead) };
  });
  const earliestMs = Math.max(nowMs, asked.atMs);
  const sleepsUntilMs = Math.min(nowMs + (mayPassWaiters ? MAX_SLEEP_WITH_PERMIT_MS : MAX_SLEEP_MS), latestStartMs);
  const latestMs = Math.max(earliestMs, sleepsUntilMs);
  const start = startTimeOf(needs, { nowMs, earliestMs, latestMs, mayIdle: mayPassWaiters });
  if (start.type === "blocked") {
    return { type: "refusal", charge: start.charge, untilMs: Math.max(nowMs, start.capacityMs) };
  }

  const maxLostRaces = MAX_LOST_RACES[mayPassWaiters ? "withPermit" : "withoutPermit"];
  const reservations: RunReservations = { atMs: start.atMs, maxLostRaces, reserved: new Map() };
  for (const charge of charges) {
    const startByMs = Math.max(start.atMs + allowanceMs(charge.limit), nowMs + writeMs);
    store.reserve(
      reservations,
      charge,
      reservationOf(charge, { untilMs: lease.untilMs, ownerId: lease.id }, startByMs),
    );
  }
  return reservations;
}

/** For a run that will not ask its limits, or whose permit was issued for an older event. */
export async function tellSizes(backend: Backend, keyId: string, requirements: RunRequirements): Promise<void> {
  const charges = chargesOf(backend.job, keyId, requirements.costs).filter(
    ({ limit }) => limit.id in requirements.sizes,
  );
  if (charges.length === 0) return;
  await changeTogether(backend, charges, [], (store) => {
    for (const charge of charges) noteSize(store, charge, requirements);
  });
}

/**
 * The tenant's newest event may be one of another group, which only the limits' rows know of. A run of several events must
 * be cut to that size, so this reads the rows of the limits that both follow the event and count a cost.
 */
export async function sizesInForce(
  backend: Backend,
  keyId: string,
  requirements: RunRequirements,
): Promise<RunRequirements["sizes"]> {
  const { job } = backend;
  const charges = chargesOf(job, keyId, requirements.costs).filter(
    ({ limit }) => limit.hasCost && limit.id in requirements.sizes,
  );
  const sizes = { ...requirements.sizes };
  if (charges.length === 0) return sizes;
  const store = new LimitStore(backend);
  await store.load(charges);
  for (const charge of charges) {
    const { eventSize } = store.stateOf(charge);
    if (eventSize && eventSize.atMs > requirements.sizesAtMs) sizes[charge.limit.id] = eventSize.size;
  }
  return sizes;
}

/** A limit that follows the event has the size of the tenant's newest one, also if that event must wait. */
function noteSize(store: LimitStore, charge: Charge, { sizes, sizesAtMs }: RunRequirements): void {
  const size = sizes[charge.limit.id];
  if (size === undefined) return;
  store.edit(charge, (state) => {
    if (sizesAtMs >= (state.eventSize?.atMs ?? 0)) state.eventSize = { size, atMs: sizesAtMs };
  });
}

/** What the message has reserved, if it is a permit, at the limits that the job still has. */
export function reservedBy({ job }: Backend, message: HeadMessage): Reserved[] {
  if (message.type !== "permit" || !message.permit.reserved) return [];
  const { id, atMs, reserved } = message.permit;
  return chargesOf(job, message.keyId, reserved.costs).flatMap((charge) => {
    const { limit } = charge;
    const slot = reserved.slots?.[limit.id];
    if (slot) return { charge, reservation: slot };
    if (!reserved.limitIds.includes(limit.id)) return [];
    // A permit of release 0.2 lists its slots among the rates, and owns them by its id.
    return { charge, reservation: reservationOf(charge, { untilMs: 0, ownerId: id }, atMs + allowanceMs(limit)) };
  });
}

export async function refundAll(backend: Backend, reserved: Reserved[]): Promise<void> {
  if (reserved.length > 0) await changeTogether(backend, [], reserved, () => {});
}

/** Refunds `unused`, and calls `plan`. The runs of one process share the reads and writes, and so do not race. */
function changeTogether<T>(
  backend: Backend,
  charges: Charge[],
  unused: Reserved[],
  plan: (store: LimitStore) => T,
): Promise<T> {
  const { runtime, wiring, job } = backend;
  const id = `limits ${wiring.table} ${job.name}`;
  return together(runtime.memory.sharedCalls, id, { charges, unused, plan }, async (changes) => {
    const store = new LimitStore(backend);
    const allUnused = changes.flatMap((change) => change.unused);
    await store.load([...changes.flatMap((change) => change.charges), ...allUnused.map(({ charge }) => charge)]);
    for (const reserved of allUnused) store.refund(reserved);
    const results = changes.map((change) => change.plan(store));
    await store.commit();
    return results;
  });
}

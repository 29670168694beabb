// All that a consumer asks of the limiter between a claim and the end of its run.
import { type Backend, withBriefRetries } from "../../aws/backend.js";
import { logProblem } from "../../aws/log.js";
import { noteStep } from "../../aws/steps.js";
import { SET_ROW } from "../../format/address.js";
import { type Claim, unclaim } from "../lease.js";
import { sendFollowUp } from "../timers.js";
import { admit, refundAll, reservedBy, sizesInForce, tellSizes } from "./admit.js";
import { entryAtHold, entryAtJobHold, entryAtLimit, type NewEntry } from "./entries.js";
import { checkHold, type HoldScope, JOB_SCOPES, scopesOfAll, scopesOfRun, setHold } from "./holds.js";
import {
  type EventRequirements,
  eventsOfFirstTenant,
  type RunRequirements,
  requirementsOfFirst,
  withFurtherEvents,
  withNewestSizes,
} from "./run-requirements.js";
import { joinQueue, leaveQueue } from "./wait-queue.js";

/** For a head that was claimed without its permit, as a scheduled run is after a flush: its entry is still there. */
export async function leaveQueueIfUnpermitted(backend: Backend, { message, before }: Claim): Promise<void> {
  if (before.parking && message.type !== "permit") await leaveQueue(backend, before.parking);
}

/** Refuses the run if its whole job is paused or held. It needs no event for that, so none has to be read. */
export async function refuseIfJobHeld(backend: Backend, claim: Claim): Promise<Refused | undefined> {
  const hold = await checkHold(backend, JOB_SCOPES);
  if (!hold) return undefined;
  await declineRun(backend, claim);
  return { type: "refused", entry: entryAtJobHold(backend, claim.head, hold) };
}

/** Which other runs a `retryAfter` holds. */
export interface Others {
  all: boolean;
  bucket?: string;
}

/** A run that every limit lets start now. */
export interface Admitted {
  type: "admitted";
  /** When its wait in a wait queue ended, or 0 if it had none. */
  permittedAtMs: number;
  /** Resolves to whether a hold was stored, which then holds this run too. It never rejects. */
  holdOthers(others: Others, untilMs: number): Promise<boolean>;
  /** Call it once the handler has stopped. It never rejects: a slot that is not freed ends with the lease. */
  freeSlots(): Promise<void>;
}

export interface Refused {
  type: "refused";
  entry: NewEntry;
}

/** Asks the job's holds and limits for a run. It may sleep for a rate, until `latestStartMs` at most. */
export async function admitRun(
  backend: Backend,
  claim: Claim,
  { requirements, latestStartMs }: { requirements: RunRequirements; latestStartMs: number },
): Promise<Admitted | Refused> {
  const { job, runtime } = backend;
  const { message, lease, before, head } = claim;
  const permit = message.type === "permit" ? message.permit : undefined;
  const hold = await checkHold(withBriefRetries(backend), scopesOfRun(job, requirements));
  // A permit's reservations spare the run a write to its limits, which must still learn of an event that came meanwhile.
  const hasNewerEvent = permit?.reserved && (before.openedBy !== undefined || before.token !== head.token);
  if (hold || hasNewerEvent) await tellSizes(withBriefRetries(backend), message.keyId, requirements);
  if (hold) {
    await declineRun(backend, claim);
    return { type: "refused", entry: entryAtHold(backend, head, requirements, hold) };
  }
  const answer = await admit(withBriefRetries(backend), { message, requirements, lease, latestStartMs });
  if (answer.type === "refusal")
    return { type: "refused", entry: entryAtLimit(backend, message, head, requirements, answer) };

  const onlyLog = (error: unknown) =>
    logProblem(runtime, "WARN", "A limit could not be told of a run's end", { job: job.name, error });
  return {
    type: "admitted",
    permittedAtMs: permit?.atMs ?? 0,
    async holdOthers({ all, bucket }, untilMs) {
      const ofBucket: HoldScope[] = bucket === undefined ? [] : [{ reason: "retryAfter", bucket }];
      const scopes = [...(all ? scopesOfAll(job, requirements) : []), ...ofBucket];
      const holding = Promise.all(scopes.map((scope) => setHold(withBriefRetries(backend), { ...scope, untilMs })));
      return ((await holding.catch(onlyLog))?.length ?? 0) > 0;
    },
    freeSlots: () => refundAll(withBriefRetries(backend), answer.slots).catch(onlyLog),
  };
}

/** Decides how many of the events the run takes, and what they ask of the limits together. */
export async function runRequirementsOf(
  backend: Backend,
  { message, head }: Claim,
  eventRequirements: EventRequirements[],
): Promise<RunRequirements> {
  const { job, runtime } = backend;
  const ofEvents = eventsOfFirstTenant(eventRequirements);
  const own = requirementsOfFirst(ofEvents);
  const ofFirst = message.row === SET_ROW ? withNewestSizes(own, head, runtime.clock.now()) : own;
  const further = ofEvents.slice(1);
  if (further.length === 0) return ofFirst;
  const sizes = await sizesInForce(withBriefRetries(backend), message.keyId, ofFirst);
  const reserved = message.type === "permit" ? message.permit.reserved?.costs : undefined;
  return withFurtherEvents(job, ofFirst, { further, sizes, reserved });
}

/** For a claim that will not reach the handler: gives back what was reserved for its run. */
export function declineRun(backend: Backend, { message }: Claim): Promise<void> {
  return refundAll(withBriefRetries(backend), reservedBy(backend, message));
}

/** Ends the claim, and leaves the run waiting in a wait queue. */
export async function parkClaimed(backend: Backend, claim: Claim, entry: NewEntry): Promise<void> {
  const { parking, position } = entry;
  const after = await unclaim(backend, claim, { parking, position });
  // The lease had run out, or the head has been claimed again since.
  if (after?.parking?.id !== parking.id) return sendFollowUp(backend, claim.message, after);
  await joinQueue(backend, claim.message, entry);
  noteStep(backend, claim.message, { type: "held", reason: parking.reason, untilMs: parking.untilMs });
}

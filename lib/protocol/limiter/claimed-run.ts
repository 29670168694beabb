// All that a consumer asks of the limiter between a claim and the end of its run.
import { type Backend, withBriefRetries } from "../../aws/backend.js";
import { logProblem } from "../../aws/log.js";
import { noteStep } from "../../aws/steps.js";
import type { Costs } from "../../format/limiter-rows.js";
import type { Job } from "../../job/define-job.js";
import { type Claim, unclaim } from "../lease.js";
import { sendFollowUp } from "../timers.js";
import { admit, freeSlots, holdLimits, refundPermit } from "./admit.js";
import { fitCosts } from "./limits.js";
import { checkStop } from "./pause.js";
import { entryAtLimit, entryAtStop, joinQueue, leaveQueue, type NewEntry } from "./wait-queue.js";

/** The first step after a claim. Returns the entry with which to park the run, if its job is paused or held. */
export async function entryIfStopped(
  backend: Backend,
  { message, before, head }: Claim,
): Promise<NewEntry | undefined> {
  // The head was claimed without its permit, as a scheduled run is after a flush, so its entry is still there.
  if (before.parking && message.type !== "permit") await leaveQueue(backend, before.parking);
  const stop = await checkStop(backend);
  if (!stop) return undefined;
  await refundPermit(backend, message);
  return entryAtStop(backend, head, stop);
}

/** A run that every limit lets start now. */
export interface Admitted {
  type: "admitted";
  /** How many of the events fit the limits. */
  size: number;
  /** When its wait in a wait queue ended, or 0 if it had none. */
  permittedAtMs: number;
  /** Holds every run that counts against the same limits. It never rejects. */
  holdAll(untilMs: number): Promise<void>;
  /** Call it once the handler has stopped. It never rejects: a slot that is not freed ends with the lease. */
  freeSlots(): Promise<void>;
}

export interface Refused {
  type: "refused";
  entry: NewEntry;
}

/** Asks the job's limits for a run of events with these costs. It may sleep for a rate, until `latestStartMs` at most. */
export async function admitRun(
  backend: Backend,
  job: Job,
  { message, lease, head }: Claim,
  { costsOfEvents, latestStartMs }: { costsOfEvents: Costs[]; latestStartMs: number },
): Promise<Admitted | Refused> {
  const permit = message.type === "permit" ? message.permit : undefined;
  const { costs, size } = fitCosts(job, costsOfEvents, permit?.reserved?.costs);
  const onlyLog = (error: unknown) =>
    logProblem(backend.runtime, "WARN", "A limit could not be told of a run's end", { job: job.name, error });
  const admitted: Admitted = {
    type: "admitted",
    size,
    permittedAtMs: permit?.atMs ?? 0,
    holdAll: (untilMs) => holdLimits(withBriefRetries(backend), message.keyId, costs, untilMs).catch(onlyLog),
    freeSlots: () => freeSlots(withBriefRetries(backend), message.keyId, costs, lease.id).catch(onlyLog),
  };
  try {
    const refusal = await admit(withBriefRetries(backend), { message, costs, lease, latestStartMs });
    return refusal ? { type: "refused", entry: entryAtLimit(backend, message, head, costs, refusal) } : admitted;
  } catch (error) {
    await admitted.freeSlots();
    throw error;
  }
}

/** For a claim that finds no event for the handler: gives back what was reserved for its run. */
export function declineRun(backend: Backend, { message }: Claim): Promise<void> {
  return refundPermit(withBriefRetries(backend), message);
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

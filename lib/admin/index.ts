import type { Job } from "../job/define-job.js";
import { connect } from "../producer/offer.js";
import { invalidArgument, quote } from "../support/errors.js";
import { type CancelOptions, type CancelResult, cancel as cancelKey } from "./cancel.js";
import { type Drained, type DrainOptions, drainLeftover as drain } from "./drain.js";
import { type FlushResult, flush as flushKey } from "./flush.js";
import { type Inspection, type InspectOptions, inspect as inspectKey } from "./inspect.js";
import * as left from "./leftovers.js";
import * as letters from "./letters.js";
import { checkOptions, type Key, type KeyOptions, type LongWork } from "./options.js";
import { rejected as listRejected, type RejectedOptions, type RejectedRecords } from "./rejected.js";
import { type JobRepair, type RepairOptions, repair as repairJobs } from "./repair.js";
import { type JobStatus, status as statusOfJobs } from "./status.js";

export type { CancelOptions, CancelResult } from "./cancel.js";
export type { Drained, DrainOptions } from "./drain.js";
export type { FlushResult } from "./flush.js";
export type { Inspection, InspectOptions, WaitingEvent } from "./inspect.js";
export type { Leftover, LeftoverQueue } from "./leftovers.js";
export type { DeadOptions, Letter, LetterOutcome, Letters, RedriveOptions } from "./letters.js";
export type { Key, KeyOptions, LongWork, Progress } from "./options.js";
export type { RejectedOptions, RejectedRecord, RejectedRecords } from "./rejected.js";
export type { JobRepair, RepairOptions } from "./repair.js";
export type { JobStatus } from "./status.js";
export type { Reason } from "./waits.js";

const LONG_WORK = ["onProgress", "signal"] as const;
const LISTING = ["limit", "payloads", ...LONG_WORK] as const;

/** Counts what is waiting, overdue, running and dead. It scans the table once, however many jobs it is given. */
export async function status(jobs: Job | readonly Job[], options: LongWork = {}): Promise<JobStatus[]> {
  checkOptions("status", options, [...LONG_WORK]);
  return statusOfJobs(connectAll(jobs, "status"), options);
}

/** Says why a key's events wait, and until when. */
export async function inspect(job: Job, key?: Key, options: InspectOptions = {}): Promise<Inspection> {
  checkOptions("inspect", options, ["group", "payloads"]);
  return inspectKey(connectKey(job, key, "inspect"), key, options);
}

/** Makes a waiting key due now. It breaks no rate limit, and overlaps no run. */
export async function flush(job: Job, key?: Key, options: KeyOptions = {}): Promise<FlushResult> {
  checkOptions("flush", options, ["group"]);
  return flushKey(connectKey(job, key, "flush"), key, options);
}

/** Drops what waits for a key. An event that is published meanwhile stays. */
export async function cancel(job: Job, key?: Key, options: CancelOptions = {}): Promise<CancelResult> {
  checkOptions("cancel", options, ["group", "all"]);
  return cancelKey(connectKey(job, key, "cancel"), key, options);
}

/** Gives waiting rows new timers, as is needed after a queue was purged. It is safe at any time. */
export async function repair(jobs: Job | readonly Job[], options: RepairOptions = {}): Promise<JobRepair[]> {
  checkOptions("repair", options, ["overdueOnly", "dryRun", ...LONG_WORK]);
  return repairJobs(connectAll(jobs, "repair"), options);
}

/** Lists dead letters with their errors, and leaves them in their queue. */
export async function dead(job: Job, options: letters.DeadOptions = {}): Promise<letters.Letters> {
  checkOptions("dead", options, ["key", ...LISTING]);
  return letters.dead(connect(job, "dead"), options);
}

/** Sends dead letters through the job's policy again. None replaces a newer event, or runs after one replaced it. */
export async function redrive(job: Job, options: letters.RedriveOptions = {}): Promise<letters.Letters> {
  checkOptions("redrive", options, ["key", "dryRun", ...LISTING]);
  return letters.redrive(connect(job, "redrive"), options);
}

/** Lists the records that the producer of this job's app could not publish, whichever job they were for. */
export async function rejected(job: Job, options: RejectedOptions = {}): Promise<RejectedRecords> {
  checkOptions("rejected", options, [...LISTING]);
  return listRejected(connect(job, "rejected"), options);
}

/** Lists what removed or renamed jobs left behind in this job's app. It scans the table. */
export async function leftovers(job: Job, options: LongWork = {}): Promise<left.Leftover[]> {
  checkOptions("leftovers", options, [...LONG_WORK]);
  return left.leftovers(connect(job, "leftovers"), options);
}

/** Hands the events of the leftover `name` to this job's app. It can be repeated. */
export async function drainLeftover(job: Job, name: string, options: DrainOptions = {}): Promise<Drained> {
  const { publish: _, ...work } = options;
  checkOptions("drainLeftover", work, [...LONG_WORK]);
  return drain(connect(job, "drainLeftover"), name, options);
}

/** Deletes the rows and queues of the leftover `name`, with their events. */
export async function clearLeftover(job: Job, name: string, options: LongWork = {}): Promise<left.Leftover> {
  checkOptions("clearLeftover", options, [...LONG_WORK]);
  return left.clearLeftover(connect(job, "clearLeftover"), name, options);
}

function connectAll(jobs: Job | readonly Job[], caller: string) {
  return [...new Set([jobs].flat())].map((job) => connect(job, caller));
}

function connectKey(job: Job, key: Key | undefined, caller: string) {
  const backend = connect(job, caller);
  checkOptions(caller, { key }, ["key"]);
  if (key === undefined && job.key && !job.batched)
    throw invalidArgument(`${caller}: job ${quote(job.name)} has keys. Pass one.`);
  return backend;
}

// The JSON in which other languages, and the outbox, say what `publish` and `cancel` do.
import * as v from "valibot";
import type { Job } from "../job/define-job.js";
import { jobsByName } from "../job/job-set.js";
import type { SourceTime } from "../policies/order.js";
import { DebounceForError, invalidArgument, quote } from "../support/errors.js";
import { connect, makeOffer, type Offer } from "./offer.js";

const Publish = v.strictObject({ job: v.string(), payload: v.unknown() });

/** Checks a list of jobs. Any one of them leads to the app's table and queues. */
export function readJobs(jobs: Iterable<Job>, caller: string): { byName: Map<string, Job>; anyJob: Job } {
  const byName = jobsByName(jobs, caller);
  const [anyJob] = byName.values();
  if (!anyJob) throw invalidArgument(`${caller} got no jobs. Pass at least one.`);
  return { byName, anyJob };
}

export async function offerOf(jobs: Map<string, Job>, input: unknown, sent?: SourceTime): Promise<Offer> {
  const record = readRecord(input);
  const job = jobs.get(record.job);
  if (!job) {
    const known = [...jobs.keys()].join(", ");
    throw new DebounceForError("UNKNOWN_JOB", `There is no job ${quote(record.job)}. Use one of: ${known}.`);
  }
  return makeOffer(connect(job, "The producer"), job, record.payload, sent);
}

function readRecord(record: unknown) {
  const result = v.safeParse(Publish, record);
  if (result.success) return result.output;
  const [issue] = result.issues;
  const field = JSON.stringify(v.getDotPath(issue));
  const problem = !issue.path
    ? "is not a JSON object"
    : issue.expected === "never"
      ? `has the unknown field ${field}`
      : `has no valid ${field}`;
  throw new DebounceForError("INVALID_RECORD", `The record ${problem}. Send { "job": "name", "payload": … }.`);
}

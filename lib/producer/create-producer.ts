import { logProblem } from "../aws/log.js";
import { currentRuntime } from "../aws/runtime.js";
import type { Job } from "../job/define-job.js";
import { jobsByName } from "../job/job-set.js";
import { inParallel } from "../support/collections.js";
import { DebounceForError, type ErrorCode, quote } from "../support/errors.js";
import { connect, makeOffer, type Offer, type Outcome } from "./offer.js";
import { publishOffers } from "./publish-offers.js";
import { reject } from "./reject.js";
import { type Request, readRecord, readRequests, refuseRounded } from "./requests.js";

export type ProducerReply =
  { ok: true; accepted: boolean; outcome: Outcome } | { ok: false; error: { code: ErrorCode; message: string } };

export type ProducerHandler = (
  event: unknown,
) => Promise<ProducerReply | ProducerReply[] | { batchItemFailures: { itemIdentifier: string }[] }>;

/** Trying again cannot mend these. */
const BAD_RECORD: ErrorCode[] = [
  "INVALID_RECORD",
  "UNKNOWN_JOB",
  "INVALID_PAYLOAD",
  "PAYLOAD_TOO_LARGE",
  "INVALID_KEY",
  "INVALID_VERSION",
];

/** Returns the producer Lambda's handler. It publishes what is sent by invoke, SQS, SNS or EventBridge. */
export function createProducer(jobs: Iterable<Job>): ProducerHandler {
  const byName = jobsByName(jobs, "createProducer");
  const [anyJob] = byName.values();
  if (!anyJob) throw new DebounceForError("INVALID_ARGUMENT", "createProducer got no jobs. Pass at least one.");

  return async (event) => {
    const { requests, reply } = readRequests(event);
    const replies = new Map<Request, ProducerReply>();
    const failures = new Map<Request, unknown>();
    const offers = new Map<Request, Offer>();

    await inParallel(requests, async (request) => {
      try {
        offers.set(request, await offerOf(byName, request));
      } catch (error) {
        const bad = error as DebounceForError;
        if (!BAD_RECORD.includes(bad?.code)) return void failures.set(request, error);
        replies.set(request, { ok: false, error: { code: bad.code, message: bad.message } });
        await reject(connect(anyJob, "createProducer"), request.record, bad).catch((e) => failures.set(request, e));
      }
    });

    const sound = requests.filter((request) => offers.has(request));
    const receipts = await publishOffers(sound.map((request) => offers.get(request) as Offer));
    for (const [index, receipt] of receipts.entries()) {
      const request = sound[index] as Request;
      if ("error" in receipt) failures.set(request, receipt.error);
      else replies.set(request, { ok: true, accepted: receipt.outcome === "accepted", outcome: receipt.outcome });
    }

    const [error] = failures.values();
    if (reply === "sqs") {
      const ids = new Set([...failures.keys()].map(({ messageId }) => messageId as string));
      if (ids.size > 0) logProblem(currentRuntime(), "WARN", "Messages will come again", { count: ids.size, error });
      return { batchItemFailures: [...ids].map((itemIdentifier) => ({ itemIdentifier })) };
    }
    // Only an error makes Lambda repeat an asynchronous invocation.
    if (failures.size > 0) throw error;
    const list = requests.map((request) => replies.get(request) as ProducerReply);
    return reply === "one" ? (list[0] as ProducerReply) : list;
  };
}

async function offerOf(jobs: Map<string, Job>, { record, sent }: Request): Promise<Offer> {
  const { job: name, payload } = readRecord(record);
  const job = jobs.get(name);
  if (!job) {
    const known = [...jobs.keys()].join(", ");
    throw new DebounceForError("UNKNOWN_JOB", `There is no job ${quote(name)}. Use one of: ${known}.`);
  }
  const offer = await makeOffer(connect(job, "createProducer"), job, payload, sent);
  refuseRounded(offer.json);
  return offer;
}

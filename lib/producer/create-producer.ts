import type { Job } from "../job/define-job.js";
import type { Outcome } from "../protocol/stored-event.js";
import type { ErrorCode } from "../support/errors.js";
import { currentSpan } from "../telemetry/tracer.js";
import { type BatchReply, type Ending, type Intake, ingest, reportFailures } from "./ingest.js";
import { connect } from "./offer.js";
import { offerOf, readJobs } from "./records.js";
import { readRequests, refuseRounded } from "./requests.js";

export type ProducerReply =
  | { ok: true; accepted: boolean; outcome: Outcome | "cancelled" }
  | { ok: false; error: { code: ErrorCode; message: string } };

export type ProducerHandler = (event: unknown) => Promise<ProducerReply | ProducerReply[] | BatchReply>;

/** Returns the producer Lambda's handler. It publishes what is sent by invoke, SQS, SNS or EventBridge. */
export function createProducer(jobs: Iterable<Job>): ProducerHandler {
  const { byName, anyJob } = readJobs(jobs, "createProducer");

  return async (event) => {
    const home = connect(anyJob, "createProducer");
    const { requests, reply } = readRequests(event);
    const intakes = requests.map(
      ({ record, exact, isExact, sent, carrier }): Intake => ({
        kept: exact,
        carrier,
        async offers() {
          const offer = await offerOf(byName, record, sent, carrier?.span ?? currentSpan());
          if (!isExact && offer.json) refuseRounded(offer.json);
          return [offer];
        },
      }),
    );
    const endings = await ingest(home, "(ingress)", intakes);
    const failures = reportFailures(home, intakes, endings);
    if (reply === "sqs") return failures;
    const replies = endings.map(replyOf);
    return reply === "one" ? (replies[0] as ProducerReply) : replies;
  };
}

function replyOf(ending: Ending): ProducerReply {
  if (ending.type === "failed") throw ending.error;
  if (ending.type === "rejected")
    return { ok: false, error: { code: ending.error.code, message: ending.error.message } };
  const outcome = ending.outcomes[0] as Outcome | "cancelled";
  return { ok: true, accepted: outcome === "accepted" || outcome === "cancelled", outcome };
}

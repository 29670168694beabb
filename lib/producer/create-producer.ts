import type { Job } from "../job/define-job.js";
import { originOfRequest, readRequests } from "../protocol/producer-requests.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { defined } from "../support/defined.js";
import type { ErrorCode } from "../support/errors.js";
import { currentSpan } from "../telemetry/tracer.js";
import { connect } from "./command.js";
import {
  type BatchReply,
  type InputRecord,
  ingest,
  type RecordResult,
  reportFailures,
  type TimeLeft,
} from "./ingest.js";
import { deliveredOrigin } from "./origin.js";
import { commandOf, readJobs } from "./records.js";
import { answerRedrive, isRedriveRequest } from "./redrive-request.js";
import { republishForJobs } from "./republish-for-jobs.js";
import { refuseRounded } from "./requests.js";

export type ProducerReply =
  | { ok: true; accepted: boolean; outcome: PublishOutcome | "cancelled" }
  | { ok: false; error: { code: ErrorCode; message: string } };

export type ProducerHandler = (
  event: unknown,
  context?: TimeLeft & { awsRequestId?: string },
) => Promise<ProducerReply | ProducerReply[] | BatchReply>;

/** Returns the producer Lambda's handler. It publishes what is sent by invoke, SQS, SNS or EventBridge. */
export function createProducer(jobs: Iterable<Job>): ProducerHandler {
  const { byName, anyJob } = readJobs(jobs, "createProducer");

  return async (event, context) => {
    const home = connect(anyJob, "createProducer");
    if (isRedriveRequest(event)) return answerRedrive(event, undefined, republishForJobs(byName));

    const { requests, reply } = readRequests(event, context?.awsRequestId);
    const inputs = requests.map((request): InputRecord => {
      const { record, exact, isExact, envelope } = request;
      const given = originOfRequest(request);
      return {
        keep: () => ({ record: exact, ...given }),
        envelope,
        async commands() {
          const origin = deliveredOrigin({ ...given, envelope }, home.runtime.clock.now());
          const command = await commandOf(byName, record, origin, envelope?.span ?? currentSpan());
          if (!isExact && command.type === "publish") refuseRounded(command.json);
          return [command];
        },
      };
    });
    const results = await ingest(home, "(ingress)", inputs, context);
    const failures = reportFailures(home, inputs, results);
    if (reply === "sqs") return failures;
    const replies = results.map(replyOf);
    return reply === "one" ? defined(replies[0], "one record has one reply") : replies;
  };
}

function replyOf(result: RecordResult): ProducerReply {
  if (result.type === "failed") throw result.error;
  if (result.type === "rejected")
    return { ok: false, error: { code: result.error.code, message: result.error.message } };
  const outcome = defined(result.outcomes[0], "a stored record has an outcome");
  return { ok: true, accepted: outcome === "accepted" || outcome === "cancelled", outcome };
}

import * as v from "valibot";
import { assertJob, type Job } from "../job/define-job.js";
import { checkOptions, only } from "../support/check-options.js";
import { quote } from "../support/errors.js";
import { type BatchReply, consume, type SqsEvent } from "./consume.js";
import { answerIfAsked } from "./identify.js";
import type { Consumer, HandleOptions } from "./invocation.js";
import type { BatchRun, LambdaContext, Run } from "./run.js";

/** The consumer Lambda's handler. */
export interface ConsumerHandler {
  (event: SqsEvent, context: LambdaContext): Promise<BatchReply>;
  readonly job: Job;
}

const callback = v.function("a function");
const Options = only({ onDebounced: v.optional(callback), onFailure: v.optional(callback) });

/** Returns the Lambda handler that runs a job's events. The run fails if `handler` throws. */
export function handle<Event, Input, Batched extends boolean>(
  job: Job<Event, Input, Batched>,
  handler: NoInfer<
    Batched extends true ? (events: Event[], run: BatchRun<Event>) => unknown : (event: Event, run: Run) => unknown
  >,
  options: HandleOptions<NoInfer<Input>> = {},
): ConsumerHandler {
  assertJob(job, "handle");
  const subject = `handle for job ${quote(job.name)}`;
  checkOptions(subject, only({ handler: callback }), { handler });
  const consumer = { job, handler, ...checkOptions(subject, Options, options) } as Consumer;
  const consumes = async (event: SqsEvent, context: LambdaContext) =>
    answerIfAsked(job, context) ? { batchItemFailures: [] } : consume(consumer, event, context);
  return Object.assign(consumes, { job });
}

import { assertJob, type Job } from "../job/define-job.js";
import { DebounceForError, quote } from "../support/errors.js";
import { type BatchReply, consume, type LambdaContext, type SqsEvent } from "./consume.js";
import type { Consumer } from "./invocation.js";
import type { BatchRun, Run } from "./run.js";

export interface HandleOptions {
  /** Called after a run that replaced other events, with how many. If it throws, that is only logged. */
  onDebounced?(debounced: { key: string; dropped: number }): unknown;
}

/** The consumer Lambda's handler. */
export interface ConsumerHandler {
  (event: SqsEvent, context: LambdaContext): Promise<BatchReply>;
  readonly job: Job;
}

/** Returns the Lambda handler that runs a job's events. The run fails if `handler` throws. */
export function handle<Event, Input, Batched extends boolean>(
  job: Job<Event, Input, Batched>,
  handler: NoInfer<
    Batched extends true ? (events: Event[], run: BatchRun<Event>) => unknown : (event: Event, run: Run) => unknown
  >,
  options: HandleOptions = {},
): ConsumerHandler {
  assertJob(job, "handle");
  const { onDebounced, ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) {
    throw invalid(job, `${quote(unknown)} is not an option. Use onDebounced; the other options belong in defineJob.`);
  }
  for (const [name, value] of Object.entries({ handler, onDebounced: onDebounced ?? handler })) {
    if (typeof value !== "function") throw invalid(job, `${name} is ${quote(value)}. Pass a function.`);
  }
  const consumer = { job, handler, onDebounced } as Consumer;
  return Object.assign((event: SqsEvent, context: LambdaContext) => consume(consumer, event, context), { job });
}

function invalid(job: Job, problem: string): DebounceForError {
  return new DebounceForError("INVALID_ARGUMENT", `handle for job ${quote(job.name)}: ${problem}`);
}

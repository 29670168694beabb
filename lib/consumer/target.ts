import * as v from "valibot";
import { logProblem } from "../aws/log.js";
import { currentRuntime } from "../aws/runtime.js";
import { assertJob, type Job } from "../job/define-job.js";
import { TARGET_MARGIN_MS, targetTimeoutProblem } from "../job/target-timeout.js";
import { checkOptions, only } from "../support/check-options.js";
import { defined } from "../support/defined.js";
import { type Duration, parseDuration } from "../support/duration.js";
import { invalidArgument, quote } from "../support/errors.js";
import { leaveUnhandled } from "./call-handler.js";
import { type ConsumerHandler, handle } from "./handle.js";
import type { BatchRun, Run } from "./run.js";
import { type Answer, readAnswer } from "./target-answer.js";
import { clientContextOf } from "./target-context.js";
import { invokeTarget, type Target } from "./target-invoke.js";

export interface TargetOptions {
  /** The name or ARN of a function, version or alias. */
  functionName: string;
  /** The timeout that the target has in Lambda. */
  timeout: Duration;
}

/** Lambda takes 6 MiB in a synchronous request. */
const MAX_REQUEST_BYTES = 6_000_000;
/** A call is given up on this much before the job's timeout could pass, so that its own error is the one that is kept. */
const SPARE_MS = 1000;
const THROTTLE_WAIT_MS = 5000;
const RECONNECT_WAIT_MS = 1000;
/** After this long with no connection, runs fail. Otherwise a consumer with no route to Lambda would raise no alarm. */
const MAX_UNREACHABLE_MS = 60_000;

interface TargetState extends Target {
  /** When this process first failed to connect to Lambda, if no call has got through since. */
  unreachableSinceMs?: number;
}

/** A call that never started has no answer from the target, only a time to try again. */
type CallResult = Answer & { neverStarted?: true };

/** Returns a consumer whose handler is another Lambda function, in any language. */
export function handleWithTarget(job: Job, options: TargetOptions): ConsumerHandler {
  assertJob(job, "handleWithTarget");
  const subject = `The target of job ${quote(job.name)}`;
  const NAME = "a function's name or ARN";
  const schema = only({ functionName: v.pipe(v.string(NAME), v.nonEmpty(NAME)), timeout: v.optional(v.unknown()) });
  const { functionName, timeout } = checkOptions(subject, schema, options);
  const timeoutMs = parseDuration(timeout, `${subject}: timeout`);
  const problem = targetTimeoutProblem(job.settings, timeoutMs);
  if (problem) throw invalidArgument(problem);

  // The client starts to load now, so that the first run does not spend its time on that.
  const sdk = import("../aws/lambda-client.js");
  const target: TargetState = { functionName, callMs: timeoutMs + TARGET_MARGIN_MS - SPARE_MS, sdk };
  return handle(job, async (input: unknown, run: Run) => {
    if (job.batched) return callWithBatch(job, target, input as unknown[], run as BatchRun<unknown>);
    const { retryAfter, all, bucket, failPermanently } = await call(job, target, JSON.stringify(input), run);
    if (retryAfter !== undefined) run.retryAfter(retryAfter, { all, bucket });
    if (failPermanently !== undefined) run.failPermanently(new Error(failPermanently));
  });
}

async function call(job: Job, target: TargetState, json: string, run: Run, ids?: string[]): Promise<CallResult> {
  const runtime = currentRuntime();
  const invoked = await invokeTarget(runtime, target, json, clientContextOf(job.name, run)).catch((error) => {
    target.unreachableSinceMs = undefined;
    throw error;
  });
  const tryAgainIn = (ms: number): CallResult => ({ retryAfter: `${Math.round(ms)}ms`, neverStarted: true });

  if (invoked.type === "unreachable") {
    const { error } = invoked;
    target.unreachableSinceMs ??= runtime.clock.now();
    if (runtime.clock.now() - target.unreachableSinceMs >= MAX_UNREACHABLE_MS) throw error;
    logProblem(runtime, "WARN", "Lambda could not be reached, so the run is put off", { job: job.name, error });
    return tryAgainIn(RECONNECT_WAIT_MS * (1 + runtime.random()));
  }
  target.unreachableSinceMs = undefined;
  if (invoked.type === "returned") return readAnswer(job.settings, invoked.value, ids);

  logProblem(runtime, "WARN", "The target is throttled, so the run is put off", { job: job.name });
  return tryAgainIn(Math.max(1000 * invoked.retryAfterSeconds, THROTTLE_WAIT_MS * (1 + runtime.random())));
}

interface Item {
  event: unknown;
  id: string;
  json: string;
}

/** A batch that is too large for one request takes several, one after another, for as long as they succeed. */
async function callWithBatch(job: Job, target: TargetState, events: unknown[], run: BatchRun<unknown>): Promise<void> {
  const { clock } = currentRuntime();
  const lastStartMs = clock.now() + job.settings.timeoutMs - target.callMs;
  const left = events.map((event): Item => {
    const id = run.idOf(event);
    return { event, id, json: JSON.stringify({ id, payload: event }) };
  });
  const fail = (items: Item[], error: unknown, permanent = false) => {
    for (const { event } of items) run.failItem(event, error, { permanent });
  };

  for (let isFirst = true; left.length > 0 && (isFirst || clock.now() < lastStartMs); isFirst = false) {
    const part = takePart(left);
    const byId = new Map(part.map((item) => [item.id, item]));
    const json = `{"items":[${part.map((item) => item.json).join()}]}`;
    const answer = await call(job, target, json, run, [...byId.keys()]).catch((error) => {
      if (isFirst) throw error;
    });
    if (!answer || (answer.neverStarted && !isFirst)) {
      // The first part succeeded, so the run must not be repeated as a whole. This part will be the first of the next run.
      left.unshift(...part);
      break;
    }
    const { retryAfter, all, bucket, failPermanently, failItems = [] } = answer;
    for (const { id, error, permanent } of failItems)
      fail([defined(byId.get(id), "the answer names only ids of its request")], new Error(error), permanent);
    if (failPermanently !== undefined) fail(part, new Error(failPermanently), true);
    if (retryAfter !== undefined) return run.retryAfter(retryAfter, { all, bucket });
    if (failItems.some(({ permanent }) => !permanent)) break;
  }
  leaveUnhandled(
    run,
    left.map(({ event }) => event),
  );
}

function takePart(items: Item[]): Item[] {
  let bytes = 0;
  const end = items.findIndex(({ json }, index) => {
    bytes += Buffer.byteLength(json) + 1;
    return index > 0 && bytes > MAX_REQUEST_BYTES;
  });
  return items.splice(0, end === -1 ? items.length : end);
}

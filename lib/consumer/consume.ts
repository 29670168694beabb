import { type Backend, backendFor } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { emitAppMetric } from "../aws/metrics.js";
import { showAgain } from "../aws/queue.js";
import { currentRuntime } from "../aws/runtime.js";
import { decodeMessage, type Timer } from "../format/messages.js";
import { STUCK_AFTER_RECEIVES } from "../format/metric-names.js";
import { rulesOf } from "../policies/index.js";
import { isSuspect, stateOf } from "../protocol/state.js";
import { groupBy } from "../support/collections.js";
import { DebounceForError, quote } from "../support/errors.js";
import { sendUnreadable } from "./dead-letter.js";
import { type Company, followTimers, readHead, type Sighting } from "./follow-timers.js";
import { type Consumer, hasTimeToRun, type Invocation } from "./invocation.js";
import type { LambdaContext } from "./run.js";

interface SqsMessage {
  messageId: string;
  body: string;
  receiptHandle?: string;
  attributes?: { ApproximateReceiveCount?: string };
}

export interface SqsEvent {
  Records: readonly SqsMessage[];
}

export interface BatchReply {
  batchItemFailures: { itemIdentifier: string }[];
}

/** The messages of one row. */
interface Delivery extends Sighting {
  messages: SqsMessage[];
}

const receivesOf = ({ attributes }: SqsMessage): number => Number(attributes?.ApproximateReceiveCount ?? 1);

/** Handles a batch of messages, rows side by side. A message is reported only if AWS failed us, never a handler. */
export async function consume(consumer: Consumer, event: SqsEvent, context: LambdaContext): Promise<BatchReply> {
  const runtime = currentRuntime();
  const { job } = consumer;
  const backend = backendFor(runtime, job.settings);
  if (!Array.isArray(event?.Records)) {
    const problem = `The consumer of job ${quote(job.name)} was invoked with something other than SQS messages.`;
    throw new DebounceForError("INVALID_ARGUMENT", `${problem} Use publish, or invoke the producer.`);
  }
  // First of all, since a message may be stuck because it ends the process.
  const stuck = event.Records.filter((message) => receivesOf(message) >= STUCK_AFTER_RECEIVES).length;
  if (stuck > 0) emitAppMetric(backend, "stuckMessages", stuck);

  const deadlineMs = runtime.clock.now() + context.getRemainingTimeInMillis();
  const invocation: Invocation = { consumer, backend, context, deadlineMs, hasHung: false };
  if (!hasTimeToRun(invocation)) {
    const problem = `The function's timeout leaves no room for the timeout of job ${quote(job.name)}.`;
    throw new DebounceForError(
      "INVALID_JOB",
      `${problem} Deploy both from one definition. No event is lost meanwhile.`,
    );
  }

  const batchItemFailures: BatchReply["batchItemFailures"] = [];
  const guarded = (messages: SqsMessage[], work: Promise<unknown>) =>
    work.catch((error) => {
      logProblem(runtime, "WARN", "A message could not be handled, and will come again", { job: job.name, error });
      batchItemFailures.push(...messages.map(({ messageId }) => ({ itemIdentifier: messageId })));
      return Promise.allSettled(messages.map((message) => hurry(backend, message)));
    });

  const timers: (SqsMessage & { timer: Timer })[] = [];
  const unreadable: Promise<unknown>[] = [];
  for (const message of event.Records) {
    const timer = decodeMessage(message.body);
    if (timer?.type === "timer" && timer.job === job.name) timers.push({ ...message, timer });
    else unreadable.push(guarded([message], sendUnreadable(backend, message.messageId, message.body)));
  }

  const deliveries: Delivery[] = [];
  const reads = groupBy(timers, ({ timer }) => `${timer.row} ${timer.keyId}`).map((messages) => {
    const isFirst = messages.length === 1 && receivesOf(messages[0]) === 1;
    const read = readHead(
      backend,
      messages.map(({ timer }) => timer),
      isFirst,
    );
    return guarded(
      messages,
      read.then((sighting) => deliveries.push({ ...sighting, messages })),
    );
  });
  await Promise.all([...unreadable, ...reads]);

  const follow = (delivery: Delivery, company: Company) =>
    guarded(delivery.messages, followTimers(invocation, delivery, company));
  // A row whose last run crashed runs with no other, so that a second crash can be blamed on it.
  const suspect = deliveries.find(({ head, timers: own }) => {
    const state = stateOf(rulesOf(job.settings), head, runtime.clock.now());
    const mayRun = state.name === "due" || (state.name === "parked" && own.some(({ ticket }) => ticket));
    return mayRun && isSuspect(state.head);
  });
  await Promise.all(deliveries.map((other) => other !== suspect && follow(other, suspect ? "stands back" : "shared")));
  if (suspect) await follow(suspect, "alone");

  if (invocation.hasHung) runtime.endProcess();
  return { batchItemFailures };
}

/** A message that has failed this often is in no hurry, and must not use up its receives during a long outage. */
const MAX_HURRIED_RECEIVES = 30;

/** Brings a failed message back within seconds, and not only when a whole run could have ended. */
async function hurry(backend: Backend, message: SqsMessage): Promise<void> {
  const receives = receivesOf(message);
  if (!message.receiptHandle || receives > MAX_HURRIED_RECEIVES) return;
  await showAgain(backend, message.receiptHandle, Math.min(20, 5 * receives));
}

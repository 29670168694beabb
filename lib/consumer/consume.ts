// The consumer Lambda's entry: it reads the head of each message, follows the messages, and tells Lambda which failed.
import { type Backend, backendFor } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { emitAppMetric } from "../aws/metrics.js";
import { showAgain } from "../aws/queue.js";
import { isThrottled } from "../aws/retries.js";
import { currentRuntime } from "../aws/runtime.js";
import { DISPATCHER, tableKey, waitQueueOf } from "../format/address.js";
import { decodeMessage } from "../format/decode-message.js";
import { type HeadMessage, isHeadMessage } from "../format/messages.js";
import { STUCK_AFTER_RECEIVES } from "../format/metric-names.js";
import type { Head } from "../format/rows.js";
import { throttlingAdvice, WAIT_QUEUE_ADVICE } from "../policies/ceilings.js";
import { rulesOf } from "../policies/index.js";
import { decide } from "../protocol/decide.js";
import { followDispatcherMessages } from "../protocol/limiter/dispatcher/loop.js";
import { discardPermit, mostUrgentFirst } from "../protocol/limiter/permits.js";
import { followQueueMessage } from "../protocol/limiter/simple-queue-loop.js";
import { hasCrashed, stateOf } from "../protocol/state.js";
import type { Followed } from "../protocol/timers.js";
import { groupBy } from "../support/collections.js";
import { DebounceForError, quote } from "../support/errors.js";
import { keepUnreadable } from "./dead-letter.js";
import { followTimer, type Placement } from "./follow-timer.js";
import { type Consumer, hasTimeToRun, type Invocation, type SqsRecord } from "./invocation.js";
import type { LambdaContext } from "./run.js";

export interface SqsEvent {
  Records: readonly SqsRecord[];
}

export interface BatchReply {
  batchItemFailures: { itemIdentifier: string }[];
}

/** What an invocation has received for one head. */
interface Delivery {
  records: SqsRecord[];
  messages: HeadMessage[];
  /** As it was read after the messages had arrived. */
  head: Head | undefined;
}

const receivesOf = ({ attributes }: SqsRecord): number => Number(attributes?.ApproximateReceiveCount ?? 1);

/**
 * Handles the messages of one invocation, different heads side by side. A message is reported as failed only if a
 * request to AWS failed. A handler's failure is stored in the head, and retried by a new timer.
 */
export async function consume(consumer: Consumer, event: SqsEvent, context: LambdaContext): Promise<BatchReply> {
  const runtime = currentRuntime();
  const { job } = consumer;
  const backend = backendFor(runtime, job.settings);
  if (!Array.isArray(event?.Records)) {
    const problem = `The consumer of job ${quote(job.name)} was invoked with something other than SQS messages.`;
    throw new DebounceForError("INVALID_ARGUMENT", `${problem} Use publish, or invoke the producer.`);
  }
  // First of all, since a message may be stuck because it ends the process.
  const stuck = event.Records.filter((record) => receivesOf(record) >= STUCK_AFTER_RECEIVES).length;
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
  const redeliverOnError = (records: SqsRecord[], work: Promise<unknown>) =>
    work.catch((error) => {
      const advice = isThrottled(error) && { advice: `${throttlingAdvice(job.settings)} ${WAIT_QUEUE_ADVICE}` };
      logProblem(runtime, "WARN", "A message could not be handled, and will come again", {
        job: job.name,
        error,
        ...advice,
      });
      batchItemFailures.push(...records.map(({ messageId }) => ({ itemIdentifier: messageId })));
      return Promise.allSettled(records.map((record) => showAgainSoon(backend, record)));
    });

  const readable: { record: SqsRecord; message: HeadMessage }[] = [];
  const unreadable: Promise<unknown>[] = [];
  for (const record of event.Records) {
    const message = decodeMessage(record.body);
    if (isHeadMessage(message) && message.job === job.name) readable.push({ record, message });
    else unreadable.push(redeliverOnError([record], keepUnreadable(backend, record)));
  }

  const deliveries: Delivery[] = [];
  const reads = groupBy(readable, ({ message }) => `${message.row} ${message.keyId}`).map((ofHead) => {
    const records = ofHead.map(({ record }) => record);
    const messages = ofHead.map(({ message }) => message);
    const read = backend.table.get<Head>(tableKey(ofHead[0].message));
    return redeliverOnError(
      records,
      read.then((head) => deliveries.push({ records, messages, head })),
    );
  });
  await Promise.all([...unreadable, ...reads]);

  const follow = (delivery: Delivery, placement: Placement) =>
    redeliverOnError(delivery.records, followMessages(invocation, delivery, placement));
  const alone = deliveries.find((delivery) => isDueAfterCrash(backend, delivery));
  const others = deliveries.filter((delivery) => delivery !== alone);
  await Promise.all(others.map((delivery) => follow(delivery, alone ? "excluded" : "shared")));
  if (alone) await follow(alone, "alone");

  if (invocation.hasHung) runtime.endProcess();
  return { batchItemFailures };
}

/** Whether these messages would start the run of a head whose last run crashed. crashes.ts says what follows. */
function isDueAfterCrash({ job, runtime }: Backend, { messages, head }: Delivery): boolean {
  const nowMs = runtime.clock.now();
  const state = stateOf(rulesOf(job), head, nowMs);
  const startsRun = (message: HeadMessage) =>
    waitQueueOf(message) === undefined &&
    decide(state, message, { nowMs, canRunHere: true, canSchedule: true }).type === "claim";
  return head !== undefined && hasCrashed(head) && messages.some(startsRun);
}

/** Follows the messages of one head, one after another. */
async function followMessages(invocation: Invocation, delivery: Delivery, placement: Placement): Promise<void> {
  const { backend } = invocation;
  const [first, ...others] = lastCopies(delivery.messages);
  if (first && waitQueueOf(first) === DISPATCHER) {
    return followDispatcherMessages(backend, { messages: [first, ...others], row: delivery.head });
  }
  const hasTime = () => hasTimeToRun(invocation);
  let followed: Followed = { isHandled: false, head: delivery.head };
  for (const message of mostUrgentFirst(lastCopies(delivery.messages), delivery.head)) {
    const queue = waitQueueOf(message);
    // An earlier message has claimed or parked the head, and sent any follow-up timer. The other messages are
    // duplicates: only free the slots that they reserved.
    if (followed.isHandled) await discardPermit(backend, message, delivery.head);
    else if (queue === undefined) followed = await followTimer(invocation, message, followed.head, placement);
    else followed = await followQueueMessage(backend, { queue, message, head: followed.head, hasTime });
  }
}

/** Of the copies of one timer, only the last to be sent is kept, since it may be the recorded one. */
function lastCopies(messages: HeadMessage[]): HeadMessage[] {
  const oldestFirst = messages.toSorted((a, b) => (a.resentAtMs ?? 0) - (b.resentAtMs ?? 0));
  return [...new Map(oldestFirst.map((message) => [message.id, message])).values()];
}

/** A message that has failed this often is in no hurry, and must not use up its receives during a long outage. */
const MAX_QUICK_RECEIVES = 30;

/** Brings a failed message back after 5 to 20 s, where its visibility timeout is as long as a whole run. */
async function showAgainSoon(backend: Backend, record: SqsRecord): Promise<void> {
  const receives = receivesOf(record);
  if (!record.receiptHandle || receives > MAX_QUICK_RECEIVES) return;
  await showAgain(backend, record.receiptHandle, Math.min(20, 5 * receives));
}

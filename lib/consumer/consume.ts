import { backendFor } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { currentRuntime } from "../aws/runtime.js";
import { tableKey } from "../format/address.js";
import { decodeMessage, type Timer } from "../format/messages.js";
import type { Head } from "../format/rows.js";
import { isSuspect, isWaiting, runnableAtMs } from "../policies/head.js";
import { groupBy } from "../support/collections.js";
import { DebounceForError, quote } from "../support/errors.js";
import { sendUnreadable } from "./dead-letter.js";
import { type Company, followTimers } from "./follow-timers.js";
import { type Consumer, hasTimeToRun, type Invocation } from "./invocation.js";

export interface SqsEvent {
  Records: readonly { messageId: string; body: string }[];
}

export interface LambdaContext {
  getRemainingTimeInMillis(): number;
}

export interface BatchReply {
  batchItemFailures: { itemIdentifier: string }[];
}

/** The messages of one row. */
interface Lane {
  messages: { messageId: string; timer: Timer }[];
  head: Head | undefined;
}

/** Handles a batch of messages, rows side by side. A message is reported only if AWS failed us, never a handler. */
export async function consume(consumer: Consumer, event: SqsEvent, context: LambdaContext): Promise<BatchReply> {
  const runtime = currentRuntime();
  const { job } = consumer;
  const backend = backendFor(runtime, job.settings);
  if (!Array.isArray(event?.Records)) {
    const problem = `The consumer of job ${quote(job.name)} was invoked with something other than SQS messages.`;
    throw new DebounceForError("INVALID_ARGUMENT", `${problem} Use publish, or invoke the producer.`);
  }
  const deadlineMs = runtime.clock.now() + context.getRemainingTimeInMillis();
  const invocation: Invocation = { consumer, backend, deadlineMs, hasHung: false };
  if (!hasTimeToRun(invocation)) {
    const problem = `The function's timeout leaves no room for the timeout of job ${quote(job.name)}.`;
    throw new DebounceForError(
      "INVALID_JOB",
      `${problem} Deploy both from one definition. No event is lost meanwhile.`,
    );
  }

  const batchItemFailures: BatchReply["batchItemFailures"] = [];
  const guarded = (messages: { messageId: string }[], work: Promise<unknown>) =>
    work.catch((error) => {
      logProblem(runtime, "WARN", "A message could not be handled, and will come again", { job: job.name, error });
      batchItemFailures.push(...messages.map(({ messageId }) => ({ itemIdentifier: messageId })));
    });

  const timers: Lane["messages"] = [];
  const unreadable: Promise<unknown>[] = [];
  for (const { messageId, body } of event.Records) {
    const timer = decodeMessage(body);
    if (timer?.type === "timer" && timer.job === job.name) timers.push({ messageId, timer });
    else unreadable.push(guarded([{ messageId }], sendUnreadable(backend, messageId, body)));
  }

  const lanes: Lane[] = [];
  const reads = groupBy(timers, ({ timer }) => `${timer.row} ${timer.keyId}`).map((messages) => {
    const read = backend.table.get<Head>(tableKey(messages[0].timer));
    return guarded(
      messages,
      read.then((head) => lanes.push({ messages, head })),
    );
  });
  await Promise.all([...unreadable, ...reads]);

  const follow = ({ messages, head }: Lane, company: Company) => {
    const ofRow = messages.map(({ timer }) => timer);
    return guarded(messages, followTimers(invocation, ofRow, head, company));
  };
  // A row whose last run crashed runs with no other, so that a second crash can be blamed on it.
  const suspect = lanes.find(
    ({ head }) => isWaiting(head) && isSuspect(head) && runnableAtMs(job.settings.policy, head) <= runtime.clock.now(),
  );
  await Promise.all(lanes.map((lane) => lane !== suspect && follow(lane, suspect ? "stands back" : "shared")));
  if (suspect) await follow(suspect, "alone");

  if (invocation.hasHung) runtime.endProcess();
  return { batchItemFailures };
}

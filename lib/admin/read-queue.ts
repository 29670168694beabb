import {
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageCommand,
  GetQueueAttributesCommand,
  type Message,
  ReceiveMessageCommand,
} from "@aws-sdk/client-sqs";
import type { Runtime } from "../aws/runtime.js";
import { inParallel } from "../support/collections.js";
import type { LongWork } from "./options.js";

export interface Received {
  messageId: string;
  body: string;
  sentAtMs: number;
  /** Deletes it from the queue. */
  remove(): Promise<void>;
}

export interface Coverage {
  /** False if the reading stopped before the queue's end: at a limit, on a signal or after five minutes. */
  complete: boolean;
  /** About how many messages were not read, those that another reader has hidden included. */
  unread: number;
}

/** Also how long messages stay hidden if this process is killed. */
const HIDDEN_SECONDS = 330;
/** Reading ends before the first message that was kept can come round again. */
const MAX_HIDDEN_MS = 300_000;
/** SQS refuses to have more than about 120,000 in flight. */
const MAX_HIDDEN = 100_000;
/** A short poll can come back empty while the queue is not. */
const MAX_EMPTY_REPLIES = 3;

/** Visible, hidden and delayed messages together. */
export async function countMessages({ sqs }: Runtime, QueueUrl: string): Promise<number> {
  const AttributeNames = (["", "NotVisible", "Delayed"] as const).map(
    (s) => `ApproximateNumberOfMessages${s}` as const,
  );
  const { Attributes = {} } = await sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames }));
  return AttributeNames.reduce((sum, name) => sum + Number(Attributes[name] ?? 0), 0);
}

/**
 * Visits each message once. SQS cannot peek, so messages are hidden as they are read. However this ends, those that
 * were not removed are made visible again.
 */
export async function readQueue(
  runtime: Runtime,
  QueueUrl: string,
  { onProgress, signal, isEnough }: LongWork & { isEnough?(): boolean },
  visit: (message: Received) => Promise<void>,
): Promise<Coverage> {
  const { sqs, clock } = runtime;
  const expected = await countMessages(runtime, QueueUrl);
  const seen = new Set<string>();
  const held = new Map<string, { ReceiptHandle?: string; atMs: number }>();
  const mustStop = () => {
    const [oldest] = held.values();
    const isLate = oldest !== undefined && clock.now() - oldest.atMs > MAX_HIDDEN_MS;
    return isLate || held.size >= MAX_HIDDEN || signal?.aborted || isEnough?.();
  };

  async function take({ MessageId: messageId = "", Body: body = "", ReceiptHandle, Attributes }: Message) {
    held.set(messageId, { ReceiptHandle, atMs: clock.now() });
    if (seen.has(messageId)) return;
    seen.add(messageId);
    const remove = async () => {
      await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
      held.delete(messageId);
    };
    await visit({ messageId, body, sentAtMs: Number(Attributes?.SentTimestamp), remove });
  }

  let complete = false;
  try {
    for (let empty = 0; !complete && !mustStop(); ) {
      const { Messages = [] } = await sqs.send(
        new ReceiveMessageCommand({
          QueueUrl,
          MaxNumberOfMessages: 10,
          VisibilityTimeout: HIDDEN_SECONDS,
          WaitTimeSeconds: 1,
          MessageSystemAttributeNames: ["SentTimestamp"],
        }),
      );
      await inParallel(Messages, take);
      onProgress?.({ stage: "reading", count: seen.size });
      empty = Messages.length > 0 ? 0 : empty + 1;
      complete = empty >= (seen.size < expected ? MAX_EMPTY_REPLIES : 1);
    }
  } finally {
    await reveal(runtime, QueueUrl, [...held.values()]);
  }
  return { complete, unread: Math.max(0, expected - seen.size) };
}

async function reveal({ sqs }: Runtime, QueueUrl: string, messages: { ReceiptHandle?: string }[]): Promise<void> {
  const entries = messages.map(({ ReceiptHandle }, index) => ({ Id: `${index}`, ReceiptHandle, VisibilityTimeout: 0 }));
  const batches = Array.from({ length: Math.ceil(entries.length / 10) }, (_, n) => entries.slice(10 * n, 10 * n + 10));
  await inParallel(batches, async (Entries) => {
    const { Failed = [] } = await sqs.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries }));
    // A fault of ours means that the message is gone, or visible already.
    const again = Entries.filter(({ Id }) => Failed.some((failure) => failure.Id === Id && !failure.SenderFault));
    if (again.length > 0) await sqs.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries: again }));
  });
}

import { DeleteMessageBatchCommand, ReceiveMessageCommand, type SQSClient } from "@aws-sdk/client-sqs";
import type { BatchReply } from "../consumer/consume.js";
import type { LambdaContext } from "../consumer/run.js";
import { MESSAGES_PER_INVOCATION } from "../job/limits.js";
import { type Clock, sleep } from "../support/clock.js";

export interface SqsRecord {
  messageId: string;
  receiptHandle: string | undefined;
  body: string;
  eventSource: "aws:sqs";
  attributes: Record<string, string | undefined>;
}

/** `handler` and `timeoutMs` may be replaced while it polls. */
export interface Mapping {
  queueUrl: string;
  handler(event: { Records: SqsRecord[] }, context: LambdaContext): Promise<unknown>;
  timeoutMs: number;
  /** The most invocations at once. */
  concurrency: number;
  onError(error: unknown): void;
}

/** Plays the part of Lambda's event source mapping. The returned function stops it, and lets invocations end. */
export function poll(sqs: SQSClient, clock: Clock, mapping: Mapping): () => Promise<void> {
  const { queueUrl: QueueUrl, concurrency, onError } = mapping;
  const stopping = new AbortController();
  const running = new Set<Promise<unknown>>();

  async function receiveAndInvoke(): Promise<void> {
    const { Messages = [] } = await sqs.send(
      new ReceiveMessageCommand({
        QueueUrl,
        MaxNumberOfMessages: MESSAGES_PER_INVOCATION,
        WaitTimeSeconds: 1,
        MessageSystemAttributeNames: ["All"],
      }),
      { abortSignal: stopping.signal },
    );
    if (Messages.length === 0) return;

    const Records = Messages.map(({ MessageId = "", ReceiptHandle, Body = "", Attributes = {} }): SqsRecord => {
      return {
        messageId: MessageId,
        receiptHandle: ReceiptHandle,
        body: Body,
        eventSource: "aws:sqs",
        attributes: Attributes,
      };
    });
    const { handler, timeoutMs } = mapping;
    const deadlineMs = clock.now() + timeoutMs;
    const invoke = async () => {
      const reply = await handler({ Records }, { getRemainingTimeInMillis: () => deadlineMs - clock.now() });
      const failed = new Set((reply as BatchReply | undefined)?.batchItemFailures.map((item) => item.itemIdentifier));
      const Entries = Messages.filter(({ MessageId = "" }) => !failed.has(MessageId)).map(
        ({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }),
      );
      if (Entries.length > 0) await sqs.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }));
    };
    const invocation = invoke()
      .catch(onError)
      .finally(() => running.delete(invocation));
    running.add(invocation);
  }

  const loop = (async () => {
    while (!stopping.signal.aborted) {
      if (running.size >= concurrency) await Promise.race(running);
      await receiveAndInvoke().catch((error) => {
        if (stopping.signal.aborted) return;
        onError(error);
        return sleep(clock, 1000);
      });
    }
  })();

  return async () => {
    stopping.abort();
    await loop;
    await Promise.all(running);
  };
}

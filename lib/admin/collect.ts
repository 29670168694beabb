// Queues are only on the way to the table. This moves there what AWS has put into a dead-letter or a rejected queue, what
// an earlier release has left in one, and the unread messages of a queue that a deploy removes.
import { DeleteMessageCommand, type Message, ReceiveMessageCommand } from "@aws-sdk/client-sqs";
import type { App } from "../aws/backend.js";
import { countMessages } from "../aws/queue.js";
import { tableKey } from "../format/address.js";
import { decodeMessage } from "../format/decode-message.js";
import { type DeadLetter, isHeadMessage } from "../format/messages.js";
import { type Head, isWaiting } from "../format/rows.js";
import { storeDeadLetter, storeMessage } from "../protocol/dead-letters.js";
import { lastEventKey, pin } from "../protocol/pins.js";
import { type QueueMessage, storeRejectedMessage } from "../protocol/rejected-records.js";
import { inParallel } from "../support/collections.js";
import type { FoundQueue } from "./find-queues.js";
import type { LongWork } from "./options.js";

/** A message that is not stored and deleted in this time is left to the next reader. */
const HIDDEN_SECONDS = 60;
/** How many seconds to wait for messages that SQS counts and does not show, such as those that another reader is storing. */
const MAX_EMPTY_REPLIES = 5;
/** Each asks for ten messages at a time. */
const READERS = 4;
/** No run lasts longer. */
const MAX_UNSETTLED_MS = 20 * 60_000;

/** Empties the queues into the table, and returns how many messages it has moved. Each is deleted only once it is stored. */
export async function collect(app: App, queues: readonly FoundQueue[], work: LongWork = {}): Promise<number> {
  const { runtime } = app;
  let moved = 0;

  async function empty(queue: FoundQueue): Promise<void> {
    const { url: QueueUrl } = queue;
    const left = new Set<string>();
    async function move({ ReceiptHandle, ...received }: Message): Promise<void> {
      const message = messageOf(received);
      if (!(await store(app, queue, message))) return void left.add(message.messageId);
      await runtime.sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
      moved++;
      work.onProgress?.({ stage: "collecting", count: moved });
    }
    async function read(): Promise<void> {
      for (let emptyReplies = 0; emptyReplies < MAX_EMPTY_REPLIES && !work.signal?.aborted; ) {
        const { Messages = [] } = await runtime.sqs.send(
          new ReceiveMessageCommand({
            QueueUrl,
            MaxNumberOfMessages: 10,
            VisibilityTimeout: HIDDEN_SECONDS,
            WaitTimeSeconds: 1,
            MessageSystemAttributeNames: ["All"],
            MessageAttributeNames: ["All"],
          }),
        );
        await inParallel(Messages, move);
        emptyReplies = Messages.length > 0 ? 0 : emptyReplies + 1;
        if (emptyReplies > 0 && (await countMessages(runtime, QueueUrl)) <= left.size) return;
      }
    }
    const readers = Math.min(READERS, Math.ceil((await countMessages(runtime, QueueUrl)) / 10));
    await inParallel(Array.from({ length: readers }), read);
  }
  await inParallel(queues, empty);
  return moved;
}

function messageOf({ MessageId = "", Body = "", Attributes, MessageAttributes = {} }: Message): QueueMessage {
  const texts = Object.entries(MessageAttributes).flatMap(([name, { StringValue }]) =>
    StringValue === undefined ? [] : [[name, StringValue]],
  );
  return {
    messageId: MessageId,
    body: Body,
    sentAtMs: Number(Attributes?.SentTimestamp),
    fromQueueArn: Attributes?.DeadLetterQueueSourceArn,
    attributes: Object.fromEntries(texts),
  };
}

/** Stores the message, and returns whether it may be deleted. If not, it is stored once more by a later collection. */
async function store(app: App, queue: FoundQueue, message: QueueMessage): Promise<boolean> {
  const { job } = queue;
  if (job === undefined) {
    await storeRejectedMessage(app, queue, message);
    return true;
  }
  const decoded = decodeMessage(message.body);
  if (decoded?.type === "dead-letter" && decoded.job === job) return storeOldDeadLetter(app, decoded);
  await storeMessage(app, job, message, isHeadMessage(decoded) && decoded.job === job ? decoded.keyId : undefined);
  return true;
}

/** Releases 0.1 and 0.2 kept the row of a dead letter's key for the 14 days of its message, whatever came after it. */
async function storeOldDeadLetter(app: App, deadLetter: DeadLetter): Promise<boolean> {
  const { table, runtime } = app;
  const key = lastEventKey(deadLetter);
  // They sent the message before they ended the run. Until they have, the row cannot be pinned.
  const eventRow = key && (await table.get<Head>(tableKey({ ...deadLetter, row: deadLetter.item ?? deadLetter.row })));
  const isUnsettled = isWaiting(eventRow) && eventRow.token === deadLetter.token;
  const isUntracked = key && !eventRow && !(await table.get<Head>(key));
  await storeDeadLetter(app, { ...deadLetter, ...(isUntracked && { isUntracked }) }, deadLetter.failedAtMs);
  if (key) await pin(app, key, deadLetter.token);
  return !isUnsettled || runtime.clock.now() - deadLetter.failedAtMs > MAX_UNSETTLED_MS;
}

import * as v from "valibot";
import type { ServiceSource } from "../job/define-source.js";
import { decodeItemChange } from "./dynamodb.js";
import { type Carrier, carrierOf, Notification, SnsEvent, SqsEvent } from "./envelopes.js";
import { exactJsonOrText } from "./json.js";
import { decodeBusEvent, decodeQueueMessage, decodeTopicMessage } from "./messages.js";
import { findObjects } from "./s3.js";
import { type Found, recordsOf } from "./shape.js";

export interface Delivery {
  records: (Found & { carrier?: Carrier })[];
  /** Whether Lambda expects to be told which carriers failed. If not, only an error makes it try again. */
  isBatch: boolean;
}

/** Takes a Lambda event apart. S3, EventBridge and SNS may come through a queue, and the first two through a topic. */
export function findRecords(from: ServiceSource["from"], event: unknown): Delivery {
  if (from === "sqs" || from === "dynamodb") {
    const decode = from === "sqs" ? decodeQueueMessage : decodeItemChange;
    const records = recordsOf(event)?.map((record) => ({
      event: { Records: [record] },
      decode: () => decode(record),
      carrier: from === "sqs" ? queueCarrier(record) : streamCarrier(record),
    }));
    return { records: records ?? [{ event, decode: () => decode(event) }], isBatch: records !== undefined };
  }
  if (!v.is(SqsEvent, event)) return { records: findIn(from, event), isBatch: false };
  const records = event.Records.flatMap((message) =>
    findIn(from, exactJsonOrText(message.body)).map((found) => ({ ...found, carrier: carrierOf(message) })),
  );
  return { records, isBatch: true };
}

function findIn(from: "s3" | "eventbridge" | "sns", event: unknown): Found[] {
  const contents = v.is(SnsEvent, event) ? event.Records.map(({ Sns }) => Sns) : [event];
  return contents.flatMap((content): Found[] => {
    if (from === "sns") {
      const alone = v.is(Notification, content) ? { Records: [{ Sns: content }] } : content;
      return [{ event: alone, decode: () => decodeTopicMessage(content) }];
    }
    const inner = v.is(Notification, content) ? exactJsonOrText(content.Message) : content;
    return from === "s3" ? findObjects(inner) : [{ event: inner, decode: () => decodeBusEvent(inner) }];
  });
}

function queueCarrier(record: unknown): Carrier | undefined {
  return v.is(SqsEvent.entries.Records.item, record) ? carrierOf(record) : undefined;
}

/** Lambda starts again from the first record that failed, so all of a batch are in one lane. */
function streamCarrier(record: unknown): Carrier | undefined {
  const id = Object(record).dynamodb?.SequenceNumber;
  return typeof id === "string" ? { id, receives: 1, lane: "shard" } : undefined;
}

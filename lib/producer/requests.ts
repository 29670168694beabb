import * as v from "valibot";
import { jsonOrText } from "../format/messages.js";
import type { Source } from "../format/rows.js";
import type { SourceTime } from "../policies/order.js";
import { DebounceForError, quote } from "../support/errors.js";

/** One event that the producer Lambda was asked to publish. */
export interface Request {
  /** Should be `{ job, payload }`. Text that is not JSON stays as it came. */
  record: unknown;
  sent?: SourceTime;
  /** The SQS message that it came in. */
  messageId?: string;
}

const Sqs = v.object({
  Records: v.array(
    v.object({
      eventSource: v.literal("aws:sqs"),
      messageId: v.string(),
      body: v.string(),
      attributes: v.optional(v.object({ SentTimestamp: v.optional(v.string()) })),
    }),
  ),
});
const Notification = v.object({ Message: v.string(), Timestamp: v.string() });
const Sns = v.object({ Records: v.array(v.object({ Sns: Notification })) });
const EventBridge = v.object({ "detail-type": v.string(), time: v.string(), detail: v.unknown() });
const Record = v.strictObject({ job: v.string(), payload: v.unknown() });

/** Takes an invocation's event apart. `reply` is the form of answer that its sender expects. */
export function readRequests(event: unknown): { requests: Request[]; reply: "one" | "list" | "sqs" } {
  if (v.is(Sqs, event)) {
    const requests = event.Records.flatMap(({ messageId, body, attributes }) =>
      unwrap(jsonOrText(body), timeOf("sqs", Number(attributes?.SentTimestamp))).map((inner) => ({
        ...inner,
        messageId,
      })),
    );
    return { requests, reply: "sqs" };
  }
  if (v.is(Sns, event)) return { requests: event.Records.flatMap(({ Sns }) => unwrap(Sns)), reply: "list" };
  const requests = unwrap(event);
  return { requests, reply: requests.length === 1 && !Array.isArray(event) ? "one" : "list" };
}

/** A bus may deliver through a topic or a queue. The innermost time is the nearest to when the event happened. */
function unwrap(content: unknown, sent?: SourceTime): Request[] {
  if (v.is(Notification, content))
    return unwrap(jsonOrText(content.Message), timeOf("sns", Date.parse(content.Timestamp)));
  if (v.is(EventBridge, content)) return unwrap(content.detail, timeOf("eventbridge", Date.parse(content.time)));
  return (Array.isArray(content) ? content : [content]).map((record) => ({ record, sent }));
}

function timeOf(source: Source, atMs: number): SourceTime | undefined {
  return Number.isFinite(atMs) ? { source, atMs } : undefined;
}

export function readRecord(record: unknown): { job: string; payload: unknown } {
  const result = v.safeParse(Record, record);
  if (result.success) return result.output;
  const [issue] = result.issues;
  const field = JSON.stringify(v.getDotPath(issue));
  const problem = !issue.path
    ? "is not a JSON object"
    : issue.expected === "never"
      ? `has the unknown field ${field}`
      : `has no valid ${field}`;
  throw new DebounceForError("INVALID_RECORD", `The record ${problem}. Send { "job": "name", "payload": … }.`);
}

/** JSON from another language can hold 64-bit integers. Parsing has rounded them, so they would name something else. */
export function refuseRounded(json: string): void {
  JSON.parse(json, (field, value) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER || Math.abs(value) > 2 ** 64)
      return value;
    const problem = `The payload's field ${quote(field)} is a whole number beyond 2^53, which JavaScript rounds.`;
    throw new DebounceForError("INVALID_PAYLOAD", `${problem} Send it as a string.`);
  });
}

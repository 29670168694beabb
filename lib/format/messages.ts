import * as v from "valibot";
import { FORMAT } from "./rows.js";

const format = v.literal(FORMAT);
const address = { job: v.string(), keyId: v.string(), row: v.pipe(v.string(), v.regex(/^(key|set|event#[\w-]+)$/)) };
const error = v.object({ name: v.string(), message: v.string(), stack: v.optional(v.string()) });

const Timer = v.object({
  format,
  type: v.literal("timer"),
  ...address,
  /** The row's owner token when this was sent. */
  token: v.string(),
  /** Kept when the timer is sent again, so that it knows its own mark. */
  id: v.string(),
  /** When a consumer sent it again. It rises with each send, and tells apart the copies that share an id. */
  resentAtMs: v.optional(v.number()),
});

const DeadLetter = v.object({
  format,
  type: v.literal("dead-letter"),
  ...address,
  /** The item row, if the event was in a set. */
  item: v.optional(v.string()),
  /** Missing if the key is long and the payload no longer fits the schema. */
  key: v.optional(v.string()),
  token: v.string(),
  version: v.optional(v.number()),
  payload: v.unknown(),
  attempts: v.number(),
  error,
  failedAtMs: v.number(),
});

const Rejected = v.object({
  format,
  type: v.literal("rejected"),
  /** What the producer was sent. */
  record: v.unknown(),
  error,
  failedAtMs: v.number(),
});

const Message = v.variant("type", [Timer, DeadLetter, Rejected]);

export type Timer = v.InferOutput<typeof Timer>;
/** What a mark names. */
export type TimerIdentity = Pick<Timer, "id" | "resentAtMs">;
/** An event that failed for good. */
export type DeadLetter = v.InferOutput<typeof DeadLetter>;
/** A record that the producer could not publish. */
export type Rejected = v.InferOutput<typeof Rejected>;
export type Message = v.InferOutput<typeof Message>;

export function encodeMessage(message: Message): string {
  return sqsText(JSON.stringify(message));
}

/** SQS refuses these two characters, and JSON.stringify leaves them as they are. */
export function sqsText(json: string): string {
  return json.replace(/[\ufffe\uffff]/g, (char) => `\\u${char.charCodeAt(0).toString(16)}`);
}

/** Returns undefined for a body that this release cannot read. */
export function decodeMessage(body: string): Message | undefined {
  const result = v.safeParse(v.pipe(v.string(), v.parseJson(), Message), body);
  return result.success ? result.output : undefined;
}

/** For a body that someone else sent. Text that is not JSON stays as it came. */
export function jsonOrText(body: string): unknown {
  const result = v.safeParse(v.pipe(v.string(), v.parseJson()), body);
  return result.success ? result.output : body;
}

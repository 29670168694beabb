import * as v from "valibot";
import { FORMAT } from "./rows.js";

const format = v.literal(FORMAT);
const address = { job: v.string(), keyId: v.string(), row: v.pipe(v.string(), v.regex(/^(key|set|event#[\w-]+)$/)) };
const error = v.object({ name: v.string(), message: v.string(), stack: v.optional(v.string()) });

/** Ends a run's parking. */
const Ticket = v.object({
  /** The id of that parking, so that it is used once. */
  id: v.string(),
  /** When the run may start. */
  atMs: v.number(),
  /** The ids of the limits at which its demand has been booked. */
  limits: v.optional(v.array(v.string())),
  demand: v.optional(v.record(v.string(), v.tuple([v.string(), v.number()]))),
});

const Timer = v.object({
  format,
  type: v.literal("timer"),
  ...address,
  /** The row's owner token when this was sent. */
  token: v.string(),
  /** Kept when the timer is sent again, so that it knows itself in the row. */
  id: v.string(),
  /** When a consumer sent it again. It rises with each send, and tells apart the copies that share an id. */
  resentAtMs: v.optional(v.number()),
  /** The row held nothing but this timer's event, which arrived then. If that is still so, it need not be read. */
  lone: v.optional(v.object({ atMs: v.number(), epoch: v.optional(v.string()) })),
  ticket: v.optional(Ticket),
  /** For a line: the partition key of a limit that has room for it now. */
  wake: v.optional(v.string()),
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
export type Ticket = v.InferOutput<typeof Ticket>;
export type TimerIdentity = Pick<Timer, "id" | "resentAtMs">;
/** An event that failed for good. */
export type DeadLetter = v.InferOutput<typeof DeadLetter>;
/** A record that the producer could not publish. */
export type Rejected = v.InferOutput<typeof Rejected>;
export type Message = v.InferOutput<typeof Message>;

export function encodeMessage(message: Message): string {
  // The local stand-in for SQS refuses emoji.
  return sqsText(JSON.stringify(message)).replace(/[\ud800-\udfff]/g, escaped);
}

/** SQS refuses these two characters, and JSON.stringify leaves them as they are. */
export function sqsText(json: string): string {
  return json.replace(/[\ufffe\uffff]/g, escaped);
}

const escaped = (char: string): string => `\\u${char.charCodeAt(0).toString(16)}`;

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

import * as v from "valibot";
import type { Backend } from "../aws/backend.js";
import { decodeMessage, jsonOrText } from "../format/decode-message.js";
import { rejectedQueue } from "../format/wiring.js";
import type { ErrorSummary } from "../support/errors.js";
import { DEFAULT_LISTED, type DeadOptions } from "./dead-letters.js";
import { type Coverage, type Received, readQueue } from "./read-queue.js";
import { type Total, Totals } from "./totals.js";

export type RejectedOptions = Omit<DeadOptions, "key">;

/** A record that the producer could not publish, or that could not be delivered to it. */
export interface RejectedRecord {
  messageId: string;
  failedAtMs: number;
  /** The job that the record names, if any. */
  job?: string;
  error: ErrorSummary;
  /** What was sent. It is included with `payloads`. */
  record?: unknown;
}

export interface RejectedRecords extends Coverage {
  /** The app's name. */
  app: string;
  /** The oldest first. */
  records: RejectedRecord[];
  /** Of all that were read, by error. */
  totals: Total[];
}

/** What Lambda sends to a failure destination once it has given up on an asynchronous invocation. */
const Invocation = v.object({
  requestPayload: v.unknown(),
  requestContext: v.object({ condition: v.string() }),
  responsePayload: v.fallback(v.object({ errorMessage: v.string() }), { errorMessage: "The producer did not run." }),
});

/** Records past `listed` are only counted. */
export async function rejected(
  backend: Backend,
  options: RejectedOptions,
  listed = Infinity,
): Promise<RejectedRecords> {
  const { runtime, wiring } = backend;
  const { limit = DEFAULT_LISTED, payloads } = options;
  const records: RejectedRecord[] = [];
  const totals = new Totals();
  let read = 0;
  const reading = { ...options, isEnough: () => read > limit };
  const { complete, unread } = await readQueue(runtime, rejectedQueue(wiring.queuePrefix), reading, async (message) => {
    if (++read > limit) return;
    const { record, ...facts } = explain(message);
    const job = v.is(v.object({ job: v.string() }), record) ? record.job : undefined;
    if (read <= listed) records.push({ messageId: message.messageId, job, ...facts, ...(payloads && { record }) });
    totals.add({}, facts.error);
  });
  records.sort((a, b) => a.failedAtMs - b.failedAtMs);
  return { app: wiring.name, records, totals: totals.all, complete, unread: unread + Math.max(0, read - limit) };
}

function explain({ body, sentAtMs: failedAtMs }: Received) {
  const own = decodeMessage(body);
  if (own?.type === "rejected") return { failedAtMs: own.failedAtMs, error: own.error, record: own.record };

  const record = jsonOrText(body);
  const invocation = v.safeParse(Invocation, record);
  if (invocation.success) {
    const { requestPayload, requestContext, responsePayload } = invocation.output;
    const error = { name: requestContext.condition, message: responsePayload.errorMessage };
    return { failedAtMs, error, record: requestPayload };
  }
  const message = "It came with no error: it could not be delivered to the producer, or was too large to explain.";
  return { failedAtMs, error: { name: "Unexplained", message }, record };
}

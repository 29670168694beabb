import type { Backend } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { send } from "../aws/queue.js";
import { encodeMessage, sqsText } from "../format/messages.js";
import { rejectedQueue } from "../format/wiring.js";
import { stringifyDeep } from "../sources/json.js";
import { type DebounceForError, summarize } from "../support/errors.js";

const MAX_MESSAGE_BYTES = 1024 * 1024;
/** A deeper record is kept as text, which every reader of the queue can print. A payload may nest 200 deep. */
const MAX_DEPTH = 250;

/** Keeps a record that can never be published in the producer's dead-letter queue. */
export async function reject({ runtime, wiring }: Backend, record: unknown, error: DebounceForError): Promise<void> {
  const failedAtMs = runtime.clock.now();
  const { message } = summarize(error);
  const explained = (kept: unknown) =>
    encodeMessage({ type: "rejected", record: kept, error: { name: error.code, message }, failedAtMs });

  // Where the record and its error do not fit together, the record matters more. One that does not fit alone came
  // from a caller that waits for the reply, or from a stream, and they still have it.
  const { json, depth } = stringifyDeep(record);
  const text = sqsText(typeof record === "string" ? record : json);
  const choices = [explained(depth > MAX_DEPTH ? json : (record ?? null)), text];
  const body = choices.find((choice) => Buffer.byteLength(choice) <= MAX_MESSAGE_BYTES);
  await send(runtime, rejectedQueue(wiring.queuePrefix), body ?? explained(`${text.slice(0, 100_000)}…`));
  logProblem(runtime, "ERROR", "A record was rejected, and is in the producer's dead-letter queue", { error });
}

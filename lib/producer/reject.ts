import type { Backend } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { send } from "../aws/queue.js";
import { encodeMessage, sqsText } from "../format/messages.js";
import { FORMAT } from "../format/rows.js";
import { rejectedQueue } from "../format/wiring.js";
import { type DebounceForError, summarize } from "../support/errors.js";

const MAX_MESSAGE_BYTES = 1024 * 1024;

/** Keeps a record that can never be published in the producer's dead-letter queue. */
export async function reject({ runtime, wiring }: Backend, record: unknown, error: DebounceForError): Promise<void> {
  const failedAtMs = runtime.clock.now();
  const { message } = summarize(error);
  const explained = (kept: unknown) =>
    encodeMessage({ format: FORMAT, type: "rejected", record: kept, error: { name: error.code, message }, failedAtMs });

  // Where the record and its error do not fit together, the record matters more. One that does not fit alone came
  // from a caller that waits for the reply, and still has it.
  const text = sqsText(typeof record === "string" ? record : JSON.stringify(record ?? null));
  const body = [explained(record ?? null), text].find((choice) => Buffer.byteLength(choice) <= MAX_MESSAGE_BYTES);
  await send(runtime, rejectedQueue(wiring.queuePrefix), body ?? explained(`${text.slice(0, 100_000)}…`));
  logProblem(runtime, "ERROR", "A record was rejected, and is in the producer's dead-letter queue", { error });
}

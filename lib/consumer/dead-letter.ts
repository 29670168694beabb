import type { Backend } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { send } from "../aws/queue.js";
import { keyOf, SET_ROW } from "../format/address.js";
import { encodeMessage, type Timer } from "../format/messages.js";
import { FORMAT } from "../format/rows.js";
import { deadLetterQueue } from "../format/wiring.js";
import { parseEvent, readKey } from "../job/payload.js";
import { summarize } from "../support/errors.js";
import type { Invocation } from "./invocation.js";
import { attemptOf, type Entry } from "./work.js";

/**
 * Sends the event to the dead-letter queue, unless a newer one has replaced it, and returns whether it did. Call it
 * before the event is removed from the table, which holds the only other copy.
 */
export async function deadLetter(invocation: Invocation, timer: Timer, entry: Entry, error: unknown): Promise<boolean> {
  const { runtime, wiring, table, job } = invocation.backend;
  if ((await table.get<Entry>(entry))?.token !== entry.token) return false;

  const letter = encodeMessage({
    format: FORMAT,
    type: "dead-letter",
    job: job.name,
    keyId: timer.keyId,
    row: timer.row,
    item: timer.row === SET_ROW ? entry.sk : undefined,
    key: await keyOfEvent(invocation, timer, entry, error),
    token: entry.token,
    version: entry.version,
    payload: JSON.parse(entry.event),
    attempts: Math.min(attemptOf(entry), Math.max(job.attempts, entry.attempts ?? 0)),
    error: summarize(error),
    failedAtMs: runtime.clock.now(),
  });
  await send(runtime, deadLetterQueue(wiring.queuePrefix, job.name), letter);
  return true;
}

async function keyOfEvent({ consumer: { job }, backend }: Invocation, timer: Timer, entry: Entry, error: unknown) {
  const key = job.batched ? undefined : keyOf(timer.keyId);
  // After a crash the schema is not run again: it may have been the cause.
  if (key !== undefined || Object(error).code === "CRASHED") return key;
  return backend.runtime
    .userCode(async () => readKey(job, "key", await parseEvent(job, entry.event)))
    .catch(() => undefined);
}

/** Keeps the body as it came: a later release may be able to read it. */
export async function sendUnreadable(
  { runtime, wiring, job }: Backend,
  messageId: string,
  body: string,
): Promise<void> {
  await send(runtime, deadLetterQueue(wiring.queuePrefix, job.name), body);
  logProblem(runtime, "ERROR", "A message is not a timer of this job, and is in the dead-letter queue", {
    job: job.name,
    messageId,
  });
}

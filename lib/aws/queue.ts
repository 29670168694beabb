import { SendMessageBatchCommand, SendMessageCommand } from "@aws-sdk/client-sqs";
import type { Address } from "../format/address.js";
import { encodeMessage, type TimerIdentity } from "../format/messages.js";
import { FORMAT } from "../format/rows.js";
import { timerQueue } from "../format/wiring.js";
import type { Backend, Outbox } from "./backend.js";
import type { Runtime } from "./runtime.js";

export async function send(runtime: Runtime, queueUrl: string, body: string, delaySeconds = 0): Promise<void> {
  await runtime.sqs.send(new SendMessageCommand({ QueueUrl: queueUrl, MessageBody: body, DelaySeconds: delaySeconds }));
}

/** Sends to the queue of the address's job, which need not be the backend's. */
export function sendTimer(
  backend: Backend,
  { job, keyId, row }: Address,
  { token, id, resentAtMs }: TimerIdentity & { token: string },
  delaySeconds: number,
): Promise<void> {
  const body = encodeMessage({ format: FORMAT, type: "timer", job, keyId, row, token, id, resentAtMs });
  const queueUrl = timerQueue(backend.wiring.queuePrefix, job);
  return job === backend.job.name
    ? sendInCompany(backend, queueUrl, body, delaySeconds)
    : send(backend.runtime, queueUrl, body, delaySeconds);
}

const MOST_IN_A_BATCH = 10;

/** Timers that are sent in one tick share a request, which costs the same for ten. None waits for company. */
async function sendInCompany(backend: Backend, QueueUrl: string, MessageBody: string, DelaySeconds: number) {
  const { runtime } = backend;
  if (!backend.outbox || backend.outbox.entries.length === MOST_IN_A_BATCH) {
    const entries: Outbox["entries"] = [];
    const sent = Promise.resolve().then(async () => {
      if (backend.outbox?.entries === entries) backend.outbox = undefined;
      if (entries.length === 1) return send(runtime, QueueUrl, MessageBody, DelaySeconds).then(() => ["0"]);
      const { Successful = [] } = await runtime.sqs.send(new SendMessageBatchCommand({ QueueUrl, Entries: entries }));
      return Successful.map(({ Id }) => Id);
    });
    backend.outbox = { entries, sent };
  }
  const { entries, sent } = backend.outbox;
  const Id = String(entries.length);
  entries.push({ Id, MessageBody, DelaySeconds });
  // The SDK does not retry an entry that failed within a batch. Alone, it gets retries and an error of its own.
  if (!(await sent).includes(Id)) await send(runtime, QueueUrl, MessageBody, DelaySeconds);
}

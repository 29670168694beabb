import { CreateQueueCommand, DeleteQueueCommand, GetQueueAttributesCommand } from "@aws-sdk/client-sqs";
import { currentRuntime, type Runtime } from "../aws/runtime.js";
import { setAsideQueue, TABLE_TAG } from "../format/wiring.js";
import { RETENTION_MS } from "../job/limits.js";
import { sleep } from "../support/clock.js";
import { inParallel } from "../support/collections.js";
import { invalidArgument, summarize } from "../support/errors.js";
import { type FoundQueue, findQueues, moveMessages, tableOf } from "./kept-queues.js";
import { countMessages } from "./read-queue.js";

interface Properties {
  App: string;
  Queues: string[];
}

/** What CloudFormation sends to a custom resource. */
interface StepRequest {
  RequestType: "Create" | "Update" | "Delete";
  ResponseURL: string;
  StackId: string;
  RequestId: string;
  LogicalResourceId: string;
  ResourceProperties: Properties;
  OldResourceProperties?: Properties;
}

/** SQS takes up to a minute to correct its counts, and as long to free a deleted queue's name. */
const SETTLE_MS = 65_000;
/** With the two waits, it leaves time to reply within the function's 15 minutes. */
const MAX_MOVE_MS = 11 * 60_000;

/** The deploy step that frees the names of kept queues. If it fails, so does the deploy, and no message is lost. */
export function createHandler(): (request: StepRequest) => Promise<void> {
  return async (request) => {
    const { RequestType, ResponseURL, StackId, RequestId, LogicalResourceId, ResourceProperties: now } = request;
    const added = now.Queues.filter((name) => !request.OldResourceProperties?.Queues.includes(name));
    let outcome: object = { Status: "SUCCESS" };
    try {
      if (RequestType !== "Delete") await reclaim(currentRuntime(), now.App, added);
    } catch (error) {
      outcome = { Status: "FAILED", Reason: summarize(error).message };
    }
    const reply = { ...outcome, StackId, RequestId, LogicalResourceId, PhysicalResourceId: LogicalResourceId };
    // As bytes, since the URL is signed for no content type. After a throw, Lambda runs the step again.
    const { ok, status } = await fetch(ResponseURL, { method: "PUT", body: Buffer.from(JSON.stringify(reply)) });
    if (!ok) throw new Error(`CloudFormation answered the reply with ${status}.`);
  };
}

async function reclaim(runtime: Runtime, app: string, names: string[]): Promise<void> {
  const { sqs, clock } = runtime;
  // A deployed queue is this stack's own, or another's that it must not take.
  const kept = (await findQueues(runtime, app)).filter(({ name, isDeployed }) => !isDeployed && names.includes(name));
  if (kept.length === 0) return;

  const signal = AbortSignal.timeout(MAX_MOVE_MS);
  await inParallel(kept, async (queue) => {
    const table = await tableOf(runtime, queue);
    if (table === undefined) {
      throw invalidArgument(
        `The queue ${queue.name} exists, and no deploy kept it. Delete it, or choose another name.`,
      );
    }
    if ((await countMessages(runtime, queue.url)) === 0) return;
    await moveMessages(runtime, queue.url, await createSetAside(runtime, queue, table), { signal });
  });
  await sleep(clock, SETTLE_MS);
  await inParallel(kept, async ({ name, url }) => {
    const left = await countMessages(runtime, url);
    if (left > 0) {
      const problem = `The kept queue ${name} must make way for a new one, and still holds ${left} messages.`;
      throw invalidArgument(`${problem} Stop whatever sends to it or reads it, and deploy again.`);
    }
    await sqs.send(new DeleteQueueCommand({ QueueUrl: url }));
  });
  await sleep(clock, SETTLE_MS);
}

/** It belongs to no stack, so a deploy that is rolled back does not take the messages with it. */
async function createSetAside({ sqs }: Runtime, { name, url }: FoundQueue, table: string): Promise<string> {
  const { Attributes = {} } = await sqs.send(new GetQueueAttributesCommand({ QueueUrl: url, AttributeNames: ["All"] }));
  const { KmsMasterKeyId } = Attributes;
  const { QueueUrl } = await sqs.send(
    new CreateQueueCommand({
      QueueName: setAsideQueue(name),
      Attributes: {
        MessageRetentionPeriod: `${RETENTION_MS / 1000}`,
        ...(KmsMasterKeyId ? { KmsMasterKeyId } : { SqsManagedSseEnabled: "true" }),
      },
      tags: { [TABLE_TAG]: table },
    }),
  );
  return QueueUrl as string;
}

// Does to a rig's queues what CloudFormation would.
import {
  CreateQueueCommand,
  DeleteQueueCommand,
  ListQueuesCommand,
  SendMessageCommand,
  TagQueueCommand,
} from "@aws-sdk/client-sqs";
import { ingressQueue, inputQueueTag, sourceQueue, TABLE_TAG, timerQueue } from "../../lib/format/wiring.js";
import { rig, servers } from "./rig.js";

export async function queuesOf({ name }) {
  const { QueueUrls = [] } = await servers.sqs.send(new ListQueuesCommand({ QueueNamePrefix: `${name}_` }));
  return QueueUrls.sort();
}

/** `inputQueues` are the ends of the names of the ingress and source queues that are deployed. */
export async function tagQueues(wiring, table = wiring.table, inputQueues = ["ingress"]) {
  const deployed = Object.fromEntries(inputQueues.map((end) => [inputQueueTag(`${wiring.name}_${end}`), "deployed"]));
  for (const QueueUrl of await queuesOf(wiring)) {
    const Tags = { [TABLE_TAG]: table, ...(QueueUrl.endsWith("_rejected") && deployed) };
    await servers.sqs.send(new TagQueueCommand({ QueueUrl, Tags }));
  }
}

/** An app whose producer and source `gone` have been removed, and whose source `stays` has not. Each queue has a message. */
export async function withRemovedInputQueues(policy) {
  const app = await rig(policy);
  const { name, queuePrefix } = app.wiring;
  for (const source of ["gone", "stays"]) {
    await servers.sqs.send(new CreateQueueCommand({ QueueName: sourceQueue(name, source) }));
    await put(sourceQueue(queuePrefix, source), source);
  }
  await put(ingressQueue(queuePrefix), "unread");
  await tagQueues(app.wiring, app.wiring.table, ["from-stays"]);
  return app;
}

export async function taggedRig(...options) {
  const app = await rig(...options);
  await tagQueues(app.wiring);
  return app;
}

/** Only the timer queue goes. */
export const removeJob = ({ queuePrefix }, job) =>
  servers.sqs.send(new DeleteQueueCommand({ QueueUrl: timerQueue(queuePrefix, job) }));

export const put = (QueueUrl, MessageBody) => servers.sqs.send(new SendMessageCommand({ QueueUrl, MessageBody }));

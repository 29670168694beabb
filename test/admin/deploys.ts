// Does to a rig's queues what CloudFormation would.
import { DeleteQueueCommand, ListQueuesCommand, SendMessageCommand, TagQueueCommand } from "@aws-sdk/client-sqs";
import { TABLE_TAG, timerQueue } from "../../lib/format/wiring.js";
import { rig, servers } from "./rig.js";

export async function queuesOf({ name }) {
  const { QueueUrls = [] } = await servers.sqs.send(new ListQueuesCommand({ QueueNamePrefix: `${name}_` }));
  return QueueUrls.sort();
}

export async function tagQueues(wiring, table = wiring.table) {
  for (const QueueUrl of await queuesOf(wiring)) {
    await servers.sqs.send(new TagQueueCommand({ QueueUrl, Tags: { [TABLE_TAG]: table } }));
  }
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

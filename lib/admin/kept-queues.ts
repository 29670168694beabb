import { ListQueueTagsCommand, paginateListQueues } from "@aws-sdk/client-sqs";
import { send } from "../aws/queue.js";
import type { Runtime } from "../aws/runtime.js";
import {
  inputQueueTag,
  parseQueueName,
  type QueueName,
  rejectedQueue,
  TABLE_TAG,
  timerQueue,
} from "../format/wiring.js";
import { inParallel } from "../support/collections.js";
import type { LongWork } from "./options.js";
import { readQueue } from "./read-queue.js";

export interface FoundQueue extends QueueName {
  name: string;
  url: string;
  /** It is part of a deployed app. Otherwise a deploy has removed it and kept it. */
  isDeployed: boolean;
}

/** Lists the queues that can hold events. A deploy never keeps a timer queue, so those tell what is still deployed. */
export async function findQueues(runtime: Runtime, QueueNamePrefix?: string): Promise<FoundQueue[]> {
  const { sqs } = runtime;
  const urls = new Map<string, string>();
  for await (const { QueueUrls = [] } of paginateListQueues({ client: sqs, pageSize: 1000 }, { QueueNamePrefix })) {
    for (const url of QueueUrls) urls.set(url.slice(url.lastIndexOf("/") + 1), url);
  }
  const queues = [...urls].flatMap(([name, url]) => {
    const parsed = parseQueueName(name);
    return parsed ? [{ ...parsed, name, url }] : [];
  });
  const withTimers = queues.filter(({ app, job }) => job !== undefined && urls.has(timerQueue(app, job)));
  const found = queues.map((queue) => {
    const isInUse = withTimers.some(({ app, job }) => app === queue.app && job === (queue.job ?? job));
    return { ...queue, isDeployed: isInUse && !queue.isSetAside };
  });
  // An app can outlive its producer, or a source.
  const inputQueues = found.filter(({ kind, isDeployed }) => isDeployed && (kind === "ingress" || kind === "source"));
  await inParallel(inputQueues, async (inputQueue) => {
    const url = urls.get(rejectedQueue(inputQueue.app));
    const tags = url ? await tagsOf(runtime, url) : {};
    // Release 0.1 set no tags, and always had a producer.
    inputQueue.isDeployed = !(TABLE_TAG in tags) || inputQueueTag(inputQueue.name) in tags;
  });
  return found;
}

/** The table that the queue was deployed with. A queue of release 0.1, or of another program, does not say. */
export async function tableOf(runtime: Runtime, { url }: { url: string }): Promise<string | undefined> {
  return (await tagsOf(runtime, url))[TABLE_TAG];
}

async function tagsOf({ sqs }: Runtime, QueueUrl: string): Promise<Record<string, string>> {
  return (await sqs.send(new ListQueueTagsCommand({ QueueUrl }))).Tags ?? {};
}

/** Returns how many were moved. Each is deleted only once its copy is stored. */
export async function moveMessages(runtime: Runtime, from: string, to: string, work: LongWork): Promise<number> {
  let moved = 0;
  await readQueue(runtime, from, work, async ({ body, remove }) => {
    await send(runtime, to, body);
    await remove();
    moved++;
  });
  return moved;
}

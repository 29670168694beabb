// The plain algorithm: for each event a token write, a delayed message and a token read. It takes every saving that
// leaves it that algorithm: a PutItem with no expression, the payload in the message and not in the row, batch
// requests for a list, and one line of metrics for a whole invocation.
import { randomUUID } from "node:crypto";
import { Metrics } from "@aws-lambda-powertools/metrics";
import { BatchWriteItemCommand, type DynamoDBClient, GetItemCommand, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { SendMessageBatchCommand, SendMessageCommand, type SQSClient } from "@aws-sdk/client-sqs";
import { METRIC_NAMESPACE } from "../../lib/format/metric-names.js";
import { inParallel } from "../../lib/support/collections.js";

export interface Baseline {
  dynamo: DynamoDBClient;
  sqs: SQSClient;
  table: string;
  queueUrl: string;
  job: string;
  windowSeconds: number;
  now(): number;
  count(counts: Record<string, number>): void;
}

export function counter(serviceName: string, job: string, log: (entry: Record<string, unknown>) => void) {
  const metrics = new Metrics({ namespace: METRIC_NAMESPACE, serviceName, defaultDimensions: { job } });
  return (counts: Record<string, number>) => {
    for (const [name, count] of Object.entries(counts)) if (count > 0) metrics.addMetric(name, "Count", count);
    log(metrics.serializeMetrics());
    metrics.clearMetrics();
  };
}

const keyOf = ({ job }: Baseline, id: string) => ({ pk: { S: `${job}#${id}` }, sk: { S: "key" } });

function prepare(app: Baseline, event: { id: string }) {
  const token = randomUUID();
  const ttl = Math.ceil(app.now() / 1000) + 10 * app.windowSeconds;
  return {
    id: event.id,
    Item: { ...keyOf(app, event.id), token: { S: token }, ttl: { N: String(ttl) } },
    message: { MessageBody: JSON.stringify({ token, event }), DelaySeconds: app.windowSeconds },
  };
}

export async function publish(app: Baseline, event: { id: string }): Promise<void> {
  const { Item, message } = prepare(app, event);
  await app.dynamo.send(new PutItemCommand({ TableName: app.table, Item }));
  await app.sqs.send(new SendMessageCommand({ QueueUrl: app.queueUrl, ...message }));
  app.count({ Published: 1 });
}

export async function publishMany(app: Baseline, events: Iterable<{ id: string }>): Promise<void> {
  // A key comes once in a group, so that its tokens are written in order.
  const group = new Map<string, ReturnType<typeof prepare>>();
  let published = 0;

  async function flush() {
    const prepared = [...group.values()];
    group.clear();
    await inParallel(chunks(prepared, 25), async (chunk) => {
      const RequestItems = { [app.table]: chunk.map(({ Item }) => ({ PutRequest: { Item } })) };
      const { UnprocessedItems } = await app.dynamo.send(new BatchWriteItemCommand({ RequestItems }));
      if (UnprocessedItems?.[app.table]) throw new Error("Some tokens were not written.");
    });
    await inParallel(chunks(prepared, 10), async (chunk) => {
      const Entries = chunk.map(({ message }, index) => ({ Id: String(index), ...message }));
      const { Failed } = await app.sqs.send(new SendMessageBatchCommand({ QueueUrl: app.queueUrl, Entries }));
      if (Failed?.length) throw new Error("Some messages were not sent.");
    });
    published += prepared.length;
  }

  for (const event of events) {
    if (group.has(event.id) || group.size === 500) await flush();
    group.set(event.id, prepare(app, event));
  }
  await flush();
  app.count({ Published: published });
}

export async function consume<Event>(app: Baseline, records: { body: string }[], handler: (event: Event) => unknown) {
  const counts = { Debounced: 0, Succeeded: 0 };
  await Promise.all(
    records.map(async ({ body }) => {
      const { token, event } = JSON.parse(body);
      const read = new GetItemCommand({ TableName: app.table, Key: keyOf(app, event.id), ConsistentRead: true });
      const { Item } = await app.dynamo.send(read);
      if (Item && Item.token.S !== token) return void counts.Debounced++;
      await handler(event);
      counts.Succeeded++;
    }),
  );
  app.count(counts);
}

function chunks<T>(values: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(values.length / size) }, (_, at) => values.slice(at * size, (at + 1) * size));
}

// One side's publisher or consumer, in a process of its own as in Lambda.
import { setTimeout } from "node:timers/promises";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DeleteMessageBatchCommand, ReceiveMessageCommand, SQSClient } from "@aws-sdk/client-sqs";
import { REQUEST_LIMITS } from "../../lib/aws/runtime.js";
import { timerQueue, type Wiring } from "../../lib/format/wiring.js";
import { CounterBoard } from "../../lib/local/counters.js";
import { localConfig } from "../../lib/local/dynamo-server.js";
import { serve } from "./child.js";
import { JOBS } from "./jobs.js";
import { Meter } from "./meter.js";
import { PAYLOADS } from "./payloads.js";
import { baselineSide, productSide, type Side, type SideName } from "./sides.js";
import type { Options, Step } from "./workloads.js";

let clients: { dynamo: DynamoDBClient; dynamoOnce: DynamoDBClient; sqs: SQSClient };
let meter: Meter;
let side: Side | undefined;
let options: Options;
let board: CounterBoard;
let QueueUrl: string;
let nowMs = 0;
let ran: [id: string, serial: number][] = [];

// Sampled, because the system's own high-water mark is inherited from the parent process.
let peakBytes = 0;
const sampleMemory = () => {
  peakBytes = Math.max(peakBytes, process.memoryUsage.rss());
};
setInterval(sampleMemory, 50);

async function timed(atMs: number, work: () => Promise<unknown>) {
  nowMs = atMs;
  const startMs = performance.now();
  await work();
  const elapsedMs = performance.now() - startMs;
  sampleMemory();
  return { elapsedMs, delays: meter.delays.splice(0) };
}

const sideBySide = (workers: number, work: () => Promise<void>) => Promise.all(Array.from({ length: workers }, work));

/** Lambda's event source mapping, for one batch. */
async function receiveAndInvoke(count: number): Promise<void> {
  const { Messages = [] } = await clients.sqs.send(new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: count }));
  if (Messages.length !== count) throw new Error(`${count} messages were due, and ${Messages.length} came.`);
  await side.consume(Messages.map(({ MessageId, Body }) => ({ messageId: MessageId, body: Body })));
  const Entries = Messages.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
  await clients.sqs.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }));
}

const methods = {
  connect(endpoints: { dynamo: string; sqs: string }) {
    const config = (endpoint: string) => ({ ...localConfig(endpoint), requestHandler: REQUEST_LIMITS });
    clients = {
      dynamo: new DynamoDBClient(config(endpoints.dynamo)),
      dynamoOnce: new DynamoDBClient({ ...config(endpoints.dynamo), maxAttempts: 1 }),
      sqs: new SQSClient({ ...config(endpoints.sqs), useQueueUrlAsEndpoint: false }),
    };
    meter = new Meter([clients.dynamo, clients.dynamoOnce], clients.sqs);
    const network = (next) => (args) =>
      options.networkMs > 0 ? setTimeout(options.networkMs, args).then(next) : next(args);
    for (const client of Object.values(clients)) client.middlewareStack.add(network);
  },

  open(given: { name: SideName; wiring: Wiring; options: Options }) {
    side?.close?.();
    meter.reset();
    options = given.options;
    board = new CounterBoard();
    const job = JOBS[options.job];
    QueueUrl = timerQueue(given.wiring.queuePrefix, job.name);
    const setting = {
      ...clients,
      job,
      // The app's name is in every line of metrics, so it is the same for all.
      wiring: { ...given.wiring, name: "shop" },
      now: () => nowMs,
      log(entry: Record<string, unknown>) {
        meter.log(entry);
        if (!board.add(entry)) console.error(entry);
      },
      handler: ({ id, serial }) => void ran.push([id, serial]),
    };
    side = given.name === "baseline" ? baselineSide(setting) : productSide(setting, given.name === "spread");
  },

  async publish({ atMs, keys, firstSerial }: Step & { firstSerial: number }) {
    const edits = (function* () {
      for (const [index, key] of keys.entries())
        yield PAYLOADS[options.payload](key, firstSerial + index, options.payloadBytes);
    })();
    const latenciesMs: number[] = [];
    const oneByOne = async () => {
      for (const edit of edits) {
        const startMs = performance.now();
        await side.publish(edit);
        latenciesMs.push(performance.now() - startMs);
      }
    };
    const work = () => (options.isList ? side.publishMany(edits) : sideBySide(options.publishers, oneByOne));
    return { ...(await timed(atMs, work)), latenciesMs };
  },

  async consume({ atMs, messages }: { atMs: number; messages: number }) {
    const { batchSize, publishers } = options;
    const before = meter.counts.requests;
    let left = messages;
    ran = [];
    // As many messages are in flight as publishes were.
    const result = await timed(atMs, () =>
      sideBySide(Math.ceil(publishers / batchSize), async () => {
        while (left > 0) {
          const count = Math.min(left, batchSize);
          left -= count;
          await receiveAndInvoke(count);
        }
      }),
    );
    const batches = Math.ceil(messages / batchSize);
    // The receive and the delete are Lambda's, outside the invocation.
    meter.invocations(batches, messages, meter.counts.requests - before - 2 * batches);
    return { ...result, ran };
  },

  report: () => ({
    counts: meter.counts,
    mostWriteUnits: meter.mostWriteUnits,
    counters: board.of(JOBS[options.job].name),
    peakBytes,
  }),
};

export type ContainerApi = typeof methods;
serve(methods);

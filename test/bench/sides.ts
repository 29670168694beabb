import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import type { SQSClient } from "@aws-sdk/client-sqs";
import { createRuntime, installRuntime } from "../../lib/aws/runtime.js";
import { handle } from "../../lib/consumer/index.js";
import { timerQueue, type Wiring } from "../../lib/format/wiring.js";
import { type Job, publish, publishMany } from "../../lib/index.js";
import { functionTimeoutSeconds } from "../../lib/job/limits.js";
import { systemClock } from "../../lib/support/clock.js";
import * as baseline from "./baseline.js";
import { type Edit, WINDOW_SECONDS } from "./jobs.js";

/** `one`: one container publishes everything. `spread`: no container publishes twice. */
export const SIDES = ["baseline", "one", "spread"] as const;
export type SideName = (typeof SIDES)[number];

/** What both algorithms are given. */
export interface Setting {
  dynamo: DynamoDBClient;
  dynamoOnce: DynamoDBClient;
  sqs: SQSClient;
  wiring: Wiring;
  job: Job<Edit>;
  now(): number;
  log(entry: Record<string, unknown>): void;
  handler(edit: Edit): void;
}

export interface Side {
  publish(edit: Edit): Promise<unknown>;
  publishMany(edits: Iterable<Edit>): Promise<unknown>;
  consume(records: { messageId: string; body: string }[]): Promise<void>;
  close?(): void;
}

export function baselineSide({ dynamo, sqs, wiring, job, now, log, handler }: Setting): Side {
  const app = {
    dynamo,
    sqs,
    now,
    table: wiring.table,
    queueUrl: timerQueue(wiring.queuePrefix, job.name),
    job: job.name,
    windowSeconds: WINDOW_SECONDS,
    count: baseline.counter(wiring.name, job.name, log),
  };
  return {
    publish: (edit) => baseline.publish(app, edit),
    publishMany: (edits) => baseline.publishMany(app, edits),
    consume: (records) => baseline.consume(app, records, handler),
  };
}

export function productSide({ wiring, job, now, handler, ...world }: Setting, forgets: boolean): Side {
  const runtime = createRuntime({ ...world, wirings: () => [wiring], clock: { ...systemClock, now } });
  if (forgets) {
    // A getter, so that publishes which overlap share nothing either.
    const { memory } = runtime;
    Object.defineProperty(runtime, "memory", { get: () => ({ ...memory, timers: new Map() }) });
  }
  const consumer = handle(job, (input: Edit | Edit[]) => [input].flat().forEach(handler));
  const context = { getRemainingTimeInMillis: () => 1000 * functionTimeoutSeconds(job.settings) };
  return {
    publish: (edit) => publish(job, edit),
    publishMany: (edits) => publishMany(job, edits),
    async consume(Records) {
      const { batchItemFailures } = await consumer({ Records }, context);
      if (batchItemFailures.length > 0) throw new Error("The consumer failed a message.");
    },
    close: installRuntime(runtime),
  };
}

import { Duration } from "aws-cdk-lib";
import type { NodejsFunction } from "aws-cdk-lib/aws-lambda-nodejs";
import type { Queue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { ingressQueue, rejectedQueue } from "../format/wiring.js";
import { DebounceForError } from "../support/errors.js";
import { createQueueAlarms, type QueueAlarms } from "./alarms.js";
import { producerCode, sourceFile } from "./bundling.js";
import { assertHandler } from "./entry.js";
import { createQueueFunction } from "./functions.js";
import type { ProducerProps } from "./props.js";
import { createQueue, retriedUntil } from "./queues.js";
import type { Setup } from "./setup.js";

export class ProducerResources extends Construct {
  readonly function: NodejsFunction;
  readonly ingressQueue: Queue;
  readonly rejectedQueue: Queue;
  readonly alarms: QueueAlarms;
  readonly visibilitySeconds: number;

  constructor(scope: Construct, setup: Setup, jobNames: string[], props: ProducerProps) {
    super(scope, "Producer");
    if ((props?.definitions === undefined) === (props?.entry === undefined)) {
      const mend = 'Write producer: { definitions: "functions/jobs.ts" }, with the file that exports your jobs.';
      throw new DebounceForError("INVALID_ARGUMENT", `producer needs either definitions or entry. ${mend}`);
    }
    const { definitions, entry, timeout = Duration.minutes(1), ...options } = props;
    if (entry !== undefined)
      assertHandler(sourceFile(entry, "producer.entry"), { ...setup.functionDefaults, ...options });
    const visibilitySeconds = 6 * timeout.toSeconds();
    this.visibilitySeconds = visibilitySeconds;

    this.rejectedQueue = createQueue(this, "Rejected", setup, { queueName: rejectedQueue(setup.name) });
    this.ingressQueue = createQueue(this, "Ingress", setup, {
      queueName: ingressQueue(setup.name),
      // The producer rejects bad records itself, so one that comes back has met an outage, and should outlast it.
      ...retriedUntil(this.rejectedQueue, visibilitySeconds),
    });
    this.function = createQueueFunction(this, setup, this.ingressQueue, {
      description: `Publishes the jobs of ${setup.name}`,
      ...options,
      ...(definitions === undefined
        ? { entry: sourceFile(entry, "producer.entry") }
        : { code: producerCode(this, definitions, jobNames), handler: "index.handler" }),
      timeout,
      // SqsDestination would add wildcard KMS actions to a role that may already send there.
      onFailure: { bind: () => ({ destination: this.rejectedQueue.queueArn }) },
    });
    this.alarms = createQueueAlarms(this, setup, {
      subject: "The producer",
      queueName: ingressQueue(setup.name),
      queue: this.ingressQueue,
      deadLetterQueue: this.rejectedQueue,
      longestDelaySeconds: 0,
      visibilitySeconds,
      oneRetrySeconds: visibilitySeconds + timeout.toSeconds(),
    });
  }
}

import { Duration, Stack, Tags } from "aws-cdk-lib";
import { ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { type IQueue, Queue, QueueEncryption, type QueueProps } from "aws-cdk-lib/aws-sqs";
import type { Construct } from "constructs";
import { inputQueueTag, TABLE_TAG } from "../format/wiring.js";
import { MAX_RECEIVE_COUNT, RETENTION_MS } from "../job/limits.js";
import type { Setup } from "./setup.js";

/** A message keeps its age in the dead-letter queue, so this leaves about ten of its 14 days for reading it. */
const MAX_RETRY_TIME = Duration.days(4);

export function createQueue(scope: Construct, id: string, setup: Setup, props: QueueProps): Queue {
  const { encryptionKey, removalPolicy, table } = setup;
  const queue = new Queue(scope, id, {
    retentionPeriod: Duration.millis(RETENTION_MS),
    enforceSSL: true,
    encryption: encryptionKey ? QueueEncryption.KMS : QueueEncryption.SQS_MANAGED,
    encryptionMasterKey: encryptionKey,
    removalPolicy,
    ...props,
  });
  Tags.of(queue).add(TABLE_TAG, table.tableName);
  return queue;
}

/** The settings of a queue that a function reads. */
export function retriedUntil(deadLetterQueue: IQueue, visibilitySeconds: number): QueueProps {
  const maxReceiveCount = Math.min(MAX_RECEIVE_COUNT, Math.floor(MAX_RETRY_TIME.toSeconds() / visibilitySeconds));
  return {
    visibilityTimeout: Duration.seconds(visibilitySeconds),
    deadLetterQueue: { queue: deadLetterQueue, maxReceiveCount },
  };
}

/** A queue of events that are not published yet. Its function rejects bad records, so one that comes back has met an outage. */
export function createInputQueue(
  scope: Construct,
  id: string,
  setup: Setup,
  { queueName, rejected, timeout }: { queueName: string; rejected: Queue; timeout: Duration },
): Queue {
  Tags.of(rejected).add(inputQueueTag(queueName), "deployed");
  return createQueue(scope, id, setup, { queueName, ...retriedUntil(rejected, inputQueueVisibilitySeconds(timeout)) });
}

export const inputQueueVisibilitySeconds = (timeout: Duration): number => 6 * timeout.toSeconds();

/** The CDK's own grants name the sender in the key's policy, which is a cycle if that key encrypts the sender too. */
export function shareKey({ encryptionKey }: Pick<Setup, "encryptionKey">, service: string, account: string): void {
  const principal = new ServicePrincipal(service, { conditions: { StringEquals: { "aws:SourceAccount": account } } });
  encryptionKey?.grant(principal, "kms:Decrypt", "kms:GenerateDataKey");
}

/** For queues that are no constructs, or that must not be waited for. */
export const queueArn = (scope: Construct, pattern: string): string =>
  Stack.of(scope).formatArn({ service: "sqs", resource: pattern });

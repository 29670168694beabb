import { CustomResource, Duration, Lazy, Stack } from "aws-cdk-lib";
import { PolicyStatement } from "aws-cdk-lib/aws-iam";
import type { CfnQueue, Queue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { READ_QUEUE } from "./access.js";
import { adminCode } from "./bundling.js";
import { acknowledge, createFunction } from "./functions.js";
import { queueArn } from "./queues.js";
import type { Setup } from "./setup.js";

/**
 * CloudFormation cannot make a queue whose name a kept one still has, as when a job is put back. This step runs before
 * it tries, and frees such names. `lib/admin/reclaim.ts` is its code. It returns a function that adds a queue.
 */
export function reclaimQueueNames(app: Construct, setup: Setup): (queue: Queue) => void {
  const scope = new Construct(app, "Reclaim");
  // It takes no functionDefaults: a VPC may have no route for its reply, and a shared role would wait for the queues.
  const fn = createFunction(
    scope,
    { ...setup, functionDefaults: { bundling: setup.functionDefaults.bundling } },
    {
      description: `Frees the queue names of ${setup.name} during a deploy`,
      code: adminCode(scope, "reclaim"),
      handler: "index.handler",
      timeout: Duration.minutes(15),
    },
  );
  const allow = (actions: string[], pattern: string) => {
    const resources = [queueArn(scope, pattern)];
    fn.addToRolePolicy(new PolicyStatement({ actions: actions.map((action) => `sqs:${action}`), resources }));
    const { partition, region, account } = Stack.of(scope);
    const shown = [partition, region, account]
      .map((part) => Stack.of(scope).resolve(part))
      .map((it) => (it.Ref ? `<${it.Ref}>` : it));
    acknowledge(fn.role as Construct, {
      id: `AwsSolutions-IAM5[Resource::arn:${shown[0]}:sqs:${shown[1]}:${shown[2]}:${pattern}]`,
      reason: "Kept queues belong to no stack, so they are found by listing, and matched by the app's name.",
    });
  };
  allow(["ListQueues"], "*");
  allow([...READ_QUEUE, "ListQueueTags", "DeleteQueue"], `${setup.name}_*`);
  for (const aside of ["left", "held"]) allow(["CreateQueue", "TagQueue", "SendMessage"], `${setup.name}_${aside}*`);
  setup.encryptionKey?.grant(fn, "kms:Decrypt", "kms:GenerateDataKey");

  const names: string[] = [];
  const step = new CustomResource(scope, "Step", {
    serviceToken: fn.functionArn,
    properties: { App: setup.name, Queues: Lazy.list({ produce: () => names }) },
  });
  return (queue) => {
    const resource = queue.node.defaultChild as CfnQueue;
    names.push(resource.queueName as string);
    resource.node.addDependency(step);
  };
}

// The example, and beside it what the checks need and the example has no use for.
import { fileURLToPath } from "node:url";
import { Duration, RemovalPolicies, Validations } from "aws-cdk-lib";
import { PolicyStatement } from "aws-cdk-lib/aws-iam";
import { Key } from "aws-cdk-lib/aws-kms";
import { FunctionUrlAuthType, Runtime } from "aws-cdk-lib/aws-lambda";
import { NodejsFunction } from "aws-cdk-lib/aws-lambda-nodejs";
import { LogGroup } from "aws-cdk-lib/aws-logs";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Topic } from "aws-cdk-lib/aws-sns";
import { SqsSubscription } from "aws-cdk-lib/aws-sns-subscriptions";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { DebounceFor } from "debounce-for/cdk";
import { catalogue, stack, suffix } from "../../../bin/app.js";
import { probe, rebuildSite, uploads } from "./handlers.js";

const entry = fileURLToPath(new URL("handlers.ts", import.meta.url));
const environment = { CATALOGUE_TABLE: catalogue.tableName };
const scope = new Construct(stack, "Probes");

const masterKey = new Key(scope, "Key", { enableKeyRotation: true, pendingWindow: Duration.days(7) });
const alarmTopic = new Topic(scope, "Topic", { masterKey, enforceSSL: true });
const inbox = new Queue(scope, "Inbox", { queueName: `inbox${suffix}`, enforceSSL: true });
alarmTopic.addSubscription(new SqsSubscription(inbox, { rawMessageDelivery: true }));

const jobs = new DebounceFor(scope, "Jobs", {
  name: `probes${suffix}`,
  producer: { entry, handler: "producer" },
  definitions: entry,
  consumers: [
    { job: probe, entry, handler: "consumer", environment },
    { job: rebuildSite, entry, handler: "builder", environment },
  ],
  alarmTopic,
  selfHealing: false,
  dashboard: false,
});
const bucket = new Bucket(scope, "Uploads", { enforceSSL: true });
jobs.addSource(uploads, { bucket, prefix: "site/", changes: ["created"], publishes: [rebuildSite] });
// To AWS this type is the same. moto skips it, where it would wait for ever for a Custom:: resource's function.
bucket.node.findChild("Notifications").node.defaultChild.addOverride("Type", "AWS::CloudFormation::CustomResource");

const url = new NodejsFunction(scope, "Url", {
  entry,
  handler: "url",
  runtime: Runtime.NODEJS_24_X,
  timeout: Duration.seconds(30),
  bundling: { bundleAwsSDK: true, mainFields: ["module", "main"] },
  logGroup: new LogGroup(scope, "UrlLogs"),
  environment,
});
url.addFunctionUrl({ authType: FunctionUrlAuthType.AWS_IAM });

for (const fn of [url, ...jobs.jobs.map((job) => job.consumer)]) {
  const actions = ["dynamodb:GetItem", "dynamodb:UpdateItem"];
  fn.addToRolePolicy(new PolicyStatement({ actions, resources: [catalogue.tableArn] }));
}
// From outside, so that the construct deploys its default step for kept queues, and yet leaves nothing.
RemovalPolicies.of(scope).destroy();
for (const id of [
  "AwsSolutions-IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole]",
  "AwsSolutions-L1",
  "AwsSolutions-S1",
  "AwsSolutions-SQS3",
]) {
  Validations.of(stack).acknowledge({ id, reason: "A probe lives for the minutes of one test." });
}

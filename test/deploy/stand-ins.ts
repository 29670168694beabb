// Plays the parts of AWS that moto leaves out: Lambda, its queue mappings, bucket notifications, and the metrics in log lines.
import { PutMetricDataCommand } from "@aws-sdk/client-cloudwatch";
import { PutBucketNotificationConfigurationCommand } from "@aws-sdk/client-s3";
import { CreateQueueCommand, DeleteQueueCommand } from "@aws-sdk/client-sqs";
import { deployment } from "../cdk/deployment.js";
import { startRecorder } from "../cdk/iam.js";
import { drain, queueUrl } from "../cdk/poll.js";
import { startLambda } from "./lambda.js";

export async function startStandIns(moto, { template, physicalIds, nameOf, sqs, s3, cloudWatch }) {
  const recorder = await startRecorder({ dynamoEndpoint: moto.endpoint, sqsEndpoint: moto.endpoint });
  const stack = deployment(template, { physicalIds });
  const lambdas = [];
  for (const fn of stack.ids("AWS::Lambda::Function").map(stack.lambda)) {
    // The one with inline code is the CDK's own, which sets bucket notifications.
    if (!fn.Code.ZipFile) lambdas.push(startLambda(fn, await moto.download(fn.Code), recorder.endpoint));
  }
  // moto swallows what is sent to a queue that has had an event source mapping.
  for (const { EventSourceArn } of stack.all("AWS::Lambda::EventSourceMapping")) {
    await sqs.send(new DeleteQueueCommand({ QueueUrl: await queueUrl(sqs, EventSourceArn) }));
    await sqs.send(new CreateQueueCommand({ QueueName: EventSourceArn.split(":").at(-1) }));
  }
  // moto skips the template's notification, so it is set here as the template has it.
  for (const { BucketName, NotificationConfiguration } of stack.all("AWS::CloudFormation::CustomResource")) {
    if (!BucketName) continue;
    await s3.send(new PutBucketNotificationConfigurationCommand({ Bucket: BucketName, NotificationConfiguration }));
  }

  const shipped = new Set();
  async function shipMetrics() {
    for (const line of lambdas.flatMap(({ log }) => log).filter((line) => line._aws && !shipped.has(line))) {
      shipped.add(line);
      const [{ Namespace, Dimensions, Metrics }] = line._aws.CloudWatchMetrics;
      const named = Dimensions[0].map((Name) => ({ Name, Value: line[Name] }));
      const MetricData = Metrics.map(({ Name }) => ({ MetricName: Name, Value: line[Name], Dimensions: named }));
      await cloudWatch.send(new PutMetricDataCommand({ Namespace, MetricData }));
    }
  }

  const invoke = (path, event) => lambdas.find(({ id }) => physicalIds[id] === nameOf(path)).invoke(event);
  return {
    isStandIn: true,
    lambdas,
    recorder,
    named: (start) => lambdas.find(({ id }) => id.startsWith(start)),
    invoke,
    async callUrl(path, { method, rawPath, body }) {
      return (await invoke(path, { rawPath, body, requestContext: { http: { method } } })).statusCode;
    },
    async letTimePass() {
      await drain(sqs, lambdas);
      await shipMetrics();
    },
    stop: () => Promise.all([...lambdas, recorder].map((running) => running.stop())),
  };
}

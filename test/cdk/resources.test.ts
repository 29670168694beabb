import { Duration, NestedStack, RemovalPolicy, Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { AttributeType, Table, TableV2 } from "aws-cdk-lib/aws-dynamodb";
import { Vpc } from "aws-cdk-lib/aws-ec2";
import { Topic } from "aws-cdk-lib/aws-sns";
import { defineJob } from "debounce-for";
import { describe, expect, test } from "vitest";
import { readManifests } from "../../lib/format/manifest.js";
import { readWirings } from "../../lib/format/wiring.js";
import * as jobs from "./fixtures/jobs.js";
import { deployed, entry, logicalId, newApp, newStack } from "./stack.js";

const string = (name) => ({ name, type: AttributeType.STRING });
const tableProps = { partitionKey: string("pk"), sortKey: string("sk"), timeToLiveAttribute: "ttl" };

describe("with the defaults", () => {
  const stack = newStack();
  const app = newApp(stack, {}, [jobs.debounced, jobs.limited]);
  const { of, fn, arn, all, ids, outputs } = deployed(stack);
  const job = app.job(jobs.debounced);

  test("the ids and names of what holds data never change, since a change would replace it", () => {
    expect(ids("AWS::DynamoDB::Table")).toMatchInlineSnapshot(`
      [
        "JobsTable10C8EDF6",
      ]
    `);
    expect(
      ids("AWS::SQS::Queue").map((id, i) => `${id} ${all("AWS::SQS::Queue")[i].QueueName}`),
    ).toMatchInlineSnapshot(`
      [
        "JobsJobdebouncedDeadLetters2B716AE3 Shop-bfeb5251_dead-debounced",
        "JobsJobdebouncedTimers58951FE8 Shop-bfeb5251-debounced",
        "JobsJoblimitedDeadLettersCE16B54A Shop-bfeb5251_dead-limited",
        "JobsJoblimitedTimersF221FD42 Shop-bfeb5251-limited",
        "JobsProducerRejected04227744 Shop-bfeb5251_rejected",
        "JobsProducerIngress4FA69BC8 Shop-bfeb5251_ingress",
      ]
    `);
  });

  test("the table and the logs outlive the stack", () => {
    const template = Template.fromStack(stack);
    template.allResources("AWS::DynamoDB::Table", { DeletionPolicy: "Retain" });
    template.allResources("AWS::Logs::LogGroup", { DeletionPolicy: "Retain", Properties: { RetentionInDays: 30 } });
    expect(of(app.table)).toMatchObject({
      BillingMode: "PAY_PER_REQUEST",
      TimeToLiveSpecification: { AttributeName: "ttl", Enabled: true },
    });
  });

  test("every queue is encrypted and keeps messages 14 days, and timers all but never die", () => {
    for (const queue of all("AWS::SQS::Queue")) {
      expect(queue).toMatchObject({ SqsManagedSseEnabled: true, MessageRetentionPeriod: 1_209_600 });
    }
    expect(of(job.queue).RedrivePolicy).toEqual({
      deadLetterTargetArn: arn(job.deadLetterQueue),
      maxReceiveCount: 1000,
    });
  });

  test("a consumer may feed its own queue, and answers for each message", () => {
    expect(fn(job.consumer)).toMatchObject({ RecursiveLoop: "Allow", Runtime: "nodejs24.x", Architectures: ["arm64"] });
    expect(fn(job.consumer).mapping).toEqual({
      FunctionName: logicalId(job.consumer),
      EventSourceArn: arn(job.queue),
      BatchSize: 10,
      FunctionResponseTypes: ["ReportBatchItemFailures"],
    });
  });

  test("timeouts follow the job's", () => {
    const timeouts = app.jobs.map(({ consumer, queue }) => [fn(consumer).Timeout, of(queue).VisibilityTimeout]);
    expect(timeouts).toEqual([
      [45, 270],
      [855, 5130],
    ]);
  });

  test("whatever the producer fails on ends in the rejected queue", () => {
    expect(fn(app.producer).mapping).toMatchObject({
      EventSourceArn: arn(app.ingressQueue),
      FunctionResponseTypes: ["ReportBatchItemFailures"],
    });
    expect(of(app.ingressQueue).RedrivePolicy.deadLetterTargetArn).toBe(arn(app.rejectedQueue));
    expect(all("AWS::Lambda::EventInvokeConfig")).toMatchObject([
      {
        FunctionName: logicalId(app.producer),
        DestinationConfig: { OnFailure: { Destination: arn(app.rejectedQueue) } },
      },
    ]);
  });

  test("the environment and the manifest say where things are", () => {
    const queuePrefix = `https://sqs.us-east-1.amazonaws.com/123456789012/${app.name}`;
    const wiring = { name: app.name, table: logicalId(app.table), queuePrefix, jobs: ["debounced", "limited"] };
    expect(readWirings(fn(app.producer).environment)).toEqual([wiring]);
    expect(readWirings(fn(job.consumer).environment)).toEqual([{ ...wiring, jobs: ["debounced"] }]);
    expect(readManifests(outputs)).toEqual([
      { wiring, producer: logicalId(app.producer), jobs: [jobs.debounced.settings, jobs.limited.settings] },
    ]);
  });
});

test("default names differ between constructs and stacks, and leave room for the longest job name", () => {
  const longest = defineJob({ name: "j".repeat(48), debounce: { window: "1s" } });
  const [one, two] = ["One", "Two"].map((end) => newStack(`${"Long".repeat(10)}${end}`));
  const apps = [
    newApp(one, {}, [longest]),
    newApp(one, {}, [longest], "Other"),
    newApp(two, {}, [longest]),
    newApp(new NestedStack(two, "Nested"), {}, [longest]),
  ];
  expect(new Set(apps.map(({ name }) => name)).size).toBe(4);
  expect(apps.map(({ name }) => name.length)).toEqual([26, 26, 26, 26]);
  expect(deployed(one).of(apps[0].jobs[0].deadLetterQueue).QueueName).toHaveLength(80);
});

test("thirty jobs with the longest names fit a stack and the producer's environment", () => {
  const stack = newStack();
  const many = Array.from({ length: 30 }, (_, i) =>
    defineJob({ name: `${i}`.padEnd(48, "j"), withoutOverlapping: true }),
  );
  const app = newApp(stack, {}, many);
  expect(JSON.stringify(deployed(stack).fn(app.producer).environment).length).toBeLessThan(2048);
});

test("function options pass through, a function's own before the defaults", () => {
  const stack = newStack();
  const app = newApp(stack, {
    name: "shop",
    removalPolicy: RemovalPolicy.DESTROY,
    functionDefaults: { memorySize: 1024, environment: { ONE: "default", TWO: "default" } },
    consumers: [
      {
        job: jobs.debounced,
        entry,
        memorySize: 2048,
        environment: { TWO: "own" },
        maxConcurrency: 7,
        vpc: new Vpc(stack, "Vpc"),
      },
    ],
    producer: { entry, timeout: Duration.minutes(2), reservedConcurrentExecutions: 3 },
  });
  const { fn, of } = deployed(stack);
  const { consumer, queue } = app.job(jobs.debounced);
  expect(fn(consumer)).toMatchObject({
    MemorySize: 2048,
    environment: { ONE: "default", TWO: "own" },
    mapping: { ScalingConfig: { MaximumConcurrency: 7 } },
    VpcConfig: { SubnetIds: expect.any(Array) },
  });
  expect(of(consumer.role).ManagedPolicyArns).toEqual([expect.stringContaining("AWSLambdaVPCAccessExecutionRole")]);
  expect(fn(app.producer)).toMatchObject({ MemorySize: 1024, Timeout: 120, ReservedConcurrentExecutions: 3 });
  expect(of(app.ingressQueue).VisibilityTimeout).toBe(720);
  expect(of(queue).QueueName).toBe("shop-debounced");
  Template.fromStack(stack).allResources("AWS::DynamoDB::Table", { DeletionPolicy: "Delete" });
});

test.each([
  ["Table", (stack) => new Table(stack, "Mine", tableProps), /^Mine/],
  ["TableV2", (stack) => new TableV2(stack, "Mine", tableProps), /^Mine/],
  ["imported table", (stack) => Table.fromTableName(stack, "Mine", "mine"), /^mine$/],
])("the user's %s is used in place of a new one", (_, make, name) => {
  const stack = newStack();
  const app = newApp(stack, { table: make(stack) });
  expect(app.node.tryFindChild("Table")).toBeUndefined();
  expect(readWirings(deployed(stack).fn(app.producer).environment)[0].table).toMatch(name);
});

test("a topic of another stack and an event pattern reach the producer, and keep what cannot be delivered", () => {
  const stack = newStack();
  const app = newApp(stack);
  app.subscribeToTopic(new Topic(new Stack(stack.node.scope, "Topics"), "Edits"));
  app.subscribeToEvents("Shop", { eventPattern: { source: ["shop"] } });
  const { all, arn } = deployed(stack);
  const [producer, rejected] = [arn(app.producer), arn(app.rejectedQueue)];
  expect(all("AWS::SNS::Subscription")).toMatchObject([
    { Endpoint: producer, RedrivePolicy: { deadLetterTargetArn: rejected } },
  ]);
  expect(all("AWS::Events::Rule")).toMatchObject([
    { EventPattern: { source: ["shop"] }, Targets: [{ Arn: producer, DeadLetterConfig: { Arn: rejected } }] },
  ]);
});

const ownTable = (props) => (stack) => ({ table: new Table(stack, "Mine", { ...tableProps, ...props }) });
const consumers =
  (...list) =>
  () => ({ consumers: list.map((own) => ({ job: jobs.debounced, entry, ...own })) });

test.each([
  ["no job", consumers(), /lists no job/],
  ["a job twice", consumers({}, {}), /Two jobs are named "debounced"/],
  ["something that is no job", consumers({ job: "debounced" }), /Pass what defineJob returned/],
  [
    "a missing handler file",
    consumers({ entry: "nowhere.ts" }),
    /Job "debounced": entry is "nowhere.ts", which is not a file/,
  ],
  ["a consumer's timeout", consumers({ timeout: Duration.minutes(1) }), /Set timeout in defineJob/],
  ["no producer", () => ({ producer: undefined }), /Write producer: \{ definitions/],
  ["a long name", () => ({ name: "n".repeat(27) }), /Use 1 to 26 letters/],
  ["a name that is a token", (stack) => ({ name: stack.region }), /not known until deployment/],
  ["a table without a sort key", ownTable({ sortKey: undefined }), /is keyed by pk \(S\)\. Use/],
  ["a table with a number key", ownTable({ sortKey: { name: "sk", type: AttributeType.NUMBER } }), /sk \(N\)/],
  ["a table with another TTL", ownTable({ timeToLiveAttribute: "expires" }), /Set timeToLiveAttribute to "ttl"/],
])("refuses %s", (_, props, message) => {
  const stack = newStack();
  expect(() => newApp(stack, props(stack))).toThrow(message);
});

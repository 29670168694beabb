// The steps of one deployment to moto, in order.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CloudFormationClient, DescribeStacksCommand, ListStackResourcesCommand } from "@aws-sdk/client-cloudformation";
import { DynamoDBClient, GetItemCommand, ListTablesCommand } from "@aws-sdk/client-dynamodb";
import {
  CreateQueueCommand,
  DeleteQueueCommand,
  ListQueuesCommand,
  SendMessageCommand,
  SQSClient,
} from "@aws-sdk/client-sqs";
import { unmarshall } from "@aws-sdk/util-dynamodb";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readManifests } from "../../lib/format/manifest.js";
import { deadLetterQueue, ingressQueue, rejectedQueue } from "../../lib/format/wiring.js";
import { deployment } from "../cdk/deployment.js";
import { allows, startRecorder } from "../cdk/iam.js";
import { drain, messagesIn, queueUrl } from "../cdk/poll.js";
import { request, startMarketplace } from "../example/helpers.js";
import { startLambda } from "./lambda.js";
import { startMoto } from "./moto.js";

const StackName = "DebounceForExample";
const directory = mkdtempSync(join(tmpdir(), "debounce-for-deploy-"));
const assembly = join(directory, "cdk.out");
const lambdas = [];
let moto, recorder, marketplace, cloudFormation, dynamo, sqs, printed, stack, manifest;

const named = (part) => lambdas.find(({ id }) => id.includes(part));

async function catalogueRow(pk) {
  const TableName = named("Api").environment.CATALOGUE_TABLE;
  const { Item } = await dynamo.send(new GetItemCommand({ TableName, Key: { pk: { S: pk } } }));
  return Item && unmarshall(Item);
}

/** Sums a metric over the functions' logs, as CloudWatch would. */
function counted(job, metric) {
  const lines = lambdas.flatMap(({ log }) => log).filter((line) => line._aws && line.job === job);
  return lines.reduce((sum, line) => sum + (line[metric] ?? 0), 0);
}

beforeAll(async () => {
  moto = await startMoto(directory);
  const { endpoint } = moto;
  [cloudFormation, dynamo, sqs] = [CloudFormationClient, DynamoDBClient, SQSClient].map(
    (Client) => new Client({ endpoint }),
  );
  recorder = await startRecorder({ dynamoEndpoint: endpoint, sqsEndpoint: endpoint });
  marketplace = await startMarketplace([[429, { "retry-after": "1" }]]);

  await moto.cdk("synth", "--quiet", "--output", assembly, "--context", `marketplaceUrl=${marketplace.url}`);
  await moto.cdk("bootstrap", "--app", assembly);
  printed = await moto.cdk("deploy", "--app", assembly, "--method=direct", "--require-approval=never");

  const { StackResourceSummaries: made } = await cloudFormation.send(new ListStackResourcesCommand({ StackName }));
  const physicalIds = Object.fromEntries(made.map((it) => [it.LogicalResourceId, it.PhysicalResourceId]));
  stack = deployment(JSON.parse(readFileSync(join(assembly, `${StackName}.template.json`), "utf8")), { physicalIds });
  [manifest] = readManifests((await cloudFormation.send(new DescribeStacksCommand({ StackName }))).Stacks[0].Outputs);

  for (const fn of stack.ids("AWS::Lambda::Function").map(stack.lambda)) {
    lambdas.push(startLambda(fn, await moto.download(fn.Code), recorder.endpoint));
  }
  // moto swallows what is sent to a queue that has had an event source mapping.
  for (const { EventSourceArn } of stack.all("AWS::Lambda::EventSourceMapping")) {
    await sqs.send(new DeleteQueueCommand({ QueueUrl: await queueUrl(sqs, EventSourceArn) }));
    await sqs.send(new CreateQueueCommand({ QueueName: EventSourceArn.split(":").at(-1) }));
  }
});

afterAll(async () => {
  for (const running of [...lambdas, recorder, marketplace, moto]) await running?.stop();
  rmSync(directory, { recursive: true, force: true });
});

test("cdk deploy prints how to publish, and where the dashboard is", () => {
  expect(manifest.wiring.jobs).toEqual(["reindex-product", "import-product", "push-price"]);
  expect(printed).toContain(`--function-name ${manifest.producer} `);
  expect(printed).toContain(`--queue-url ${ingressQueue(manifest.wiring.queuePrefix)} `);
  expect(printed).toContain(`#dashboards/dashboard/${manifest.wiring.name}-us-east-1`);
});

test("a burst through the API and the producer is indexed once, with its last edit", async () => {
  for (let edit = 1; edit <= 5; edit++) {
    const reply = await named("Api").invoke(request("PUT", "kettle", { name: `Kettle ${edit}`, priceCents: 2900 }));
    expect(reply.statusCode).toBe(200);
  }
  const record = { job: "reindex-product", payload: { productId: "kettle" } };
  expect(await named("Producer").invoke([record, record, record])).toMatchObject(Array(3).fill({ ok: true }));
  await drain(sqs, lambdas);

  expect(await catalogueRow("index#kettle")).toMatchObject({ name: "Kettle 5", version: 5 });
  expect(await catalogueRow("edits#kettle")).toMatchObject({ edits: 5 });
  const counters = () => ["Published", "Debounced", "Succeeded"].map((metric) => counted("reindex-product", metric));
  await expect.poll(counters).toEqual([8, 7, 1]);
});

test("an import through the ingress queue is saved and indexed, and its bad record is kept", async () => {
  const rows = ["pan", "pot", "lid"].map((productId) => ({ productId, name: productId, priceCents: 100 }));
  for (const payload of [...rows, { productId: "nameless" }]) {
    const MessageBody = JSON.stringify({ job: "import-product", payload });
    await sqs.send(new SendMessageCommand({ QueueUrl: ingressQueue(manifest.wiring.queuePrefix), MessageBody }));
  }
  await drain(sqs, lambdas);

  for (const row of rows) expect(await catalogueRow(`index#${row.productId}`)).toMatchObject(row);
  expect(await messagesIn(sqs, rejectedQueue(manifest.wiring.name))).toBe(1);
});

test("a price gets through after a 429, and a deleted product leaves the index", async () => {
  await named("Producer").invoke({ job: "push-price", payload: { productId: "kettle" } });
  await named("Api").invoke(request("DELETE", "pan"));
  await drain(sqs, lambdas);

  expect(marketplace.received).toEqual(Array(2).fill({ productId: "kettle", priceCents: 2900 }));
  expect(await catalogueRow("index#pan")).toBeUndefined();
  for (const job of manifest.wiring.jobs) {
    expect(await messagesIn(sqs, deadLetterQueue(manifest.wiring.name, job))).toBe(0);
  }
});

test("each function's policy allows every call that it made", () => {
  expect(lambdas).toHaveLength(5);
  for (const { id, statements } of lambdas) {
    const made = recorder.calls.filter(({ caller }) => caller === id);
    expect(made.length, id).toBeGreaterThan(0);
    expect(made.filter((call) => !allows(statements, call))).toEqual([]);
  }
});

test("the API's policy allows none of the producer's calls for other jobs", () => {
  const others = recorder.calls.filter(
    ({ caller, resource, keys }) =>
      caller === named("Producer").id && !`${resource} ${keys}`.includes("reindex-product"),
  );
  expect(others.length).toBeGreaterThan(0);
  expect(others.filter((call) => allows(named("Api").statements, call))).toEqual([]);
});

test("cdk destroy leaves no table or queue", async () => {
  await moto.cdk("destroy", "--app", assembly, "--force");
  expect((await dynamo.send(new ListTablesCommand())).TableNames).toEqual([]);
  expect((await sqs.send(new ListQueuesCommand())).QueueUrls ?? []).toEqual([]);
});

import { fileURLToPath } from "node:url";
import { App, Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { AttributeType, StreamViewType, Table } from "aws-cdk-lib/aws-dynamodb";
import { Code, Function as Lambda, Runtime } from "aws-cdk-lib/aws-lambda";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Secret } from "aws-cdk-lib/aws-secretsmanager";
import { Topic } from "aws-cdk-lib/aws-sns";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { DebounceFor } from "debounce-for/cdk";
import { deployment } from "./deployment.js";
import * as jobs from "./fixtures/jobs.js";
import * as sources from "./fixtures/sources.js";

export const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}.ts`, import.meta.url));
export const entry = fixture("handler");

/** Bundling takes a second for each function, and the CDK's own validation four, so only their own tests have them. */
const quickApp = () => new App({ builtinCloudFormationValidation: false, context: { "aws:cdk:bundling-stacks": [] } });

export function newStack(name = "Shop", props = {}, app = quickApp()) {
  return new Stack(app, name, props);
}

export function newApp(scope, props = {}, listed = [jobs.debounced], id = "Jobs") {
  return new DebounceFor(scope, id, {
    definitions: fixture("sources"),
    producer: { entry },
    consumers: listed.map((job) => ({ job, entry })),
    ...props,
  });
}

export function newFunction(scope, id = "Api", props = {}) {
  return new Lambda(scope, id, {
    runtime: Runtime.NODEJS_24_X,
    handler: "index.handler",
    code: Code.fromInline("//"),
    ...props,
  });
}

export function newTable(scope, id = "Pages", props = {}) {
  const [partitionKey, sortKey] = ["pk", "sk"].map((name) => ({ name, type: AttributeType.STRING }));
  const stream = StreamViewType.NEW_AND_OLD_IMAGES;
  return new Table(scope, id, { partitionKey, sortKey, stream, timeToLiveAttribute: "ttl", ...props });
}

/** One source of each kind, on resources that are made in `scope`. */
export function addSources(app, scope, encryptionKey?) {
  const origins = {
    uploads: { bucket: new Bucket(scope, "Uploads", { encryptionKey }) },
    orders: { eventPattern: { source: ["shop"] } },
    edits: { topic: new Topic(scope, "Changes", { masterKey: encryptionKey }) },
    tasks: { queue: new Queue(scope, "Tasks", { encryptionMasterKey: encryptionKey }) },
    pages: { table: newTable(scope, "Pages", { encryptionKey }) },
    pushes: { secret: new Secret(scope, "Secret", { encryptionKey }) },
  };
  const byName = { ...sources };
  const add = ([name, origin]) => [
    name,
    { origin, added: app.addSource(byName[name], { ...origin, publishes: [jobs.debounced] }) },
  ];
  return Object.fromEntries(Object.entries(origins).map(add));
}

export const logicalId = (construct) => Stack.of(construct).getLogicalId(construct.node.defaultChild);

/** The stack as it would be deployed. `of` takes a construct. */
export function deployed(stack, options) {
  const template = Template.fromStack(stack).toJSON();
  const result = deployment(template, options);
  return {
    template,
    ...result,
    of: (construct) => result.properties(logicalId(construct)),
    fn: (construct) => result.lambda(logicalId(construct)),
    arn: (construct) => result.arn(logicalId(construct)),
  };
}

import { fileURLToPath } from "node:url";
import { App, Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { Code, Function as Lambda, Runtime } from "aws-cdk-lib/aws-lambda";
import { DebounceFor } from "debounce-for/cdk";
import { deployment } from "./deployment.js";
import * as jobs from "./fixtures/jobs.js";

export const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}.ts`, import.meta.url));
export const entry = fixture("handler");

/** Bundling takes a second for each function, so only the tests that are about it have it. */
export function newStack(name = "Shop", props = {}, app = new App({ context: { "aws:cdk:bundling-stacks": [] } })) {
  return new Stack(app, name, props);
}

export function newApp(scope, props = {}, listed = [jobs.debounced], id = "Jobs") {
  return new DebounceFor(scope, id, {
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

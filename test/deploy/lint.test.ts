import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { App } from "aws-cdk-lib";
import { Key } from "aws-cdk-lib/aws-kms";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Topic } from "aws-cdk-lib/aws-sns";
import { afterAll, beforeAll, expect, test } from "vitest";
import * as jobs from "../cdk/fixtures/jobs.js";
import { uploads } from "../cdk/fixtures/sources.js";
import { addSources, deployed, newApp, newFunction, newStack } from "../cdk/stack.js";
import { prepareExample } from "./example.js";

const directory = mkdtempSync(join(tmpdir(), "debounce-for-lint-"));
beforeAll(() => void execFileSync(".ci/install", ["cfn-lint"], { stdio: "inherit" }));
afterAll(() => rmSync(directory, { recursive: true }));

function expectClean(file) {
  // W3005 is a DependsOn that a reference implies, which the CDK writes for every function.
  const args = [file, "--ignore-checks", "W3005"];
  // The package's own entry point. The launcher in conda-forge's 1.47.1 imports a module that it no longer has.
  const main = ["-W", "ignore", "-c", "from cfnlint.runner import main; main()"];
  const { stdout, stderr, status } = spawnSync(".tools/cfn-lint/bin/python", [...main, ...args]);
  expect({ printed: `${stdout}${stderr}`, status }).toEqual({ printed: "", status: 0 });
}

test("cfn-lint accepts the example", async () => {
  const env = { ...process.env, HOME: directory, CDK_DISABLE_CLI_TELEMETRY: "true", CDK_DISABLE_VERSION_CHECK: "true" };
  expectClean((await prepareExample({ env }, directory)).templateFile);
});

test("cfn-lint and the CDK's own rules accept every kind of job, with every feature of the construct", () => {
  const context = { "aws:cdk:bundling-stacks": [], "@aws-cdk/core:validateAgainstDefaultRules": true };
  const stack = newStack("Shop", {}, new App({ context }));
  const key = new Key(stack, "Key");
  const alarmTopic = new Topic(stack, "Alarms", { masterKey: key, enforceSSL: true });
  const app = newApp(stack, { encryptionKey: key, alarmTopic }, Object.values(jobs));
  app.grantPublish(newFunction(stack), jobs.debounced);
  const operator = newFunction(stack, "Operator");
  app.grantOperate(operator);
  app.grantManageLeftovers(operator);
  app.subscribeToTopic(new Topic(stack, "Edits"));
  app.subscribeToEvents("Shop", { eventPattern: { source: ["shop"] } });

  addSources(app, stack, key);
  const consumers = [{ job: jobs.debounced, target: newFunction(stack, "Target") }];
  newApp(stack, { consumers, producer: undefined, tableName: "other" }, [], "Other").addSource(uploads, {
    bucket: new Bucket(stack, "More"),
    via: "eventbridge",
    suffix: ".md",
  });

  const file = join(directory, "features.json");
  writeFileSync(file, JSON.stringify(deployed(stack).template, null, 1));
  expectClean(file);
});

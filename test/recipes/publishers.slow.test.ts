// The publishers that are not TypeScript, each under its own tool, against moto.
import { execFile, execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { CreateRoleCommand, GetRolePolicyCommand, IAMClient, ListRolePoliciesCommand } from "@aws-sdk/client-iam";
import { CreateQueueCommand, ReceiveMessageCommand, SQSClient } from "@aws-sdk/client-sqs";
import { createProducer } from "debounce-for/producer";
import { afterAll, beforeAll, expect, test } from "vitest";
import * as reminder from "../../functions/recipes/reminder.js";
import { startMoto } from "../deploy/moto.js";
import { records, sqsRecord } from "../sources/events.js";
import { startRecipe } from "./service.js";

const run = promisify(execFile);
const directory = mkdtempSync(join(tmpdir(), "debounce-for-recipes-"));
let moto, sqs, QueueUrl;
beforeAll(async () => {
  moto = await startMoto(directory);
  sqs = new SQSClient({ ...moto.config, useQueueUrlAsEndpoint: false });
  ({ QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName: "shop_ingress" })));
});
afterAll(async () => {
  await moto?.stop();
  rmSync(directory, { recursive: true });
});

test("Python publishes, moves and cancels a reminder", async () => {
  const script = `
from datetime import datetime, timezone
import carts
for cart in ("left", "moved", "bought"): carts.cart_changed(cart)
carts.remind_at("moved", datetime(2026, 1, 1, 3, 0, 0, 500, timezone.utc))
carts.checked_out("bought")`;
  const env = {
    ...moto.env,
    AWS_DEFAULT_REGION: "us-east-1",
    JOBS_QUEUE_URL: QueueUrl,
    PYTHONPATH: "functions/recipes",
  };
  await run(".tools/moto/bin/python3", ["-B", "-c", script], { env });
  const { Messages } = await sqs.send(new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10 }));

  const app = await startRecipe(reminder.handler);
  const emails = await app.serve("MAIL_URL");
  const producer = createProducer([reminder.remind]);
  // A standard queue keeps no order, so each message comes after the one that was sent after it.
  for (const message of Messages.map(({ Body }, place) => sqsRecord(Body, place / 100)).reverse()) {
    expect(await producer(records(message))).toEqual({ batchItemFailures: [] });
  }
  await app.travel("25h");
  expect(app.rejected()).toEqual([]);
  expect(emails.map(({ at, json }) => `${json.cartId} at ${at / 3600}h`)).toEqual(["moved at 3h", "left at 24h"]);
});

test("cfn-lint accepts the SAM template", async () => {
  execFileSync(".ci/install", ["cfn-lint"], { stdio: "inherit" });
  // The launcher in conda-forge's build names a module that the package does not have.
  const lint = ["-c", "from cfnlint.runner import main; main()", "functions/recipes/publisher.yaml"];
  const env = { ...moto.env, AWS_DEFAULT_REGION: "us-east-1" };
  expect(await run(".tools/cfn-lint/bin/python", lint, { env })).toMatchObject({ stdout: "" });
});

test("the Terraform module finds the queue, and lets the role send to it", async () => {
  execFileSync(".ci/install", ["opentofu", "terraform-provider-aws"], { stdio: "inherit" });
  const iam = new IAMClient(moto.config);
  const RoleName = "api";
  await iam.send(new CreateRoleCommand({ RoleName, AssumeRolePolicyDocument: "{}" }));
  copyFileSync("functions/recipes/publisher.tf", join(directory, "publisher.tf"));
  // The provider comes from the same environment, so no registry is asked.
  const provider = { source: "registry.terraform.io/hashicorp/aws" };
  writeFileSync(
    join(directory, "main.tf.json"),
    JSON.stringify({ terraform: { required_providers: { aws: provider } } }),
  );
  const tofu = (...args) => run(resolve(".tools/opentofu/bin/tofu"), args, { cwd: directory, env: moto.env });
  await tofu("init", `-plugin-dir=${resolve(".tools/opentofu/plugins")}`);
  await tofu("apply", "-auto-approve", `-var=role=${RoleName}`);

  expect((await tofu("output", "-raw", "jobs_queue_url")).stdout).toBe(QueueUrl);
  const { PolicyNames } = await iam.send(new ListRolePoliciesCommand({ RoleName }));
  const { PolicyDocument } = await iam.send(new GetRolePolicyCommand({ RoleName, PolicyName: PolicyNames[0] }));
  expect(JSON.parse(decodeURIComponent(PolicyDocument)).Statement).toEqual([
    { Effect: "Allow", Action: "sqs:SendMessage", Resource: expect.stringMatching(/^arn:aws:sqs:.*:shop_ingress$/) },
  ]);
});

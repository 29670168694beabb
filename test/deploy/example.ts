// Deploys the example to a target, AWS or moto: `env` is the CDK's environment, and `config` that of the SDK's clients.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import {
  CloudFormationClient,
  DescribeStacksCommand,
  paginateListStackResources,
} from "@aws-sdk/client-cloudformation";
import { CloudWatchClient } from "@aws-sdk/client-cloudwatch";
import { DynamoDBClient, GetItemCommand } from "@aws-sdk/client-dynamodb";
import { S3Client } from "@aws-sdk/client-s3";
import { SQSClient } from "@aws-sdk/client-sqs";
import { unmarshall } from "@aws-sdk/util-dynamodb";
import { readManifests } from "../../lib/format/manifest.js";

/** Synthesizes it into `directory`, under a fresh name. */
export async function prepareExample({ env, config }, directory, context = {}) {
  const suffix = `-${randomBytes(4).toString("hex")}`;
  const StackName = `DebounceForExample${suffix}`;
  const assembly = join(directory, "cdk.out");
  /** Resolves to all that the command printed. */
  async function cdk(...args) {
    const options = { env, maxBuffer: 2 ** 26 };
    const { stdout, stderr } = await promisify(execFile)("node_modules/.bin/cdk", [...args, "--no-notices"], options);
    return stdout + stderr;
  }
  const flags = Object.entries({ ...context, suffix }).flatMap((pair) => ["--context", pair.join("=")]);
  await cdk("synth", "--quiet", "--app", "npx tsx test/deploy/probes/app.ts", "--output", assembly, ...flags);
  const templateFile = join(assembly, `${StackName}.template.json`);

  return {
    name: StackName,
    templateFile,
    bootstrap: () => cdk("bootstrap", "--app", assembly),
    destroy: () => cdk("destroy", "--app", assembly, "--force"),
    async deploy() {
      const printed = await cdk("deploy", "--app", assembly, "--method=direct", "--require-approval=never");
      const template = JSON.parse(readFileSync(templateFile, "utf8"));
      return { suffix, printed, template, ...(await describe(StackName, config)) };
    },
  };
}

async function describe(StackName, config) {
  const [client, dynamo, sqs, cloudWatch] = [CloudFormationClient, DynamoDBClient, SQSClient, CloudWatchClient].map(
    (Client) => new Client(config),
  );
  const s3 = new S3Client({ ...config, forcePathStyle: true });
  const physicalIds = {};
  for await (const page of paginateListStackResources({ client }, { StackName })) {
    for (const made of page.StackResourceSummaries) physicalIds[made.LogicalResourceId] = made.PhysicalResourceId;
  }
  /** Takes a logical id without its hash. */
  const nameOf = (path) => physicalIds[Object.keys(physicalIds).find((id) => id.slice(0, -8) === path)];
  const manifests = readManifests((await client.send(new DescribeStacksCommand({ StackName }))).Stacks[0].Outputs);
  const [manifest, probes] = ["catalogue", "probes"].map((app) =>
    manifests.find(({ wiring }) => wiring.name.startsWith(app)),
  );

  async function catalogueRow(pk) {
    const input = { TableName: nameOf("Catalogue"), Key: { pk: { S: pk } }, ConsistentRead: true };
    const { Item } = await dynamo.send(new GetItemCommand(input));
    return Item && unmarshall(Item);
  }
  return { dynamo, sqs, s3, cloudWatch, physicalIds, nameOf, manifest, probes, catalogueRow };
}

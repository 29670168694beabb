// `npm run test:aws`: deploys the example to the caller's account, checks it, and destroys it. `--moto` rehearses that.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline/promises";
import { parseArgs } from "node:util";
import { GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import { awsLambda } from "./aws-lambda.js";
import { runChecks } from "./checks.js";
import { prepareExample } from "./example.js";
import { startMoto } from "./moto.js";
import { startStandIns } from "./stand-ins.js";

const { values: flags } = parseArgs({ options: { moto: { type: "boolean" } } });
const directory = mkdtempSync(join(tmpdir(), "debounce-for-aws-"));
const moto = flags.moto ? await startMoto(directory) : undefined;

/** Returns the target, with its region pinned so that the CDK and the SDK cannot differ. */
async function confirmedTarget() {
  const { env = process.env, config = {} } = moto ?? {};
  const sts = new STSClient(config);
  const region = await sts.config.region();
  const { Account, Arn } = await sts.send(new GetCallerIdentityCommand());
  console.log(`This deploys a stack to ${moto ? "moto's" : "the AWS"} account ${Account} in ${region}, as ${Arn}.`);
  console.log("It needs `npx cdk bootstrap` there, takes up to half an hour, is billed, and destroys the stack.");
  console.log("Type the account's number to go on:");
  for await (const answer of createInterface({ input: process.stdin })) {
    if (answer.trim() === Account) return { env: { ...env, AWS_REGION: region }, config };
    break;
  }
  throw new Error("Not confirmed. Nothing was deployed.");
}

async function check(target, example) {
  console.log(`Deploying ${example.name}. If this is interrupted, delete that stack.`);
  const app = await example.deploy();
  const lambda = moto ? await startStandIns(moto, app) : awsLambda(target.config, app);
  const rows = await runChecks(app, lambda, ({ check, result }) => console.log(`${check}: ${result}`));
  await lambda.stop();
  console.table(rows);
  if (rows.some(({ result }) => result.startsWith("FAILED"))) process.exitCode = 1;
}

try {
  const target = await confirmedTarget();
  process.stdin.destroy();
  const example = await prepareExample(target, directory);
  if (moto) await example.bootstrap();
  await check(target, example).catch(fail);
  console.log(`Destroying ${example.name}.`);
  await example.destroy();
} catch (error) {
  fail(error);
} finally {
  await moto?.stop();
  rmSync(directory, { recursive: true, force: true });
}

function fail(error) {
  console.error(error.message);
  process.exitCode = 1;
}

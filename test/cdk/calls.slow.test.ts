// Every kind of job runs against the local servers, with the environment and the policies of the template.
import { setTimeout as sleep } from "node:timers/promises";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { CreateQueueCommand, SQSClient } from "@aws-sdk/client-sqs";
import { publish, publishMany } from "debounce-for";
import * as admin from "debounce-for/admin";
import { handle } from "debounce-for/consumer";
import { createProducer } from "debounce-for/producer";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createHandler as createHealer } from "../../lib/admin/heal.js";
import { createRuntime, withRuntime } from "../../lib/aws/runtime.js";
import { readWirings } from "../../lib/format/wiring.js";
import { createTable, localConfig } from "../../lib/local/dynamo-server.js";
import { startServers } from "../../lib/local/servers.js";
import { systemClock } from "../../lib/support/clock.js";
import * as definitions from "./fixtures/jobs.js";
import { allows, startRecorder } from "./iam.js";
import { drain, queueUrl } from "./poll.js";
import { deployed, logicalId, newApp, newFunction, newStack } from "./stack.js";

const jobs = Object.values(definitions);
const stack = newStack();
const app = newApp(stack, {}, jobs);
const publishers = jobs.map((job) => newFunction(stack, `Publishes-${job.name}`));
for (const [i, job] of jobs.entries()) app.grantPublish(publishers[i], job);
const operator = newFunction(stack, "Operator");
app.grantOperate(operator);
const { fn, all, arn } = deployed(stack);

const servers = await startServers();
const recorder = await startRecorder(servers);
afterAll(() => Promise.all([recorder.stop(), servers.stop()]));

/** fauxqs knows a queue only by the URL that it gave it. */
let queuePrefix;

function lambda(construct, handler, clock = systemClock) {
  const { id, environment, Timeout } = fn(construct);
  const config = { ...localConfig(recorder.endpoint), credentials: { accessKeyId: id, secretAccessKey: "local" } };
  const runtime = createRuntime({
    dynamo: new DynamoDBClient(config),
    sqs: new SQSClient(config),
    wirings: () => readWirings(environment).map((wiring) => ({ ...wiring, queuePrefix })),
    clock,
    log() {},
  });
  const context = { getRemainingTimeInMillis: () => 1000 * Timeout };
  return { ...fn(construct), invoke: (event) => withRuntime(runtime, () => handler(event, context)) };
}

const redriven = [];
let rejected, healed;

beforeAll(async () => {
  await createTable(servers.dynamo, logicalId(app.table));
  for (const { QueueName } of all("AWS::SQS::Queue")) await servers.sqs.send(new CreateQueueCommand({ QueueName }));
  queuePrefix = (await queueUrl(servers.sqs, arn(app.ingressQueue))).replace(/_ingress$/, "");

  for (const [i, job] of jobs.entries()) {
    await lambda(publishers[i], async () => {
      for (const version of [2, 1, 3]) await publish(job, { id: "busy", version });
      await publishMany(job, [{ id: "other" }, { id: "failing" }]);
    }).invoke();
  }
  const producer = lambda(app.producer, createProducer(jobs));
  await producer.invoke([...jobs.map(({ name }) => ({ job: name, payload: { id: "sent" } })), { job: "unknown" }]);

  const lastRuns = new Set();
  const workOf = (job) => async (events, run) => {
    // Long enough for the job that shares the lock to find it taken.
    await sleep(150);
    for (const event of [events].flat()) {
      if (event.id !== "failing" || run.attempt === 2) lastRuns.add(`${job.name} ${event.id}`);
      if (event.id !== "failing") continue;
      if (!job.batched) throw new Error("Failed");
      run.failItem(event, new Error("Failed"));
    }
  };
  const consumers = jobs.map((job) => lambda(app.job(job).consumer, handle(job, workOf(job))));
  // Each job has four keys. The queues are not empty by then: a job that waited for the lock left a timer for its expiry.
  await drain(servers.sqs, consumers, () => lastRuns.size === 4 * jobs.length);

  await lambda(operator, async () => {
    for (const job of jobs) {
      await publish(job, { id: "busy", version: 4 });
      await admin.inspect(job, "busy");
      await admin.flush(job, "busy");
      await admin.cancel(job, "busy");
      redriven.push(...(await admin.redrive(job)).letters);
    }
    await admin.status(jobs);
    await admin.repair(jobs);
    rejected = await admin.rejected(jobs[0]);
    for (const job of jobs) await publish(job, { id: "stranded" });
  }).invoke();

  const later = { ...systemClock, now: () => Date.now() + 3_600_000 };
  healed = await lambda(app.healer, createHealer(jobs.map((job) => job.settings)), later).invoke();
});

const callsBy = (construct) => recorder.calls.filter(({ caller }) => caller === logicalId(construct));
const refused = (construct, calls) => calls.filter((call) => !allows(fn(construct).statements, call));

test("the run reached locks, buckets, wake-ups, dead letters and rejections", () => {
  const rows = new Set(recorder.calls.flatMap(({ keys = [] }) => keys.map((key) => key.split("#")[1])));
  expect([...rows].sort()).toEqual(["bucket", "job", "lock", "rate"]);
  const [charge, refund] = [app.job(definitions.charge), app.job(definitions.refund)];
  const wakes = (from, to) => callsBy(from.consumer).some(({ resource }) => resource === arn(to.queue));
  expect(wakes(charge, refund) || wakes(refund, charge)).toBe(true);
  expect(redriven).toHaveLength(jobs.length);
  expect(rejected.records).toHaveLength(1);
  expect(healed.filter(({ overdue }) => overdue > 0)).toHaveLength(jobs.length);
});

test("each function's policy allows every call that it made", () => {
  for (const construct of [app.producer, app.healer, operator, ...publishers, ...app.jobs.map((job) => job.consumer)]) {
    expect(callsBy(construct).length).toBeGreaterThan(0);
    expect(refused(construct, callsBy(construct))).toEqual([]);
  }
});

test("no publisher may make any call of another job's publisher", () => {
  for (const publisher of publishers) {
    const theirs = publishers.filter((other) => other !== publisher).flatMap(callsBy);
    expect(refused(publisher, theirs)).toEqual(theirs);
  }
});

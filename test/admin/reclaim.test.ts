import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { CreateQueueCommand } from "@aws-sdk/client-sqs";
import { expect, onTestFinished, test } from "vitest";
import { drainLeftover } from "../../lib/admin/drain.js";
import { leftovers } from "../../lib/admin/leftovers.js";
import { createHandler } from "../../lib/admin/reclaim.js";
import { backendFor } from "../../lib/aws/backend.js";
import { withRuntime } from "../../lib/aws/runtime.js";
import { deadLetterQueue, ingressQueue, rejectedQueue, sourceQueue, timerQueue } from "../../lib/format/wiring.js";
import { put, queuesOf, removeJob, taggedRig, tagQueues, withRemovedInputQueues } from "./deploys.js";
import { POLICIES, rig, servers } from "./rig.js";

/** Plays CloudFormation, and returns the step's reply. `meanwhile` is called for each of its waits. */
async function deployStep(app, RequestType, { jobsBefore, sources = [], meanwhile = () => {} } = {}) {
  let reply;
  const server = createServer(async (request, response) => {
    reply = { type: request.headers["content-type"], ...(await json(request)) };
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());

  const { name, jobs } = app.wiring;
  const properties = (listed) => ({
    App: name,
    Queues: [
      ...listed.map((job) => deadLetterQueue(name, job)),
      ingressQueue(name),
      rejectedQueue(name),
      ...sources.map((source) => sourceQueue(name, source)),
    ],
  });
  const request = {
    RequestType,
    RequestId: "request",
    LogicalResourceId: "Step",
    ResponseURL: `http://127.0.0.1:${server.address().port}`,
    ResourceProperties: properties(jobs),
    OldResourceProperties: jobsBefore && properties(jobsBefore),
  };
  const clock = { now: app.now, after: (_ms, callback) => Promise.resolve(meanwhile()).then(callback) };
  await withRuntime({ ...app.runtime, clock }, () => createHandler()(request));
  return reply;
}

const namesOf = async ({ wiring }) => (await queuesOf(wiring)).map((url) => url.slice(wiring.queuePrefix.length));
const backendOf = (app) => backendFor(app.runtime, app.jobs[0].settings);

test("a job that is put back gets its queue's name, and then its events", async () => {
  const app = await taggedRig(POLICIES.debounce, POLICIES.debounce);
  await app.kill({ id: "dead", n: 1 });
  await app.publish({ id: "waits", n: 2 });
  await removeJob(app.wiring, "job0");

  const reply = await deployStep(app, "Update", { jobsBefore: ["job1"] });
  expect(reply).toEqual({
    Status: "SUCCESS",
    RequestId: "request",
    LogicalResourceId: "Step",
    PhysicalResourceId: "Step",
  });
  expect(await namesOf(app)).toEqual(["_dead-job1", "_ingress", "_left-job0", "_rejected"]);

  for (const queue of [deadLetterQueue, timerQueue]) {
    await servers.sqs.send(new CreateQueueCommand({ QueueName: queue(app.wiring.name, "job0") }));
  }
  expect(await drainLeftover(backendOf(app), "job0")).toMatchObject({ moved: 1 });
  await app.redrive();
  await app.repair();
  await app.settle();
  expect(app.runs.sort()).toEqual([1, 2]);
});

test("a producer and a source that are put back get their queues' names, and a deployed source keeps its own", async () => {
  const app = await withRemovedInputQueues(POLICIES.debounce);
  expect(await deployStep(app, "Create", { sources: ["gone", "stays"] })).toMatchObject({ Status: "SUCCESS" });
  expect(await namesOf(app)).toEqual(["_dead-job0", "_from-stays", "_held-gone", "_left_ingress", "_rejected"]);

  const { name, queuePrefix, table } = app.wiring;
  await servers.sqs.send(new CreateQueueCommand({ QueueName: sourceQueue(name, "gone") }));
  await tagQueues(app.wiring, table, ["from-gone"]);
  await drainLeftover(backendOf(app), "@producer");
  expect(await app.take(sourceQueue(queuePrefix, "gone"))).toMatchObject([{ Body: "gone" }]);
});

test("a stack that was destroyed can be deployed again, and its unread messages are set aside", async () => {
  const app = await taggedRig(POLICIES.debounce);
  await put(ingressQueue(app.wiring.queuePrefix), "unread");
  await removeJob(app.wiring, "job0");

  expect(await deployStep(app, "Create")).toMatchObject({ Status: "SUCCESS" });
  expect(await namesOf(app)).toEqual(["_left_ingress"]);
  expect(await leftovers(backendOf(app))).toMatchObject([
    { name: "@producer", queues: [{ kind: "ingress", messages: 1 }] },
  ]);
});

test.each([
  ["an upgrade from release 0.1", rig],
  ["a second stack with the same name", taggedRig],
])("%s touches no deployed queue", async (_, deploy) => {
  const app = await deploy(POLICIES.debounce);
  await app.kill({ id: "dead", n: 1 });
  expect(await deployStep(app, "Create")).toMatchObject({ Status: "SUCCESS" });
  expect(await namesOf(app)).toEqual(["_dead-job0", "_ingress", "_rejected"]);
  expect(await app.take(app.deadUrl)).toHaveLength(1);
});

test.each([
  ["a destroy", "Delete", {}],
  ["an update that adds no queue", "Update", { jobsBefore: ["job0"] }],
])("%s deletes nothing", async (_, type, options) => {
  const app = await taggedRig(POLICIES.debounce);
  await removeJob(app.wiring, "job0");
  expect(await deployStep(app, type, options)).toMatchObject({ Status: "SUCCESS" });
  expect(await namesOf(app)).toHaveLength(3);
});

test("a queue that someone else made fails the deploy", async () => {
  const app = await rig(POLICIES.debounce);
  await removeJob(app.wiring, "job0");
  expect(await deployStep(app, "Create")).toMatchObject({
    Status: "FAILED",
    Reason: expect.stringContaining("no deploy kept it"),
  });
  expect(await namesOf(app)).toHaveLength(3);
});

test("a kept queue that still gets messages fails the deploy, and keeps them", async () => {
  const app = await taggedRig(POLICIES.debounce);
  const ingress = ingressQueue(app.wiring.queuePrefix);
  await removeJob(app.wiring, "job0");
  const reply = await deployStep(app, "Create", { meanwhile: () => put(ingress, "late") });
  expect(reply).toMatchObject({ Status: "FAILED", Reason: expect.stringContaining("Stop whatever sends to it") });
  expect(await app.take(ingress)).toMatchObject([{ Body: "late" }]);
});

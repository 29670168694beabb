import { CreateQueueCommand, GetQueueAttributesCommand, SendMessageCommand } from "@aws-sdk/client-sqs";
import { defineJob, publish } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { expect, onTestFinished, test, vi } from "vitest";
import { createRuntime, withRuntime } from "../../lib/aws/runtime.js";
import { startLocalApp } from "../../lib/local/local-app.js";
import { poll } from "../../lib/local/poller.js";
import { systemClock } from "../../lib/support/clock.js";
import { eventually, useServers } from "../support/local.js";

const servers = useServers();

test("the servers are on loopback", () => {
  expect([servers.dynamoEndpoint, servers.sqsEndpoint].map((url) => new URL(url).hostname)).toEqual([
    "127.0.0.1",
    "127.0.0.1",
  ]);
});

test("a publisher that has only the app's environment reaches it with the default clients", async () => {
  const job = defineJob({ name: "index", debounce: { window: "0s" } });
  const handled = [];
  const app = await startLocalApp(servers, [handle(job, (event) => handled.push(event))]);
  onTestFinished(app.stop);
  for (const [name, value] of Object.entries(app.environment)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());

  await withRuntime(createRuntime({ log() {} }), () => publish(job, { id: "a1" }));
  await eventually(() => expect(app.counters(job).succeeded).toBe(1));
  expect(handled).toEqual([{ id: "a1" }]);
});

test("the poller deletes what was handled, and brings back what was reported or thrown", async () => {
  const { sqs } = servers;
  const { QueueUrl } = await sqs.send(
    new CreateQueueCommand({ QueueName: "q", Attributes: { VisibilityTimeout: "1" } }),
  );
  for (const MessageBody of ["good", "bad"]) await sqs.send(new SendMessageCommand({ QueueUrl, MessageBody }));
  const [batches, errors] = [[], []];
  async function handler({ Records }) {
    batches.push(Records.map(({ body }) => body).sort());
    if (batches.length === 1) throw new Error("crashed");
    const failed = Records.filter(({ body }) => body === "bad" && batches.length === 2);
    return { batchItemFailures: failed.map(({ messageId }) => ({ itemIdentifier: messageId })) };
  }
  const onError = ({ message }) => errors.push(message);
  const stop = poll(sqs, systemClock, { queueUrl: QueueUrl, handler, timeoutMs: 1000, concurrency: 1, onError });
  await eventually(() => expect(batches).toHaveLength(3));
  await stop();

  expect([batches, errors]).toEqual([[["bad", "good"], ["bad", "good"], ["bad"]], ["crashed"]]);
  const { Attributes } = await sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ["All"] }));
  expect(Attributes).toMatchObject({ ApproximateNumberOfMessages: "0", ApproximateNumberOfMessagesNotVisible: "0" });
});

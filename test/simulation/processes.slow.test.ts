import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { SetQueueAttributesCommand } from "@aws-sdk/client-sqs";
import { expect, onTestFinished, test, vi } from "vitest";
import { timerQueue } from "../../lib/format/wiring.js";
import { defineJob } from "../../lib/index.js";
import { createResources, environmentFor, startServers } from "../../lib/local/servers.js";

const options = { name: "hot", debounce: { window: "200ms" }, timeout: "5m" };
const WAVES = 3;
const AT_A_TIME = 200;
const PUBLISHERS = 4;
const PAST_EVERY_LEASE_MS = 600_000;
const PATIENTLY = { timeout: 120_000, interval: 50 };

test.each([false, true])(
  "the last of 200 publishes at a time runs, though consumers are killed in every wave (versions: %s)",
  async (isVersioned) => {
    const servers = await startServers();
    const children = [];
    onTestFinished(async () => {
      for (const child of children) child.kill("SIGKILL");
      await servers.stop();
    });
    const wiring = await createResources(servers, "real", [defineJob(options).settings]);
    const QueueUrl = timerQueue(wiring.queuePrefix, options.name);
    await servers.sqs.send(new SetQueueAttributesCommand({ QueueUrl, Attributes: { VisibilityTimeout: "2" } }));

    let aheadMs = 0;
    const start = (role) => {
      const script = fileURLToPath(new URL("real-process.ts", import.meta.url));
      const env = { ...process.env, ...environmentFor(servers, wiring) };
      const settings = JSON.stringify({ role, options, isVersioned, aheadMs });
      children.push(fork(script, [settings], { env, execArgv: ["--import", "tsx"] }));
      return children.at(-1);
    };

    // A handler says that it has started, and goes on only when it is told to.
    const runs = [];
    const startConsumers = () =>
      [start("consumer"), start("consumer")].map((consumer) =>
        consumer.on("message", (event) =>
          runs.push({ event, consumer, others: runs.filter((run) => !run.end).length }),
        ),
      );
    const publishers = Array.from({ length: PUBLISHERS }, () => start("publisher"));
    let consumers = startConsumers();

    for (let wave = 0; wave < WAVES; wave++) {
      const events = Array.from({ length: AT_A_TIME }, (_, index) => ({ wave, number: wave * AT_A_TIME + index }));
      await Promise.all(
        publishers.map((publisher, share) => {
          publisher.send({ aheadMs, events: events.filter((_, index) => index % PUBLISHERS === share).reverse() });
          return once(publisher, "message");
        }),
      );
      await vi.waitUntil(() => runs.some((run) => !run.end), PATIENTLY);
      await Promise.all(consumers.map((consumer) => consumer.kill("SIGKILL") && once(consumer, "close")));
      for (const run of runs) run.end ??= "killed";
      aheadMs += PAST_EVERY_LEASE_MS;
      consumers = startConsumers();
    }

    // No publish follows the last kill, so only the protocol can bring the event back.
    await vi.waitUntil(async () => {
      for (const run of runs.filter(({ end }) => !end)) {
        run.end = "finished";
        run.consumer.send("go on");
      }
      const { Items } = await servers.dynamo.send(new ScanCommand({ TableName: wiring.table }));
      return Items.every((row) => row.ttl && !row.event);
    }, PATIENTLY);

    expect(runs.map(({ end }) => end)).toEqual([...Array(WAVES).fill("killed"), "finished"]);
    expect(runs.filter(({ others }) => others > 0)).toEqual([]);
    const order = runs.map(({ event }) => (isVersioned ? event.number : event.wave));
    expect(order).toEqual(order.toSorted((a, b) => a - b));
    expect(order.at(-1)).toBe(isVersioned ? WAVES * AT_A_TIME - 1 : WAVES - 1);
  },
);

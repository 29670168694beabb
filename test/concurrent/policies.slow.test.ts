import { setTimeout as sleep } from "node:timers/promises";
import { SendMessageCommand } from "@aws-sdk/client-sqs";
import { defineJob, publish, publishMany } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { expect, onTestFinished, test } from "vitest";
import { ingressQueue } from "../../lib/format/wiring.js";
import { startLocalApp } from "../../lib/local/local-app.js";
import { inNewProcess } from "../support/faults.js";
import { eventually, useServers } from "../support/local.js";
import { busiestSpan, key, times, version } from "../support/timeline.js";

// Real time, real sockets and real races. The assertions hold however fast or slow the machine is.

const servers = useServers();
const KEYS = ["a", "b", "c"];
const ROUNDS = 4;
let apps = 0;

/**
 * Publishes to every key by four routes at once, round after round, and resolves once each event is accounted for.
 * Every publish and every invocation is a process of its own, and every third timer is delivered twice.
 */
async function race(optionsByName) {
  const jobs = Object.entries(optionsByName).map(([name, options]) => defineJob({ name, key, ...options }));
  const [calls, overlaps, logs] = [[], [], []];
  const running = new Set();
  let deliveries = 0;

  const consumers = jobs.map((job) => {
    const consumer = handle(job, async (input, run) => {
      calls.push({ job: job.name, key: run.key, ids: [input].flat().map(({ id }) => id), at: Date.now() / 1000 });
      if (running.has(run.key)) overlaps.push(run.key);
      running.add(run.key);
      await sleep(30);
      running.delete(run.key);
    });
    async function invoke(event, context) {
      const copies = event.Records.filter(() => ++deliveries % 3 === 0);
      const replies = [event.Records, copies].map((Records) => inNewProcess(() => consumer({ Records }, context)));
      return (await Promise.all(replies))[0];
    }
    return Object.assign(invoke, { job });
  });
  const app = await startLocalApp(servers, consumers, { name: `app${++apps}`, log: (entry) => logs.push(entry) });
  onTestFinished(app.stop);

  const QueueUrl = ingressQueue(app.wiring.queuePrefix);
  const records = (job, events) => events.map((payload) => ({ job: job.name, payload }));
  const routes = [
    (job, events) => Promise.all(events.map((event) => inNewProcess(() => publish(job, event)))),
    (job, events) => inNewProcess(() => publishMany(job, events)),
    (job, events) => inNewProcess(() => app.producer(records(job, events))),
    (job, events) =>
      servers.sqs.send(new SendMessageCommand({ QueueUrl, MessageBody: JSON.stringify(records(job, events)) })),
  ];
  const ids = [];
  for (let round = 0; round < ROUNDS; round++) {
    await Promise.all(
      routes.map((route, index) => {
        const events = KEYS.map((key) => ({ id: `${key}${round * routes.length + index + 1}` }));
        ids.push(...events.map(({ id }) => id));
        return route(jobs[(round + index) % jobs.length], events);
      }),
    );
    await sleep(300);
  }

  const total = (counter) => jobs.reduce((sum, job) => sum + app.counters(job)[counter], 0);
  await eventually(() => {
    expect([total("published"), total("succeeded") + total("debounced") + total("duplicates")]).toEqual([48, 48]);
  });
  const handled = calls.flatMap((call) => call.ids);
  expect(logs.filter((entry) => "error" in entry)).toEqual([]);
  expect(new Set(handled).size).toBe(handled.length);
  return { calls, overlaps, total, handled, ids };
}

test.each([
  ["debounce", { debounce: { window: "100ms", maxWait: "500ms" } }],
  ["debounce with a rate limit", { debounce: { window: "0s" }, rateLimit: { limit: 4, per: "1s" } }],
  ["batch", { batch: { window: "100ms", maxSize: 2 } }],
])("%s ends on each key's newest event, and never overlaps or goes back", async (_name, options) => {
  const { overlaps, handled } = await race({ job: { ...options, version } });
  expect(overlaps).toEqual([]);
  for (const name of KEYS) {
    const versions = handled.filter((id) => key({ id }) === name).map((id) => version({ id }));
    expect(versions).toEqual(versions.toSorted((a, b) => a - b));
    expect(versions.at(-1)).toBe(16);
  }
});

test.each(["finished", "started"])("unique until %s runs what it accepts, and never overlaps", async (until) => {
  const { overlaps, total, handled } = await race({ job: { unique: { until } } });
  expect([overlaps, handled.length, new Set(handled.map((id) => id[0])).size]).toEqual([
    [],
    48 - total("duplicates"),
    3,
  ]);
  expect(total("duplicates")).toBeGreaterThan(0);
});

test.each([
  ["withoutOverlapping", { job: { withoutOverlapping: true } }],
  ["a shared lock", Object.fromEntries(times(3, (n) => [`job${n}`, { withoutOverlapping: { lock: "account" } }]))],
])("%s runs every event, and never two of a key at once", async (_name, jobs) => {
  const { overlaps, handled, ids } = await race(jobs);
  expect([overlaps, handled.sort()]).toEqual([[], ids.sort()]);
});

test("a shared bucket runs every event within its limit", async () => {
  const options = { rateLimit: { limit: 12, per: "2s", bucket: "api" }, retry: { attempts: 1 } };
  const { calls, handled, ids } = await race({ x: options, y: options });
  expect(handled.sort()).toEqual(ids.sort());
  // A call is noted a moment after it is let through, and the process may be descheduled in between.
  expect(busiestSpan(calls, 1.8)).toBeLessThanOrEqual(12);
});

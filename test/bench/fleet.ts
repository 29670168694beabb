// Consumers that race as Lambda's containers would, in virtual time. Their requests are real, and reach dynalite.
import assert from "node:assert/strict";
import { createRuntime, currentRuntime, withRuntime } from "../../lib/aws/runtime.js";
import { handle } from "../../lib/consumer/index.js";
import { defineJob, publishMany } from "../../lib/index.js";
import { costOf } from "../../lib/replay/prices.js";
import { CONSUMER_GB } from "../../lib/replay/usage.js";
import { type Clock, sleep } from "../../lib/support/clock.js";
import { startTestApp } from "../../lib/testing/index.js";
import { Meter } from "./meter.js";
import { NETWORK_MS, START_MS } from "./workloads.js";

export const CONTAINERS = 50;

export interface Event {
  id: number;
  tenant: number;
}

/** Requests that set out together arrive together, and the table takes them in any order. */
function network(clock: Clock) {
  const arrivals = new Map<number, Promise<unknown>>();
  return (next) => async (args) => {
    const nowMs = clock.now();
    if (!arrivals.has(nowMs)) arrivals.set(nowMs, sleep(clock, NETWORK_MS));
    await arrivals.get(nowMs);
    arrivals.delete(nowMs);
    return next(args);
  };
}

/** Runs `scenario` on one job, and then until all its events have run. It throws unless each ran once. */
export async function runFleet(options: object, scenario: (fleet: Fleet) => Promise<unknown>) {
  const job = defineJob({ name: "reindex-product", key: ({ id }: Event) => id, ...options });
  const starts: (Event & { atMs: number })[] = [];
  const consumer = handle(job, (event: Event) => void starts.push({ ...event, atMs: app.now() }));
  let published = 0;
  let isHeld = false;
  // A message stays in its queue while every container is busy.
  const poll = () => (isHeld || idle.length === 0 ? app.pause() : app.resume());

  async function invoke(event, context) {
    const [memory, startMs] = [idle.shift(), app.now()];
    poll();
    try {
      return await withRuntime({ ...currentRuntime(), memory }, () => consumer(event, context));
    } finally {
      // Lambda receives the batch and deletes it.
      meter.counts.sqsRequests += 2;
      meter.counts.invocations++;
      meter.counts.gbSeconds += ((app.now() - startMs) / 1000) * CONSUMER_GB;
      idle.push(memory);
      poll();
    }
  }

  const app = await startTestApp([Object.assign(invoke, { job })], { now: START_MS });
  const { memory: _shared, ...runtime } = currentRuntime();
  const idle = Array.from({ length: CONTAINERS }, () => createRuntime(runtime).memory);
  const meter = new Meter([runtime.dynamo], runtime.sqs);
  const delay = network(runtime.clock);
  for (const client of [runtime.dynamo, runtime.sqs]) client.middlewareStack.add(delay, { priority: "high" });

  const fleet: Fleet = {
    travel: app.travel,
    async publish(events, timing) {
      isHeld = events.length > 1;
      poll();
      let isOver = false;
      const publishing = withRuntime(createRuntime(runtime), () => publishMany(job, events, timing)).finally(() => {
        isOver = true;
      });
      await Promise.all([
        publishing,
        (async () => {
          while (!isOver) await app.travel(`${NETWORK_MS}ms`);
        })(),
      ]);
      published += events.length;
      isHeld = false;
      poll();
    },
  };

  try {
    await scenario(fleet);
    for (let hours = 0; starts.length < published && hours < 24; hours++) await app.travel("1h");
    // Timers that are left over are billed too.
    await app.travel("1h");
    assert.deepEqual([starts.length, new Set(starts.map(({ id }) => id)).size], [published, published], "runs");
    assert.deepEqual(app.logs().slice(0, 1), []);
  } finally {
    await app.stop();
  }

  const { counts, mostWriteUnits, unitsByPartition } = meter;
  const writeUnits = counts.writeUnits + counts.failedWrites * mostWriteUnits;
  return {
    starts,
    /** For each event. */
    writes: counts.writes / published,
    messages: counts.messages / published,
    dollars: costOf({ ...counts, writeUnits }).total / published,
    busiestPartitionUnits: Math.max(0, ...unitsByPartition.values()) / published,
  };
}

export interface Fleet {
  travel(duration: string): Promise<void>;
  /** No consumer starts until the whole list is stored, so a list makes a backlog. */
  publish(events: Event[], timing?: object): Promise<void>;
}

import assert from "node:assert/strict";
import { costOf } from "../../lib/replay/prices.js";
import { JOBS } from "./jobs.js";
import { type Counts, noCounts } from "./meter.js";
import { idOf } from "./payloads.js";
import type { Pair, Rig } from "./rig.js";
import type { SideName } from "./sides.js";
import { START_MS, type Step, type Workload } from "./workloads.js";

export interface Figures extends Counts {
  /** The write units of the publisher alone. */
  publishUnits: number;
  runs: number;
  dollarsPerMillion: number;
  /** Publishing and consuming, without the wait for the window. */
  seconds: number;
  eventsPerSecond: number;
  medianMs?: number;
  p99Ms?: number;
  publisherBytes?: number;
  consumerBytes?: number;
}

export type Result = { title: string; events: number; keys: number } & Record<SideName, Figures>;

/** The queue is polled this often, so messages that fall due together share an invocation. */
const POLL_MS = 1000;
/** The sides take turns after this many events for each publisher, so that a busy machine slows them alike. */
const TURN_EVENTS = 10;

export const quantile = (values: number[], share: number): number | undefined =>
  values.toSorted((a, b) => a - b)[Math.floor(share * values.length)];

/** One side's way through a workload. */
class Run {
  /** How many messages each poll will find. */
  readonly due = new Map<number, number>();
  readonly latenciesMs: number[] = [];
  readonly lastRan = new Map<string, number>();
  elapsedMs = 0;

  constructor(readonly pair: Pair) {}

  async publish(step: Step, firstSerial: number) {
    const reply = await this.pair.publisher.call("publish", { ...step, firstSerial });
    this.latenciesMs.push(...reply.latenciesMs);
    this.#note(step.atMs, reply);
  }

  async consume(atMs: number, most: number) {
    const waiting = this.due.get(atMs) ?? 0;
    if (waiting === 0) return;
    if (waiting > most) this.due.set(atMs, waiting - most);
    else this.due.delete(atMs);
    const reply = await this.pair.consumer.call("consume", { atMs, messages: Math.min(waiting, most) });
    for (const [id, serial] of reply.ran) this.lastRan.set(id, serial);
    this.#note(atMs, reply);
  }

  #note(nowMs: number, { elapsedMs, delays }: { elapsedMs: number; delays: number[] }) {
    this.elapsedMs += elapsedMs;
    for (const seconds of delays) {
      const atMs = POLL_MS * Math.ceil((nowMs + 1000 * seconds) / POLL_MS);
      this.due.set(atMs, (this.due.get(atMs) ?? 0) + 1);
    }
  }
}

/** Runs a workload on every side until no message is left. It throws if a side did not run each key's last event. */
export async function measure(rig: Rig, { title, steps, options }: Workload): Promise<Result> {
  const pairs = options.isFresh ? await rig.startPairs() : rig.pairs;
  const containers = pairs.flatMap(({ publisher, consumer }) => [publisher, consumer]);
  for (const { name, publisher, consumer } of pairs) {
    const wiring = await rig.createApp(JOBS[options.job].settings);
    for (const container of [publisher, consumer]) await container.call("open", { name, wiring, options });
  }

  const runs = pairs.map((pair) => new Run(pair));
  const turnSize = TURN_EVENTS * options.publishers;
  const turns = steps
    .toSorted((a, b) => a.atMs - b.atMs)
    .flatMap((step) => split({ ...step, atMs: START_MS + step.atMs }, options.isList ? step.keys.length : turnSize));
  /** The serials that may be a key's last. Publishes that overlap land in any order. */
  const lastOf = new Map<string, { from: number; to: number }>();
  let events = 0;

  for (;;) {
    const pollAtMs = Math.min(...runs.flatMap((run) => [...run.due.keys()]));
    const turn = turns[0]?.atMs < pollAtMs ? turns.shift() : undefined;
    if (!turn && pollAtMs === Number.POSITIVE_INFINITY) break;
    await rig.setClock(turn?.atMs ?? pollAtMs);
    // Each side has its turn at going first.
    runs.push(runs.shift());
    for (const run of runs) await (turn ? run.publish(turn, events) : run.consume(pollAtMs, turnSize));
    const from = events;
    const overlaps = options.publishers > 1 && !options.isList;
    for (const key of turn?.keys ?? []) {
      lastOf.set(idOf(key), { from: overlaps ? from : events, to: events++ });
    }
  }

  const result = { title, events, keys: lastOf.size };
  for (const run of runs) {
    for (const [id, { from, to }] of lastOf) {
      const serial = run.lastRan.get(id);
      assert(serial >= from && serial <= to, `${title}, ${run.pair.name}: ${id} ended on event ${serial}, not ${to}.`);
    }
    result[run.pair.name] = await figuresOf(run, events, options.isFresh);
  }
  if (options.isFresh) await Promise.all(containers.map((container) => container.stop()));
  return result as Result;
}

function split({ atMs, keys }: Step, size: number): Step[] {
  const length = Math.ceil(keys.length / size);
  return Array.from({ length }, (_, index) => ({ atMs, keys: keys.slice(index * size, (index + 1) * size) }));
}

async function figuresOf({ pair, latenciesMs, elapsedMs }: Run, events: number, isFresh: boolean): Promise<Figures> {
  const publisher = await pair.publisher.call("report");
  const consumer = await pair.consumer.call("report");
  const { debounced, succeeded } = consumer.counters;
  assert.deepEqual([publisher.counters.published, debounced + succeeded], [events, events], `${pair.name}'s counters`);

  const counts = noCounts();
  for (const name of Object.keys(counts)) counts[name] = publisher.counts[name] + consumer.counts[name];
  // AWS bills a write whose condition fails, and reports no units for it.
  counts.writeUnits += counts.failedWrites * Math.max(publisher.mostWriteUnits, consumer.mostWriteUnits);
  return {
    ...counts,
    publishUnits: publisher.counts.writeUnits,
    runs: succeeded,
    dollarsPerMillion: (1e6 * costOf(counts).total) / events,
    seconds: elapsedMs / 1000,
    eventsPerSecond: (1000 * events) / elapsedMs,
    medianMs: quantile(latenciesMs, 0.5),
    p99Ms: quantile(latenciesMs, 0.99),
    ...(isFresh && { publisherBytes: publisher.peakBytes, consumerBytes: consumer.peakBytes }),
  };
}

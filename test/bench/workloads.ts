import type { JOBS } from "./jobs.js";
import type { PAYLOADS } from "./payloads.js";

/** Events that are published at one moment of the benchmark's clock, by their keys. */
export interface Step {
  atMs: number;
  keys: number[];
}

export interface Options {
  job: keyof typeof JOBS;
  payload: keyof typeof PAYLOADS;
  payloadBytes: number;
  /** How many publishes are in flight. */
  publishers: number;
  /** The most messages in one invocation. */
  batchSize: number;
  /** Added to each request, as a network would. */
  networkMs: number;
  /** A step is one call of publishMany. */
  isList: boolean;
  /** It gets new processes, so that their peak memory is its own. */
  isFresh: boolean;
}

export interface Workload {
  title: string;
  steps: Step[];
  options: Options;
}

export const START_MS = Date.UTC(2026, 0, 1);
export const PAYLOAD_BYTES = 200;
export const LARGE_PAYLOAD_BYTES = 4096;
export const NETWORK_MS = 5;
/** Within one window, and long enough that a burst's first timer comes too early and must be sent again. */
const BURST_MS = 10_000;

const DEFAULTS: Options = {
  job: "debounce",
  payload: "noise",
  payloadBytes: PAYLOAD_BYTES,
  publishers: 1,
  batchSize: 10,
  networkMs: 0,
  isList: false,
  isFresh: false,
};

const range = (length: number) => Array.from({ length }, (_, index) => index);
const repeat = (times: number, gapMs: number, keys: number[]): Step[] =>
  range(times).map((index) => ({ atMs: Math.round(index * gapMs), keys }));

export const bursts = (size: number, keys: number): Step[] =>
  repeat(size, BURST_MS / Math.max(1, size - 1), range(keys));

export function workload(title: string, steps: Step[], options: Partial<Options> = {}): Workload {
  return { title, steps, options: { ...DEFAULTS, ...options } };
}

const list = (events: number, keys: number): Step[] => [{ atMs: 0, keys: range(events).map((index) => index % keys) }];

export const CURVE_SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 10, 20, 50, 100];
export const curveName = (size: number, payloadBytes: number) => `curve-${payloadBytes}-${size}`;

/** `scale` shrinks the number of keys, for a quick look. Keys come in tens, so that batches of messages are full. */
export function workloads(scale = 1): Record<string, Workload> {
  const tens = (count: number) => 10 * Math.ceil((count * scale) / 10);
  const large = { payloadBytes: LARGE_PAYLOAD_BYTES };
  const webhook = { ...large, payload: "webhook" as const };
  const far = { networkMs: NETWORK_MS };
  const many = { publishers: 20 };
  const curve = [{ payloadBytes: PAYLOAD_BYTES }, webhook].flatMap((options) =>
    CURVE_SIZES.map((size) => [
      curveName(size, options.payloadBytes),
      workload(`Bursts of ${size}, ${options.payloadBytes} bytes`, bursts(size, 10), options),
    ]),
  );
  return {
    lone: workload("Lone events", bursts(1, tens(1500))),
    "bursts-3": workload("Bursts of 3", bursts(3, tens(200))),
    "bursts-10": workload("Bursts of 10", bursts(10, tens(100))),
    "bursts-100": workload("Bursts of 100", bursts(100, tens(20))),
    busy: workload("Bursts of 100, 20 keys at a time", bursts(100, tens(60)), many),
    hot: workload("One hot key, 100 events a second", repeat(tens(20), 1000, Array(100).fill(0))),
    concurrent: workload(
      "Bursts of 100, 20 publishers on a key",
      range(tens(10)).flatMap((key) => repeat(5, BURST_MS / 4, Array(20).fill(key))),
      many,
    ),
    stream: workload("An event every 3 s for 20 windows", repeat(200, 3000, range(10))),
    trickle: workload("An event every 25 s for 20 windows", repeat(24, 25_000, range(10))),
    "quiet-lone": workload("Lone events, received one by one", bursts(1, tens(200)), { batchSize: 1 }),
    "quiet-10": workload("Bursts of 10, received one by one", bursts(10, tens(20)), { batchSize: 1 }),
    "network-lone": workload(`Lone events, ${NETWORK_MS} ms of network`, bursts(1, tens(200)), far),
    "network-100": workload(`Bursts of 100, ${NETWORK_MS} ms of network`, bursts(100, 3), far),
    "1kb-100": workload("Bursts of 100, 1 KB of random text", bursts(100, 10), { payloadBytes: 1024 }),
    "4kb-lone": workload("Lone events, 4 KB of random text", bursts(1, tens(300)), large),
    "4kb-100": workload("Bursts of 100, 4 KB of random text", bursts(100, 10), large),
    "webhook-lone": workload("Lone events, a 4 KB webhook", bursts(1, tens(300)), webhook),
    "webhook-100": workload("Bursts of 100, a 4 KB webhook", bursts(100, 10), webhook),
    import: workload("`publishMany`, 100 events a key", list(100 * tens(500), tens(500)), {
      ...many,
      isList: true,
      isFresh: true,
    }),
    keys: workload("Bursts of 3, few keys", bursts(3, tens(200)), { ...many, isFresh: true }),
    "keys-x10": workload("Bursts of 3, ten times the keys", bursts(3, 10 * tens(200)), { ...many, isFresh: true }),
    batch: workload("Batch job, a key for each event", bursts(1, tens(500)), { job: "batch" }),
    "batch-list": workload("Batch job, the same by `publishMany`", list(tens(2000), tens(2000)), {
      job: "batch",
      isList: true,
    }),
    rate: workload("Lone events under a rate limit", bursts(1, tens(500)), { job: "rateLimit" }),
    ...Object.fromEntries(curve),
  };
}

/** Lets the compiler of each process settle before anything is timed. */
export const warmUp = (scale: number) => workload("Warm-up", bursts(2, Math.ceil(600 * scale)), { publishers: 10 });

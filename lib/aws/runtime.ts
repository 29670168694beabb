import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { DynamoDBClient, type UpdateItemCommand, type UpdateItemCommandOutput } from "@aws-sdk/client-dynamodb";
import { SQSClient } from "@aws-sdk/client-sqs";
import type { HoldsAsRead } from "../format/limiter-rows.js";
import { readWirings, type Wiring } from "../format/wiring.js";
import { type Clock, systemClock } from "../support/clock.js";
import type { SharedCalls } from "../support/collections.js";
import { DebounceForError } from "../support/errors.js";
import { sharedState } from "../support/shared-state.js";
import type { KeyStep } from "./steps.js";

/** All that the producer and the consumer take from the world. Tests and local runs supply their own. */
export interface Runtime {
  dynamo: DynamoDBClient;
  /** The same, with no repeats by the SDK, for a caller that must know whether a try may still be on its way. */
  dynamoOnce: { send(command: UpdateItemCommand, options?: TryOptions): Promise<UpdateItemCommandOutput> };
  sqs: SQSClient;
  /** A shorter time limit, for the first try of a message's send or of a write through `writeOnce`. */
  firstTry?: TryOptions;
  wirings(): readonly Wiring[];
  clock: Clock;
  newId(): string;
  random(): number;
  /** Writes one line of JSON. Metrics go this way too. */
  log(entry: Record<string, unknown>): void;
  onStep?(step: KeyStep): void;
  /** Wraps every call of the user's code, so that a virtual clock knows when to stand still. */
  userCode<T>(work: () => Promise<T>): Promise<T>;
  /** The only way to stop a handler that ignores its signal. */
  endProcess(): never;
  memory: ProcessMemory;
  /** Within a handler: what the events that it publishes get as their `hops`. */
  hops?: number;
}

interface TryOptions {
  requestTimeout: number;
}

/** What a process remembers between calls. It only saves requests: losing it is always safe. */
export interface ProcessMemory {
  /** The last timer that this process sent for each head. */
  timers: Map<string, { phase: string; firesAtMs: number; sent: Promise<boolean> }>;
  /** Requests that the runs of this process share. */
  sharedCalls: SharedCalls;
  /** The holds of each job, as they were last read. */
  holds: Map<string, HoldsAsRead>;
  /** How often a source's `on` has thrown for each record of a stream. */
  failedTries: Map<string, number>;
}

/** The SDK waits for ever by default, and only warns of a timeout unless it is told to throw. */
export const REQUEST_LIMITS = { requestTimeout: 5000, throwOnRequestTimeout: true };

/** Short enough for a hung request to be repeated within Lambda's default timeout of 3 s. */
const FIRST_TRY = { requestTimeout: 1000 };
const NO_RETRIES = { name: "retryMiddleware", step: "finalizeRequest", priority: "high", override: true } as const;

export function createRuntime(overrides: Partial<Runtime> = {}): Runtime {
  let wirings: Wiring[] = [];
  // `debounce-for dev` sets this, to show other processes' steps. They go one after another, and only to loopback.
  const port = overrides.wirings ? 0 : Number(process.env.DEBOUNCE_FOR_DEV_PORT);
  let reported: Promise<unknown> = Promise.resolve();
  const onStep = (step: KeyStep) => {
    const request = { method: "PUT", body: JSON.stringify(step), signal: AbortSignal.timeout(5000) };
    reported = reported.then(() => fetch(`http://127.0.0.1:${port}/step`, request)).catch(() => {});
  };
  const dynamo = overrides.dynamo ?? new DynamoDBClient({ requestHandler: REQUEST_LIMITS });
  return {
    onStep: port ? onStep : undefined,
    dynamo,
    dynamoOnce: {
      send(command, options) {
        command.middlewareStack.add((next) => next, NO_RETRIES);
        return dynamo.send(command, options);
      },
    },
    firstTry: overrides.dynamo ? undefined : FIRST_TRY,
    sqs: overrides.sqs ?? new SQSClient({ requestHandler: REQUEST_LIMITS, useQueueUrlAsEndpoint: false }),
    wirings() {
      if (wirings.length === 0) wirings = readWirings(process.env);
      return wirings;
    },
    clock: systemClock,
    newId: () => Buffer.from(randomUUID().replaceAll("-", ""), "hex").toString("base64url").slice(0, 16),
    random: Math.random,
    log(entry) {
      if ("_aws" in entry && /^(1|y|yes|t|true|on)$/i.test(process.env.POWERTOOLS_METRICS_DISABLED ?? "")) return;
      // Not console.log: Lambda prefixes its lines, and CloudWatch would no longer find the metrics in them.
      process.stdout.write(`${JSON.stringify(entry)}\n`);
    },
    userCode: (work) => work(),
    endProcess: () => process.exit(1),
    memory: { timers: new Map(), sharedCalls: new Map(), holds: new Map(), failedTries: new Map() },
    ...overrides,
  };
}

const state = sharedState("runtime", () => ({
  scoped: new AsyncLocalStorage<Runtime>(),
  installed: undefined as Runtime | undefined,
  standard: undefined as Runtime | undefined,
}));

export function currentRuntime(): Runtime {
  const chosen = state.scoped.getStore() ?? state.installed;
  if (chosen) return chosen;
  state.standard ??= createRuntime();
  return state.standard;
}

/** Uses `runtime` for `work` and all that it starts. */
export function withRuntime<T>(runtime: Runtime, work: () => T): T {
  return state.scoped.run(runtime, work);
}

/** Uses `runtime` in the whole process until the returned function is called. */
export function installRuntime(runtime: Runtime): () => void {
  if (state.installed) {
    throw new DebounceForError(
      "INVALID_ARGUMENT",
      "Another test app or local app is running in this process, and publish can reach only one. Stop it first.",
    );
  }
  state.installed = runtime;
  return () => {
    if (state.installed === runtime) state.installed = undefined;
  };
}

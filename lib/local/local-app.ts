import { logProblem } from "../aws/log.js";
import { createRuntime, installRuntime, type Runtime } from "../aws/runtime.js";
import type { ConsumerHandler } from "../consumer/handle.js";
import type { Counters } from "../format/metric-names.js";
import { ingressQueue, timerQueue, type Wiring } from "../format/wiring.js";
import { functionTimeoutSeconds } from "../job/limits.js";
import { createProducer, type ProducerHandler } from "../producer/create-producer.js";
import { CounterBoard } from "./counters.js";
import { endInvocation, jobsOf } from "./handlers.js";
import { type Mapping, poll } from "./poller.js";
import { createResources, environmentFor, type Servers } from "./servers.js";

export interface LocalApp {
  runtime: Runtime;
  wiring: Wiring;
  /** With these variables, another process can publish to this app. */
  environment: Record<string, string>;
  producer: ProducerHandler;
  /** What this process has emitted. */
  counters(job: { name: string }): Counters;
  /** Stops the consumers. The servers are the caller's to stop. */
  stop(): Promise<void>;
}

export interface LocalAppOptions extends Pick<Runtime, "trace"> {
  /** Two apps on the same servers need different names. */
  name?: string;
  /** Gets every log line that is not a metric. */
  log?: Runtime["log"];
}

const CONCURRENCY = 10;
const PRODUCER_TIMEOUT_MS = 30_000;

/** Runs consumers and the producer on the local servers in real time. Until it stops, `publish` goes to it. */
export async function startLocalApp(
  servers: Servers,
  handlers: readonly ConsumerHandler[],
  { name = "local", log, trace }: LocalAppOptions = {},
): Promise<LocalApp> {
  const jobs = jobsOf(handlers, "startLocalApp");
  const producer = createProducer(jobs);
  const settings = jobs.map((job) => job.settings);
  const wiring = await createResources(servers, name, settings);
  const board = new CounterBoard();
  const runtime = createRuntime({
    dynamo: servers.dynamo,
    sqs: servers.sqs,
    wirings: () => [wiring],
    log: (entry) => void (board.add(entry) || log?.(entry)),
    trace,
    endProcess: endInvocation,
  });
  const uninstall = installRuntime(runtime);

  const onError = (error: unknown) => logProblem(runtime, "ERROR", "An invocation failed", { error });
  const map = (queueUrl: string, handler: Mapping["handler"], timeoutMs: number) =>
    poll(servers.sqs, runtime.clock, { queueUrl, handler, timeoutMs, concurrency: CONCURRENCY, onError });
  const pollers = [
    map(ingressQueue(wiring.queuePrefix), producer, PRODUCER_TIMEOUT_MS),
    ...handlers.map((handler) => {
      const { name: job, settings } = handler.job;
      return map(timerQueue(wiring.queuePrefix, job), handler, 1000 * functionTimeoutSeconds(settings));
    }),
  ];

  return {
    runtime,
    wiring,
    environment: environmentFor(servers, wiring),
    producer,
    counters: (job) => board.of(job.name),
    async stop() {
      await Promise.all(pollers.map((stop) => stop()));
      uninstall();
    },
  };
}

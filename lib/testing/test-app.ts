import * as v from "valibot";
import { deadLetterPrefix, rejectedPrefix } from "../format/failure-rows.js";
import { shownJson } from "../format/json.js";
import type { Counters } from "../format/metric-names.js";
import { sourceQueue } from "../format/wiring.js";
import type { Job } from "../job/define-job.js";
import { assertSource, type Source } from "../job/define-source.js";
import { type WrappedHandler, withJobs } from "../local/handlers.js";
import { connect } from "../producer/command.js";
import { deliver, type SourceReply } from "../producer/source-handler.js";
import type { LetterSummary } from "../protocol/dead-letters.js";
import type { RejectedSummary } from "../protocol/rejected-records.js";
import { checkOptions, only } from "../support/check-options.js";
import { type Duration, parseDuration } from "../support/duration.js";
import { DebounceForError, type ErrorSummary, invalidArgument, quote } from "../support/errors.js";
import type { Usage } from "./meter.js";
import { feedBack } from "./webhook-queue.js";
import { startWorld } from "./world.js";

export interface TestAppOptions {
  /**
   * The virtual time at the start, in epoch milliseconds.
   * @default the real time
   */
  now?: number;
  /**
   * How long, in real time, the clock stands still for a handler that is not in `sleep`.
   * @default "3s"
   */
  patience?: Duration;
}

export interface TestDeadLetter<Payload = unknown> {
  payload: Payload;
  key?: string;
  attempts: number;
  error: ErrorSummary;
  failedAtMs: number;
}

export interface TestApp {
  /** The virtual time, in epoch milliseconds. */
  now(): number;
  /** Moves the clock, delivering each message at its own time. Handlers run only in here. */
  travel(duration: Duration): Promise<void>;
  /** For handlers that take virtual time. It rejects if `signal` aborts. */
  sleep(duration: Duration, signal?: AbortSignal): Promise<void>;
  /** Gives a Lambda event to a source, and returns what its function would. A webhook needs its `secret`. */
  deliver(source: Source, lambdaEvent: unknown, options?: { secret?: string }): Promise<SourceReply>;
  /** Stops the consumers, to make a backlog. Runs that are under way go on. */
  pause(): void;
  resume(): void;
  /** Summed from the metrics that were emitted. */
  counters(job: Job): Counters;
  usage(): Usage;
  deadLetters<Event, Input>(job: Job<Event, Input>): TestDeadLetter<Input>[];
  /** The records that the producer Lambda or a source could not publish. */
  rejected(): { record: unknown; error: ErrorSummary }[];
  /** What would be in CloudWatch Logs besides metrics, such as the errors of failed runs. */
  logs(): Record<string, unknown>[];
  stop(): Promise<void>;
}

const Options = only({
  now: v.optional(v.custom(Number.isFinite, "epoch milliseconds, such as date.getTime()")),
  patience: v.optional(v.unknown(), "3s"),
});
const DeliverOptions = only({ secret: v.optional(v.string("text"), "") });

/** Runs the real producer and consumer code on a virtual clock. Until it stops, `publish` goes to it. */
export async function startTestApp(
  handlers: readonly WrappedHandler[],
  options: TestAppOptions = {},
): Promise<TestApp> {
  const { patience } = checkOptions("startTestApp", Options, options);
  const patienceMs = parseDuration(patience, "startTestApp: patience");
  const world = await startWorld(await withJobs(handlers), options.now ?? Date.now(), patienceMs);
  const { name, queuePrefix, jobs } = world.wiring;

  function nameOf(job: Job): string {
    if (jobs.includes(job?.name)) return job.name;
    const problem = `The test app has no job ${quote(job?.name ?? job)}.`;
    throw new DebounceForError("UNKNOWN_JOB", `${problem} Pass the definition of one of: ${jobs.join(", ")}.`);
  }

  /** It takes no options, unlike the `pause` of debounce-for/admin, with which it is easily confused. */
  function setPaused(caller: string, given: unknown, isPaused: boolean): void {
    checkOptions(caller, only({}), given);
    world.setPaused(isPaused);
  }

  return {
    now: world.now,
    travel: async (duration) => world.travel(parseDuration(duration, "The duration of travel")),
    sleep: async (duration, signal) => world.sleep(parseDuration(duration, "The duration of sleep"), signal),
    async deliver(source, lambdaEvent, deliverOptions = {}) {
      const { secret } = checkOptions("deliver", DeliverOptions, deliverOptions);
      assertSource(source, "deliver");
      if (source.from === "webhook" && !secret) {
        throw invalidArgument(
          `The webhook ${quote(source.name)} has no secret. Pass deliver(source, event, { secret }).`,
        );
      }
      const home = connect(world.jobs[0] as Job, "deliver");
      const invoke = (event: unknown) => deliver(home, source, event, async () => secret);
      const reply = await invoke(lambdaEvent);
      if (source.from === "webhook") {
        feedBack(world.runtime, world.queues.deliver(sourceQueue(queuePrefix, source.name)), invoke);
      }
      return reply;
    },
    pause: (given: unknown = {}) => setPaused("The test app's pause", given, true),
    resume: (given: unknown = {}) => setPaused("The test app's resume", given, false),
    counters: (job) => world.board.of(nameOf(job)),
    usage: () => ({ ...world.usage }),
    deadLetters: <Event, Input>(job: Job<Event, Input>) =>
      world.failures<LetterSummary>(deadLetterPrefix(nameOf(job))).flatMap(({ summary, body }) => {
        if (summary.type !== "dead-letter") return [];
        const { key, attempts, error, failedAtMs } = summary;
        return [{ payload: JSON.parse(body) as Input, key, attempts, error, failedAtMs }];
      }),
    rejected: () =>
      world
        .failures<RejectedSummary>(rejectedPrefix(name))
        .map(({ summary, body }) => ({ record: shownJson(body), error: summary.error })),
    logs: () => [...world.logs],
    stop: world.stop,
  };
}

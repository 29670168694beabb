import { DebounceForError, quote } from "../support/errors.js";

/** Where a deployed app's resources are. The CDK construct puts it, as JSON, into each function's environment. */
export interface Wiring {
  /** The `service` dimension of the metrics. */
  name: string;
  table: string;
  /** Every queue's URL starts with this. One prefix keeps any number of jobs within Lambda's 4 KB of environment. */
  queuePrefix: string;
  /** The jobs that this function may publish. */
  jobs: string[];
}

/** A function that is wired to several apps has a variable for each: this name, `_` and a suffix. */
export const WIRING_VARIABLE = "DEBOUNCE_FOR_APP";

// The prefix is that of a queue's name or of its URL. With the longest job name, a name's prefix has 26 characters.
export const timerQueue = (prefix: string, job: string): string => `${prefix}-${job}`;
export const deadLetterQueue = (prefix: string, job: string): string => `${prefix}_dead-${job}`;
export const ingressQueue = (prefix: string): string => `${prefix}_ingress`;
/** The producer's dead-letter queue. */
export const rejectedQueue = (prefix: string): string => `${prefix}_rejected`;
/** Takes the messages of a kept queue whose name a deploy needs again. It is no longer than the dead-letter queue's. */
export const setAsideQueue = (name: string): string =>
  name.replace(/_(dead)?/, (_, dead) => (dead ? "_left" : "_left_"));

/** Each queue has this tag, with its table's name. It ties a kept queue to an app whose `name` has changed. */
export const TABLE_TAG = "debounce-for:table";

export interface QueueName {
  app: string;
  kind: "dead" | "ingress" | "rejected";
  /** Of a dead-letter queue. */
  job?: string;
  isSetAside: boolean;
}

/** Reads the name of a queue that can hold events. An app's name has no `_`. */
export function parseQueueName(name: string): QueueName | undefined {
  const [, app, state, job, aside, kind = "dead"] =
    /^([A-Za-z0-9-]+)_(?:(dead|left)-([\w-]+)|(left_)?(ingress|rejected))$/.exec(name) ?? [];
  if (app === undefined) return undefined;
  return { app, kind: kind as QueueName["kind"], job, isSetAside: state === "left" || aside !== undefined };
}

export function readWirings(environment: NodeJS.ProcessEnv): Wiring[] {
  return Object.keys(environment)
    .filter((name) => name === WIRING_VARIABLE || name.startsWith(`${WIRING_VARIABLE}_`))
    .map((name) => {
      try {
        const { name: app, table, queuePrefix, jobs } = JSON.parse(environment[name] ?? "");
        return { name: app, table, queuePrefix, jobs: [...jobs] };
      } catch (cause) {
        const problem = `The environment variable ${name} is not the JSON that the DebounceFor construct writes.`;
        throw new DebounceForError("NOT_WIRED", `${problem} Remove it, and use grantPublish.`, { cause });
      }
    });
}

export function wiringFor(wirings: readonly Wiring[], job: string): Wiring {
  const [wiring, another] = wirings.filter(({ jobs }) => jobs.includes(job));
  if (another) {
    const problem = `This function is wired to two apps that have a job ${quote(job)}.`;
    throw new DebounceForError("DUPLICATE_JOB", `${problem} Rename one of the jobs.`);
  }
  if (wiring) return wiring;
  const wired = wirings.flatMap(({ jobs }) => jobs).join(", ") || "none";
  throw new DebounceForError(
    "NOT_WIRED",
    `This function is not wired to the job ${quote(job)} (its jobs: ${wired}). In the CDK app, call ` +
      "grantPublish(thisFunction, job) on the DebounceFor construct. In a test, pass the job's handler to startTestApp.",
  );
}

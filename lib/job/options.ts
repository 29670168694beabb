import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Duration } from "../support/duration.js";

export interface DebounceOptions {
  /** How long a key must be quiet before its last event runs. */
  window: Duration;
  /**
   * The longest wait after a burst's first event.
   * @default the token's TTL, max(10 × window, 5 minutes)
   */
  maxWait?: Duration | "never";
}

export interface BatchOptions<Event> extends DebounceOptions {
  /** The most events in one run, up to 10,000. A full batch does not wait for the window. */
  maxSize: number;
  /**
   * Keeps a separate set for each group, such as a tenant. The group is the run's key.
   * @default one set for the whole job
   */
  groupBy?: (event: Event) => string | number;
}

export interface UniqueOptions {
  /** Later events of the key are dropped until the first has got this far. */
  until: "finished" | "started";
  /**
   * Accepts a new event after this long in any case.
   * @default no limit
   */
  for?: Duration;
}

export interface RateLimitOptions {
  /** The most runs that start in any span of `per`. */
  limit: number;
  per: Duration;
  /**
   * Counts each key on its own.
   * @default false
   */
  perKey?: boolean;
  /**
   * Jobs that name one bucket share its limit.
   * @default the job has the limit to itself
   */
  bucket?: string;
}

export interface RetryOptions {
  /**
   * Tries before the dead-letter queue, the first included.
   * @default 5
   */
  attempts?: number;
  /**
   * The least wait before the first retry. It doubles each time, up to a day, with up to 25% of jitter added.
   * @default "10s"
   */
  backoff?: Duration;
}

interface CommonOptions<Event, Input> {
  /** Up to 48 letters, digits, `-` and `_`. It names the job's queues and rows, so keep it once deployed. */
  name: string;
  /** Any Standard Schema (Zod, Valibot, ArkType). `publish` takes its input type, and the handler gets its output. */
  schema?: StandardSchemaV1<Input, Event>;
  /**
   * Events with one key are one burst.
   * @default the job has one key
   */
  key?: (event: Event) => string | number;
  /** Never runs two events of one key at once. Jobs that name one `lock` exclude each other, key by key. */
  withoutOverlapping?: true | { lock: string };
  rateLimit?: RateLimitOptions | readonly RateLimitOptions[];
  retry?: RetryOptions;
  /**
   * The handler's time limit, up to 14 minutes.
   * @default "30s"
   */
  timeout?: Duration;
}

interface Versioned<Event> {
  /** An event with a lower version than one already seen for its key is dropped. */
  version?: (event: Event) => number;
}

/** A job whose handler gets one event. */
export type JobOptions<Event, Input = Event> = CommonOptions<Event, Input> & { batch?: never } & (
    | ({ debounce: DebounceOptions; unique?: never } & Versioned<Event>)
    | ({ unique: UniqueOptions; debounce?: never } & Versioned<Event>)
    | ({ debounce?: never; unique?: never; version?: never } & (
        | { withoutOverlapping: unknown }
        | { rateLimit: unknown }
      ))
  );

/** A job whose handler gets a list of events. */
export interface BatchJobOptions<Event, Input = Event> extends CommonOptions<Event, Input>, Versioned<Event> {
  batch: BatchOptions<Event>;
  key: (event: Event) => string | number;
  debounce?: never;
  unique?: never;
}

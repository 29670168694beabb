import { checkOptions } from "../support/check-options.js";
import { systemClock } from "../support/clock.js";
import type { Duration } from "../support/duration.js";
import { type DeferOptions, type Deferred, defer } from "./defer.js";
import { logToConsole } from "./log.js";
import { task } from "./named-task.js";
import { OPTIONS } from "./options.js";
import { planTasks, runTasks, type Task } from "./run-tasks.js";

/** A list or a record of tasks. The empty tuple makes TypeScript infer a type for each position of a list. */
export type Tasks = readonly [] | readonly Task[] | Readonly<Record<string, Task>>;

export type TaskResults<T extends Tasks> = {
  -readonly [Key in keyof T]: T[Key] extends Task<infer Result> ? Awaited<Result> : never;
};

export interface ConcurrencyOptions {
  /** How many tasks run at once. Default: all. Named tasks also wait for a free core. */
  limit?: number;
  /** For all the tasks together. Default: none. */
  timeout?: Duration;
}

export interface RunOptions extends ConcurrencyOptions {
  /** Cancels the run as a timeout does. */
  signal?: AbortSignal;
}

export const concurrency = {
  /** Runs the tasks side by side and returns their results in the same shape. If one fails, it waits for the rest. */
  async run<T extends Tasks>(tasks: T, options: RunOptions = {}): Promise<TaskResults<T>> {
    const { signal } = checkOptions("concurrency.run()", OPTIONS.run, options);
    const plan = planTasks(tasks, options);
    return (await runTasks(plan, { clock: systemClock, log: logToConsole, signal })) as TaskResults<T>;
  },

  /** Runs the tasks side by side after the response, as one deferred callback. */
  defer(tasks: Tasks, options: ConcurrencyOptions & DeferOptions = {}): Deferred {
    checkOptions("concurrency.defer()", OPTIONS.deferTasks, options);
    const { limit, timeout, ...deferOptions } = options;
    const plan = planTasks(tasks, { limit, timeout });
    const deferredTasks = (signal: AbortSignal) =>
      runTasks(plan, { clock: systemClock, log: logToConsole, signal, windDown: true });
    return defer(deferredTasks, deferOptions);
  },

  task,
};

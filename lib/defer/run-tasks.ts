import { setMaxListeners } from "node:events";
import type { Clock } from "../support/clock.js";
import { formatDuration, parseDuration } from "../support/duration.js";
import { DebounceForError, loggable, quote } from "../support/errors.js";
import type { Log } from "./log.js";
import { invalid } from "./options.js";

/** The signal aborts when the run times out or is cancelled. */
export type Task<Result = unknown> = (signal: AbortSignal) => Result;

export interface Plan {
  /** Keyed by position or by property. */
  tasks: [key: string, task: Task][];
  isList: boolean;
  limit: number;
  timeoutMs: number | undefined;
}

/** Tombstone about 24.8 days a timer fires at once. */
const MAX_TIMEOUT_MS = 24 * 86_400_000;

/** Checks everything before any task starts. */
export function planTasks(tasks: unknown, { limit = Infinity, timeout }: { limit?: number; timeout?: unknown }): Plan {
  const isList = Array.isArray(tasks);
  if (!isList && Object.prototype.toString.call(tasks) !== "[object Object]") {
    throw invalid("The set of tasks", tasks, "Pass an array of functions, or a plain object of them.");
  }
  const entries = Object.entries(isList ? [...tasks] : (tasks as object));
  for (const [key, task] of entries) {
    if (typeof task !== "function") throw invalid(`The task ${quote(key)}`, task, "Pass a function: () => load(id).");
  }
  const timeoutMs = timeout === undefined ? undefined : parseDuration(timeout, 'The option "timeout"');
  if (timeoutMs !== undefined && (timeoutMs < 1 || timeoutMs > MAX_TIMEOUT_MS)) {
    throw invalid('The option "timeout"', timeout, 'Use from "1ms" to "24d", or leave it out.');
  }
  return { tasks: entries, isList, limit, timeoutMs };
}

interface RunSettings {
  clock: Clock;
  log: Log;
  signal?: AbortSignal | undefined;
  /** After `signal` aborts, waits for the running tasks to end, so that they can clean up before a freeze. */
  windDown?: boolean;
}

export async function runTasks(
  { tasks, isList, limit, timeoutMs }: Plan,
  { clock, log, signal, windDown }: RunSettings,
): Promise<unknown> {
  signal?.throwIfAborted();
  const controller = new AbortController();
  // Every task may listen, and Node warns of a leak from the eleventh listener on.
  setMaxListeners(0, controller.signal);
  const results = new Map<string, unknown>();
  const errors = new Map<string, unknown>();
  const keys = tasks.map(([key]) => key);

  const queue = tasks.values();
  const worker = async () => {
    for (const [key, task] of queue) {
      if (controller.signal.aborted) return;
      try {
        results.set(key, await task(controller.signal));
      } catch (error) {
        if (!controller.signal.aborted) errors.set(key, error);
      }
    }
  };
  const timeOut = (ms: number) => {
    const unfinished = keys.filter((key) => !results.has(key) && !errors.has(key));
    const message = `${unfinished.length} of ${keys.length} tasks had not finished after ${formatDuration(ms)}, such as ${unfinished.slice(0, 5).map(quote).join(", ")}. Raise "timeout", or give them less to do.`;
    controller.abort(new DebounceForError("TIMEOUT", message));
  };

  const cancel = () => controller.abort(signal?.reason);
  signal?.addEventListener("abort", cancel);
  const cancelTimer = timeoutMs === undefined ? undefined : clock.after(timeoutMs, () => timeOut(timeoutMs));
  const aborted = new Promise((resolve) => controller.signal.addEventListener("abort", resolve));
  const workers = Promise.all(Array.from({ length: Math.min(limit, tasks.length) }, worker));
  await Promise.race([aborted, workers]);
  cancelTimer?.();
  signal?.removeEventListener("abort", cancel);
  if (windDown && signal?.aborted) await workers;

  // Only one error can be thrown, and the others must not vanish.
  const failed = keys.filter((key) => errors.has(key));
  const thrown = controller.signal.aborted ? undefined : failed.shift();
  for (const key of failed)
    log({ level: "ERROR", message: "A task failed", task: key, error: loggable(errors.get(key)) });
  controller.signal.throwIfAborted();
  if (thrown !== undefined) throw errors.get(thrown);
  return isList ? keys.map((key) => results.get(key)) : Object.fromEntries(keys.map((key) => [key, results.get(key)]));
}

import { sharedState } from "../support/shared-state.js";

/** Present in a task's thread while it loads the file that defines the task. */
interface Loading {
  define(name: string, file: string, work: unknown): void;
  /** Counts the file as loaded, and never settles: what the file does from here on is the main thread's job. */
  skipMainWork(): Promise<never>;
}

export const loadingForTask = (): Loading | undefined =>
  sharedState<{ loading?: Loading }>("task-thread", () => ({})).loading;

export interface ThreadInput {
  name: string;
  file: string;
  args: unknown[];
}

/** An error travels as its fields, since a structured clone would drop its name and its `code`. */
export type ThreadReply =
  | { kind: "returned" | "threw"; value: unknown }
  | { kind: "failed" | "not-loaded"; fields: { message: string } }
  | { kind: "not-found"; definitions: number }
  | { kind: "not-copied" };

/** What a task's thread runs. Source text, because a single-file bundle has no second file to start a thread from. */
export const THREAD_SOURCE = `
const { parentPort, workerData: { name, file, args } } = require("node:worker_threads");
const url = require("node:url").pathToFileURL(file).href;
const state = (globalThis[Symbol.for("debounce-for.task-thread")] = {});

function fieldsOf(error) {
  const fields = {};
  for (const key of ["name", "message", "stack", "cause", ...Object.keys(Object(error))]) {
    try {
      if (error[key] !== undefined) fields[key] = structuredClone(error[key]);
    } catch {
      // A field that cannot be copied must not hide the error.
    }
  }
  return fields;
}

// The runtime gives this global to the main thread only, and a streaming handler's file calls it as it loads.
if (process.env.AWS_LAMBDA_RUNTIME_API) globalThis.awslambda ??= { streamifyResponse: (handler) => handler };

// A thread does not inherit the hooks with which tsx or a test runner loads TypeScript.
if (/\\.[cm]?tsx?$/.test(file)) {
  const { createRequire, register } = require("node:module");
  try {
    createRequire(file)("tsx/cjs");
    register("tsx/esm", url, { data: {} });
  } catch {
    // Without tsx, a recent Node may still strip the types.
  }
}

async function answer() {
  const found = [];
  try {
    await new Promise((loaded, failed) => {
      state.loading = {
        define: (itsName, itsFile, work) => itsName === name && itsFile === file && found.push(work),
        skipMainWork: () => new Promise(() => setImmediate(loaded)),
      };
      import(url).then(() => loaded(), failed);
    });
  } catch (error) {
    return { kind: "not-loaded", fields: { message: String(error), ...fieldsOf(error) } };
  }
  state.loading = undefined;
  if (found.length !== 1) return { kind: "not-found", definitions: found.length };
  try {
    return { kind: "returned", value: await found[0](...args) };
  } catch (error) {
    return error instanceof Error ? { kind: "failed", fields: fieldsOf(error) } : { kind: "threw", value: error };
  }
}

answer().then(async (reply) => {
  // The thread is stopped as soon as it has replied, which would cut off what it logged.
  for (const stream of [process.stdout, process.stderr]) await new Promise((flushed) => stream.write("", flushed));
  try {
    parentPort.postMessage(reply);
  } catch {
    parentPort.postMessage({ kind: "not-copied" });
  }
});
`;

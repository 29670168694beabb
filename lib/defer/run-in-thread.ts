import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { DebounceForError, quote } from "../support/errors.js";
import { sharedState } from "../support/shared-state.js";
import { THREAD_SOURCE, type ThreadInput, type ThreadReply } from "./task-thread.js";

/** Runs a named task in a new thread once a core is free. More threads than cores would cost memory and gain nothing. */
export async function runInThread(input: ThreadInput, signal: AbortSignal | undefined): Promise<unknown> {
  const cores = sharedState("task-cores", () => ({ free: availableParallelism(), waiting: [] as (() => void)[] }));
  if (cores.free > 0) cores.free--;
  else await new Promise<void>((resolve) => cores.waiting.push(resolve));
  try {
    signal?.throwIfAborted();
    return unpack(input, await askThread(input, signal));
  } finally {
    const next = cores.waiting.shift();
    if (next) next();
    else cores.free++;
  }
}

function askThread(input: ThreadInput, signal: AbortSignal | undefined): Promise<ThreadReply> {
  const worker = start(input);
  return new Promise((resolve, reject) => {
    const abort = () => {
      reject(signal?.reason);
      void worker.terminate();
    };
    signal?.addEventListener("abort", abort);
    worker.on("error", reject);
    worker.once("message", (reply: ThreadReply) => {
      resolve(reply);
      void worker.terminate();
    });
    worker.once("exit", (code) => {
      signal?.removeEventListener("abort", abort);
      const message = `The thread of the task ${quote(input.name)} ended with code ${code} and no result. A task must return or throw, and not call process.exit().`;
      reject(new DebounceForError("CRASHED", message));
    });
  });
}

function start(input: ThreadInput): Worker {
  try {
    return new Worker(THREAD_SOURCE, { eval: true, workerData: input, argv: process.argv.slice(2) });
  } catch (cause) {
    if ((cause as Error).name !== "DataCloneError") throw cause;
    throw new DebounceForError(
      "INVALID_ARGUMENT",
      `An argument of the task ${quote(input.name)} cannot be copied to a thread. Pass data that structuredClone() accepts: no functions, clients or sockets.`,
      { cause },
    );
  }
}

function unpack({ name, file }: ThreadInput, reply: ThreadReply): unknown {
  switch (reply.kind) {
    case "returned":
      return reply.value;
    case "threw":
      throw reply.value;
    case "failed":
      throw Object.assign(new Error(reply.fields.message), reply.fields);
    case "not-loaded":
      throw new DebounceForError(
        "CRASHED",
        `The thread of the task ${quote(name)} could not load ${file}: ${reply.fields.message}. Node must be able to import that file (install tsx if it is TypeScript), and its top level must be safe to run again.`,
        { cause: Object.assign(new Error(reply.fields.message), reply.fields) },
      );
    case "not-copied":
      throw new DebounceForError(
        "INVALID_ARGUMENT",
        `The result of the task ${quote(name)} cannot leave its thread. Return data that structuredClone() accepts: no functions, clients or sockets.`,
      );
    case "not-found":
      throw new DebounceForError(
        "INVALID_ARGUMENT",
        `Loading ${file} defines the task ${quote(name)} ${reply.definitions} times. Call concurrency.task() once for each name, at the top level of the file and above its main work.`,
      );
  }
}

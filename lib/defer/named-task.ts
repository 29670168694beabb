// Not a named import: ESM bundles often begin with a banner that declares `createRequire` itself.
import nodeModule from "node:module";
import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { checkOptions } from "../support/check-options.js";
import { DebounceForError, quote } from "../support/errors.js";
import { invalid, Name } from "./options.js";
import { runInThread } from "./run-in-thread.js";
import { currentScope } from "./scope.js";
import { loadingForTask } from "./task-thread.js";

/** Takes the arguments of the work, and returns a task for `concurrency.run` or `concurrency.defer`. */
export type NamedTask<Args extends unknown[], Result> = (...args: Args) => (signal?: AbortSignal) => Promise<Result>;

/**
 * Defines work that runs in a worker thread. Call it at the top level of a file: a function cannot be sent to a thread,
 * so the thread loads this file again and finds the work by its name.
 */
export function task<Args extends unknown[], Result>(
  name: string,
  work: (...args: Args) => Result,
): NamedTask<Args, Awaited<Result>> {
  checkOptions("concurrency.task()", Name, name);
  if (typeof work !== "function") throw invalid(`The work of the task ${quote(name)}`, work, "Pass a function.");
  const file = callerFile();
  loadingForTask()?.define(name, file, work);

  return (...args) =>
    async (signal): Promise<Awaited<Result>> => {
      const loading = loadingForTask();
      if (loading) return loading.skipMainWork();
      if (!isAbsolute(file)) {
        throw invalid(`The source of the task ${quote(name)}`, file, "Define it in a file, which a thread can load.");
      }
      if (!currentScope() && isMainScript(file)) {
        throw new DebounceForError(
          "NO_DEFER_SCOPE",
          `The task ${quote(name)} is defined in the script that Node started, so its thread would run the whole script again. Wrap the script's work as "await withDefer(main)()", which a thread skips.`,
        );
      }
      return (await runInThread({ name, file, args }, signal)) as Awaited<Result>;
    };
}

/** The file that Node really loaded, which is the bundle if there is one: call sites ignore source maps. */
function callerFile(): string {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_error, sites) => sites[0]?.getFileName();
    Error.stackTraceLimit = 1;
    const holder: { stack?: string } = {};
    Error.captureStackTrace(holder, task);
    const source = holder.stack ?? "";
    return source.startsWith("file:") ? fileURLToPath(source) : source;
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

function isMainScript(file: string): boolean {
  try {
    // As Node does for `node script`, this adds the extension and follows links.
    return nodeModule.createRequire(file).resolve(process.argv[1] ?? "") === file;
  } catch {
    return false;
  }
}

import { loggable } from "../support/errors.js";
import type { Runtime } from "./runtime.js";

/** Under Lambda's JSON log format, a line counts as INFO unless it has both a `level` and a `timestamp`. */
export function logProblem(
  runtime: Runtime,
  level: "WARN" | "ERROR",
  message: string,
  { error, ...details }: { error?: unknown; [detail: string]: unknown },
): void {
  runtime.log({
    timestamp: new Date(runtime.clock.now()).toISOString(),
    level,
    source: "debounce-for",
    message,
    ...details,
    ...(error !== undefined && { error: loggable(error) }),
  });
}

import { summarize } from "../support/errors.js";
import type { Runtime } from "./runtime.js";

/** Errors about a payload can quote it, so only their code is logged. The dead letter has the rest. */
const QUOTES_PAYLOAD = new Set(["INVALID_PAYLOAD", "INVALID_KEY", "INVALID_VERSION", "INVALID_RECORD"]);

export function logProblem(
  runtime: Runtime,
  level: "WARN" | "ERROR",
  message: string,
  { error, ...details }: { error?: unknown; [detail: string]: unknown },
): void {
  const { code } = Object(error);
  runtime.log({
    level,
    source: "debounce-for",
    message,
    ...details,
    ...(error !== undefined && { error: QUOTES_PAYLOAD.has(code) ? { code } : summarize(error) }),
  });
}

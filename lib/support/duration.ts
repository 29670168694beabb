import { DebounceForError, quote } from "./errors.js";

const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
export const MAX_DURATION_MS = 366 * UNIT_MS.d;

/** A length of time with its unit, such as `"300ms"`, `"30s"`, `"2m"`, `"24h"` or `"7d"`. */
export type Duration = `${number}${keyof typeof UNIT_MS}`;

/** Returns whole milliseconds. `what` names the setting in the error. */
export function parseDuration(value: unknown, what: string): number {
  const match = typeof value === "string" ? /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/.exec(value) : null;
  if (!match) {
    throw new DebounceForError(
      "INVALID_DURATION",
      `${what} is ${quote(value)}, which is not a duration. Write a string with a unit, such as "300ms", "30s", "2m", "24h" or "7d".`,
    );
  }
  const ms = Math.round(Number(match[1]) * UNIT_MS[match[2] as keyof typeof UNIT_MS]);
  if (ms > MAX_DURATION_MS) {
    throw new DebounceForError("INVALID_DURATION", `${what} is ${quote(value)}. Use at most "366d".`);
  }
  return ms;
}

/** The inverse of `parseDuration`, in the largest unit that is exact. */
export function formatDuration(ms: number): Duration {
  const [unit, size] = Object.entries(UNIT_MS).find(([, size]) => ms >= size && ms % size === 0) ?? ["ms", 1];
  return `${ms / size}${unit}` as Duration;
}

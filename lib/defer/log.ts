import { type Clock, systemClock } from "../support/clock.js";

export type Log = (entry: Record<string, unknown>) => void;

/** Under Lambda's JSON log format, a line counts as INFO unless it has both a `level` and a `timestamp`. */
export function stamped(log: Log, clock: Clock): Log {
  return (entry) => log({ timestamp: new Date(clock.now()).toISOString(), ...entry });
}

/** One line of JSON, so that a name or a message cannot forge another log line. */
export const logToConsole: Log = (entry) =>
  stamped((line) => console[line.level === "WARN" ? "warn" : "error"](JSON.stringify(line)), systemClock)(entry);

import * as v from "valibot";
import { invalidArgument, quote } from "../support/errors.js";

/** A key, as the job's `key` returns it. */
export type Key = string | number;

export interface Progress {
  /** `count` is in rows for `scanning` and `repairing`, and in messages for `reading`. */
  stage: "scanning" | "repairing" | "reading";
  count: number;
}

export interface LongWork {
  onProgress?(progress: Progress): void;
  /** Stops the work early, and leaves every letter that was not dealt with visible. */
  signal?: AbortSignal;
}

export interface KeyOptions {
  /**
   * For a batch job with `groupBy`: the group that the key is in.
   * @default the job has one set
   */
  group?: Key;
}

export interface PayloadOption {
  /**
   * Includes payloads in the result.
   * @default false
   */
  payloads?: boolean;
}

const key = v.union([v.string(), v.pipe(v.number(), v.finite("a finite number"))], "a string or a number");
const flag = v.boolean("true or false");
const SCHEMAS = {
  key,
  group: key,
  all: flag,
  dryRun: flag,
  overdueOnly: flag,
  payloads: flag,
  limit: v.custom((limit) => Number.isInteger(limit) && Number(limit) > 0, "a whole number from 1"),
  onProgress: v.function("a function"),
  signal: v.instance(AbortSignal, "an AbortSignal"),
};

/** Strict, because a misspelt `dryRun` would otherwise do the real thing. */
export function checkOptions(caller: string, options: unknown, names: (keyof typeof SCHEMAS)[]): void {
  const entries = Object.fromEntries(names.map((name) => [name, v.optional(SCHEMAS[name])]));
  const [issue] = v.safeParse(v.strictObject(entries, `an object with ${names.join(", ")}`), options).issues ?? [];
  if (!issue) return;
  const problem = issue.expected === "never" ? "is not an option" : `is ${quote(issue.input)}`;
  throw invalidArgument(`${caller}: ${v.getDotPath(issue) ?? "options"} ${problem}. Use ${issue.message}.`);
}

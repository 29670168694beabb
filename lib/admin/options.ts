import * as v from "valibot";
import { keySchema } from "../job/select.js";
import { checkOptions as check, only } from "../support/check-options.js";

export interface Progress {
  /** `count` is in rows for `scanning` and `repairing`, and in messages for `reading`. */
  stage: "scanning" | "repairing" | "reading";
  count: number;
}

export interface LongWork {
  onProgress?(progress: Progress): void;
  /** Stops the work early, and leaves every dead letter that was not dealt with visible. */
  signal?: AbortSignal;
}

export interface PayloadOption {
  /**
   * Includes payloads in the result.
   * @default false
   */
  payloads?: boolean;
}

const flag = v.boolean("true or false");
const SCHEMAS = {
  key: keySchema,
  group: keySchema,
  all: flag,
  dryRun: flag,
  overdueOnly: flag,
  payloads: flag,
  limit: v.custom((limit) => Number.isInteger(limit) && Number(limit) > 0, "a whole number from 1"),
  publish: v.function("a function"),
  onProgress: v.function("a function"),
  signal: v.instance(AbortSignal, "an AbortSignal"),
};

/** Strict, because a misspelt `dryRun` would otherwise do the real thing. */
export function checkOptions(caller: string, options: unknown, names: (keyof typeof SCHEMAS)[]): void {
  check(caller, only(Object.fromEntries(names.map((name) => [name, v.optional(SCHEMAS[name])]))), options);
}

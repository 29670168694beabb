import * as v from "valibot";
import { only } from "../support/check-options.js";
import { type DebounceForError, invalidArgument, quote } from "../support/errors.js";

export const Name = v.custom<string>((name) => typeof name === "string" && name !== "", "a string that is not empty");

const deferring = { name: v.optional(Name), always: v.optional(v.boolean("true or false")) };
const running = {
  limit: v.optional(
    v.custom((limit) => limit === Infinity || (Number.isInteger(limit) && Number(limit) >= 1), "a whole number from 1"),
  ),
  /** `parseDuration` has the better error. */
  timeout: v.optional(v.unknown()),
};

export const OPTIONS = {
  defer: only(deferring),
  run: only({ ...running, signal: v.optional(v.instance(AbortSignal, "an AbortSignal")) }),
  deferTasks: only({ ...running, ...deferring }),
};

/** For the work itself, where the usual mistake is to pass its promise. */
export function invalid(what: string, value: unknown, advice: string): DebounceForError {
  const shown = value instanceof Promise ? "a promise, so its work has already started" : quote(value);
  return invalidArgument(`${what} is ${shown}. ${advice}`);
}

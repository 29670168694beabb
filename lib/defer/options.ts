import { DebounceForError, quote } from "../support/errors.js";

export function invalid(what: string, value: unknown, advice: string): DebounceForError {
  const shown = value instanceof Promise ? "a promise, so its work has already started" : quote(value);
  return new DebounceForError("INVALID_ARGUMENT", `${what} is ${shown}. ${advice}`);
}

/** A misspelt option would otherwise be ignored in silence. */
export function checkOptions(owner: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null) {
    throw invalid(`The second argument of ${owner}`, options, `Pass an object with any of: ${known.join(", ")}.`);
  }
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown !== undefined) throw invalid(`An option of ${owner}`, unknown, `Use only: ${known.join(", ")}.`);
}

export function checkName(what: string, name: unknown): void {
  if (typeof name !== "string" || name === "") throw invalid(what, name, "Use a string that is not empty.");
}

// The one checker of options. A schema's message completes the sentence "<option> is <value>. Use …".
import * as v from "valibot";
import { DebounceForError, type ErrorCode, isDate, kindOf, quote } from "./errors.js";

/** Returns the options as the schema gives them, or throws an error that starts with `subject`. */
export function checkOptions<Schema extends v.GenericSchema>(
  subject: string,
  schema: Schema,
  options: unknown,
  code: ErrorCode = "INVALID_ARGUMENT",
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, options);
  if (result.success) return result.output;
  throw new DebounceForError(code, `${subject}: ${result.issues.map(describeIssue).join(" ")}`);
}

type StrictObject<Entries extends v.ObjectEntries> = v.StrictObjectSchema<Entries, undefined>;
type OptionsSchema<Entries extends v.ObjectEntries> = v.GenericSchema<
  v.InferInput<StrictObject<Entries>>,
  v.InferOutput<StrictObject<Entries>>
>;

/** An object with no other options, since a misspelt one would be ignored in silence. */
export function only<Entries extends v.ObjectEntries>(entries: Entries): OptionsSchema<Entries> {
  const names = Object.keys(entries).join(", ");
  const expectation = names ? `an object with these options: ${names}` : "no options";
  const options = v.strictObject(entries, ({ expected }) => {
    // A required option that is missing has its own message.
    const entry = entries[String(expected).slice(1, -1)] as { message?: string } | undefined;
    return entry?.message ?? expectation;
  });
  return v.pipe(
    v.custom<v.InferInput<typeof options>>((input) => !hidesItsContents(input), expectation),
    options,
  );
}

/**
 * A Date, a Map, a Promise, an empty list and the like have no properties of their own. Without this check,
 * `publish(job, payload, tomorrow)` would pass for a call with no options.
 */
function hidesItsContents(input: unknown): boolean {
  return isDate(input) || (kindOf(input) !== "Object" && Object.keys(Object(input)).length === 0);
}

/** For an option that another function checks, with a better error. */
export const anything = v.optional(v.custom<unknown>(() => true));

export function wholeNumber(most: number) {
  return v.custom<number>(
    (value) => Number.isInteger(value) && Number(value) >= 1 && Number(value) <= most,
    `a whole number from 1 to ${most}`,
  );
}

function describeIssue(issue: v.BaseIssue<unknown>): string {
  const path = v.getDotPath(issue) ?? "The argument";
  if (issue.expected === "never") return `${quote(path)} is not an option. Use ${issue.message}.`;
  return `${path} is ${issue.input === undefined ? "missing" : quote(issue.input)}. Use ${issue.message}.`;
}

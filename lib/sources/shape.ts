import * as v from "valibot";
import { DebounceForError } from "../support/errors.js";

/** One record of a source. Nothing is checked until `decode`, so that a bad one fails alone. */
export interface Found<Decoded extends { time?: string } = { time?: string }> {
  /** A Lambda event that holds only this record, and can be delivered again. */
  event: unknown;
  decode(): Decoded;
}

/** Returns the value as the schema gives it. `what` completes "The record is not …". */
export function shaped<Schema extends v.GenericSchema>(what: string, schema: Schema, value: unknown) {
  const result = v.safeParse(schema, value);
  if (result.success) return result.output;
  const path = v.getDotPath(result.issues[0]);
  const problem = `The record is not ${what}: it ${path ? `has no valid ${JSON.stringify(path)}` : "is not a JSON object"}.`;
  throw new DebounceForError("INVALID_RECORD", `${problem} Check what is connected to this source.`);
}

export function isoTime() {
  return v.pipe(
    v.string(),
    v.check((time) => Number.isFinite(Date.parse(time))),
  );
}

/** The `Records` of a Lambda event, if it has them. */
export function recordsOf(event: unknown): unknown[] | undefined {
  const { Records } = Object(event);
  return Array.isArray(Records) ? Records : undefined;
}

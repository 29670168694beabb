import type { StandardSchemaV1 } from "@standard-schema/spec";
import { DebounceForError, quote, summarize } from "../support/errors.js";
import type { Job } from "./define-job.js";
import { MAX_PAYLOAD_BYTES } from "./limits.js";

/** Returns the payload's JSON, and refuses a payload that the handler would not get back as it was. */
export function serialize(job: Job, payload: unknown): string {
  const problem = findNonJson(payload, "payload", []);
  if (problem) {
    throw new DebounceForError(
      "INVALID_PAYLOAD",
      `Job ${quote(job.name)}: ${problem}, which would not survive JSON. ` +
        "Send plain objects, lists, strings, finite numbers, booleans and null; send a date as an ISO string.",
    );
  }
  const json = JSON.stringify(payload);
  const bytes = Buffer.byteLength(json);
  if (bytes > MAX_PAYLOAD_BYTES) {
    throw new DebounceForError(
      "PAYLOAD_TOO_LARGE",
      `Job ${quote(job.name)}: the payload is ${bytes} bytes of JSON, and the limit is ${MAX_PAYLOAD_BYTES}. ` +
        "Publish an id, and let the handler read the data.",
    );
  }
  return json;
}

function findNonJson(value: unknown, path: string, parents: object[]): string | undefined {
  if (value === null || typeof value === "string" || typeof value === "boolean") return undefined;
  if (typeof value === "number") return Number.isFinite(value) ? undefined : `${path} is ${value}`;
  if (typeof value !== "object") return `${path} is ${value === undefined ? "undefined" : `a ${typeof value}`}`;
  if (parents.includes(value)) return `${path} is a circular reference`;
  if (parents.length >= 200) return "the payload is nested more than 200 deep";

  const isList = Array.isArray(value);
  // Not compared with Object.prototype: under Jest, objects come from more than one realm.
  const prototype = Object.getPrototypeOf(value);
  if (!isList && prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    return `${path} is an instance of ${value.constructor?.name}`;
  }
  parents.push(value);
  for (const [name, child] of isList ? value.entries() : Object.entries(value)) {
    // A property that JSON leaves out still reads as undefined.
    if (child === undefined && !isList) continue;
    const problem = findNonJson(child, isList ? `${path}[${name}]` : `${path}.${name}`, parents);
    if (problem) return problem;
  }
  parents.pop();
  return undefined;
}

/** Returns what the handler gets. The stored JSON is the schema's input, so a transform never meets its own output. */
export async function parseEvent(job: Job, json: string): Promise<unknown> {
  const payload = JSON.parse(json);
  if (!job.schema) return payload;
  let result: StandardSchemaV1.Result<unknown>;
  try {
    result = await job.schema["~standard"].validate(payload);
  } catch (cause) {
    const problem = `Job ${quote(job.name)}: the schema threw ${quote(summarize(cause).message)}.`;
    throw new DebounceForError("INVALID_PAYLOAD", `${problem} Fix the payload or the schema.`, { cause });
  }
  if (!result.issues) return result.value;
  const issues = result.issues.slice(0, 5).map(describeIssue).join("; ");
  throw new DebounceForError(
    "INVALID_PAYLOAD",
    `Job ${quote(job.name)}: the payload does not fit the job's schema (${issues}). Fix the payload or the schema.`,
  );
}

function describeIssue({ path = [], message }: StandardSchemaV1.Issue): string {
  return `${["payload", ...path.map((step) => String(typeof step === "object" ? step.key : step))].join(".")}: ${message}`;
}

import { shareAcrossCopies } from "./shared-state.js";

interface ErrorFacts {
  /** The fault is in the event or the record, so sending that again cannot help. */
  isPermanent?: true;
  /** The message can quote a payload, so it is never logged. */
  quotesPayload?: true;
}

const BAD_EVENT: ErrorFacts = { isPermanent: true, quotesPayload: true };
const BAD_CALL: ErrorFacts = { isPermanent: true };

const ERROR_CODES = {
  INVALID_PAYLOAD: BAD_EVENT,
  INVALID_KEY: BAD_EVENT,
  INVALID_VERSION: BAD_EVENT,
  INVALID_TENANT: BAD_EVENT,
  INVALID_COST: BAD_EVENT,
  INVALID_LIMIT: BAD_EVENT,
  INVALID_PRIORITY: BAD_EVENT,
  INVALID_RECORD: BAD_EVENT,
  PAYLOAD_TOO_LARGE: BAD_CALL,
  INVALID_ARGUMENT: BAD_CALL,
  INVALID_DURATION: BAD_CALL,
  UNKNOWN_JOB: BAD_CALL,
  INVALID_JOB: {},
  DUPLICATE_JOB: {},
  NOT_WIRED: {},
  PUBLISH_FAILED: {},
  UNKNOWN_FORMAT: {},
  TIMEOUT: {},
  CRASHED: {},
  SUPERSEDED: {},
  NO_DEFER_SCOPE: {},
  MISSING_PACKAGE: {},
} satisfies Record<string, ErrorFacts>;

/** Stable across releases, so programs can branch on it. */
export type ErrorCode = keyof typeof ERROR_CODES;

const factsOf = (code: string): ErrorFacts => (ERROR_CODES as Record<string, ErrorFacts>)[code] ?? {};

/** The message says what was received, what is allowed and what to do. */
export class DebounceForError extends Error {
  override readonly name: string = "DebounceForError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}

shareAcrossCopies(DebounceForError, "DebounceForError");

/** Whether the error says that an event or a record can never be published. */
export function isPermanent(error: unknown): error is DebounceForError {
  return error instanceof DebounceForError && factsOf(error.code).isPermanent === true;
}

export function invalidArgument(message: string, cause?: unknown): DebounceForError {
  return new DebounceForError("INVALID_ARGUMENT", message, cause === undefined ? undefined : { cause });
}

/** Quotes a caller's value for an error message: short, and with control characters escaped. */
export function quote(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
  if (typeof value === "function") return "a function";
  if (isDate(value)) return "a date";
  if (typeof value !== "object" || value === null) return String(value);
  if (Array.isArray(value)) return "a list";
  // A class may give itself any text as its kind.
  const kind = kindOf(value);
  return kind !== "Object" && /^\w{1,80}$/.test(kind) ? `an instance of ${kind}` : "an object";
}

/** Such as "Map" or "RegExp". It is "Object" for a plain object, and for an instance of an ordinary class. */
export const kindOf = (value: unknown): string => Object.prototype.toString.call(value).slice("[object ".length, -1);

/** Not instanceof: under Jest, dates come from more than one realm. */
export const isDate = (value: unknown): value is Date => typeof Object(value).getTime === "function";

export interface ErrorSummary {
  name: string;
  message: string;
  stack?: string;
}

/** `summarize` cuts a message at this length. */
export const MAX_MESSAGE_LENGTH = 2000;

/** Reduces anything that can be thrown to bounded text. Other properties are left out: they often hold payloads. */
export function summarize(thrown: unknown): ErrorSummary {
  const { name, message, stack, cause } = Object(thrown) as Record<string, unknown>;
  const own = typeof message === "string" ? message : typeof thrown === "string" ? thrown : quote(thrown);
  // "fetch failed" says nothing without its cause. Our own errors name theirs already.
  const reason = thrown instanceof DebounceForError ? undefined : Object(cause).message;
  const text = typeof reason === "string" && !own.includes(reason) ? `${own} (${reason})` : own;
  return {
    name: typeof name === "string" ? name.slice(0, 200) : "Error",
    message: text.slice(0, MAX_MESSAGE_LENGTH),
    ...(typeof stack === "string" && { stack: stack.slice(0, 4000) }),
  };
}

/** As `summarize`, for a log. Of an error about a payload only the code is kept, also where another error wraps it. */
export function loggable(thrown: unknown): ErrorSummary | { code: string } {
  for (let error = Object(thrown), depth = 0; depth < 5; error = Object(error.cause), depth++) {
    if (factsOf(error.code).quotesPayload) return { code: error.code };
  }
  return summarize(thrown);
}

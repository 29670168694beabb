import * as v from "valibot";
import { anything, checkOptions, only } from "../support/check-options.js";
import { formatDuration, MAX_DURATION_MS, parseDuration } from "../support/duration.js";
import { invalidArgument, isDate, quote } from "../support/errors.js";
import type { JobSettings } from "./settings.js";

/** An event's own window, or its own time. */
export interface EventTiming {
  windowMs?: number;
  dueAtMs?: number;
}

const MAX_ID_BYTES = 200;
const isId = (id: unknown) => typeof id === "string" && Buffer.byteLength(id) <= MAX_ID_BYTES;
const Options = only({
  window: anything,
  delay: anything,
  at: anything,
  id: v.optional(v.custom<string>(isId, `a string of up to ${MAX_ID_BYTES} bytes`)),
});

/** Checks the third argument of `publish`. */
export function parsePublishOptions(job: JobSettings, input: unknown, nowMs: number) {
  const subject = `Job ${quote(job.name)}`;
  if (Object(input).then) throw invalidArgument(`${subject}: the options are a promise. Return them with no async.`);
  const { id, ...timing } = checkOptions(subject, Options, input === undefined ? {} : input);
  return { id, timing: parseTiming(subject, job, timing, nowMs) };
}

type GivenTiming = Omit<v.InferOutput<typeof Options>, "id">;

function parseTiming(
  subject: string,
  { policy }: JobSettings,
  { window, delay, at }: GivenTiming,
  nowMs: number,
): EventTiming {
  const invalid = (problem: string) => invalidArgument(`${subject}: ${problem}`);
  const given = Object.entries({ window, delay, at }).flatMap(([option, value]) => (value === undefined ? [] : option));
  if (given.length === 0) return {};
  if (given.length > 1) throw invalid(`${given.join(" and ")} exclude each other. Keep one of them.`);

  if (window !== undefined) {
    if (!("windowMs" in policy)) throw invalid("window is for debounce and batch. Use delay or at.");
    const windowMs = parseDuration(window, `${subject}: window`);
    if (policy.maxWaitMs === null || windowMs <= policy.maxWaitMs) return { windowMs };
    const maxWait = formatDuration(policy.maxWaitMs);
    throw invalid(`window is ${quote(window)}, which is above the job's maxWait of ${maxWait}. Raise maxWait.`);
  }
  if (delay !== undefined) return { dueAtMs: nowMs + parseDuration(delay, `${subject}: delay`) };

  const atMs = timeOf(at);
  if (Number.isNaN(atMs)) {
    const received = isDate(at) ? "an invalid date" : quote(at);
    throw invalid(`at is ${received}. Use a Date, or a time with its offset, such as "2030-01-31T09:00:00Z".`);
  }
  if (atMs > nowMs + MAX_DURATION_MS)
    throw invalid(`at is more than ${formatDuration(MAX_DURATION_MS)} away. Use an earlier time.`);
  return { dueAtMs: Math.max(nowMs, atMs) };
}

/** Takes a Date, or a time with its offset. Anything else gives NaN. */
export function timeOf(at: unknown): number {
  if (isDate(at)) return at.getTime();
  const [, day] = (typeof at === "string" && /^(\d{4}-\d\d-\d\d)T[\d:.]+(Z|[+-]\d\d:?\d\d)$/.exec(at)) || [];
  // Date.parse would take February 30 for a day in March.
  return day && new Date(day).toJSON()?.startsWith(day) ? Date.parse(at as string) : Number.NaN;
}

import * as v from "valibot";
import { checkOptions, only, wholeNumber } from "../support/check-options.js";
import { formatDuration, parseDuration } from "../support/duration.js";
import { DebounceForError, quote } from "../support/errors.js";
import { MAX_BATCH_SIZE, MAX_TIMEOUT_MS } from "./limits.js";
import { type JobSettings, type Policy, type RateLimit, tokenTtlMs } from "./settings.js";

const NAME = "1 to 48 letters, digits, - and _";
const name = v.pipe(v.string(NAME), v.regex(/^[\w-]{1,48}$/, NAME));
const callback = v.optional(v.function("a function of the event"));
/** `parseDuration` has the better error. */
const duration = v.optional(v.unknown());

const UNTIL = '"finished" or "started"';
const timing = { window: duration, maxWait: duration };
const rateLimit = only({
  limit: wholeNumber(1_000_000_000),
  per: duration,
  perKey: v.optional(v.boolean("true or false"), false),
  bucket: v.optional(name),
});
const Options = only({
  name,
  schema: v.optional(v.custom((value) => "~standard" in Object(value), "a Standard Schema, such as one from Zod")),
  key: callback,
  version: callback,
  debounce: v.optional(only(timing)),
  unique: v.optional(only({ until: v.picklist(["finished", "started"], UNTIL), for: duration })),
  batch: v.optional(only({ ...timing, maxSize: wholeNumber(MAX_BATCH_SIZE), groupBy: callback })),
  withoutOverlapping: v.optional(
    v.lazy((value) => (typeof value === "object" ? only({ lock: name }) : v.literal(true, "true or { lock }"))),
  ),
  rateLimit: v.optional(v.lazy((value) => (Array.isArray(value) ? v.array(rateLimit) : rateLimit))),
  retry: v.optional(only({ attempts: v.optional(wholeNumber(1000)), backoff: duration })),
  timeout: duration,
});
type Options = v.InferOutput<typeof Options>;

/** Checks what `defineJob` was given, from TypeScript or not, and fills in the defaults. */
export function parseOptions(input: unknown): JobSettings {
  const options = checkOptions(`Job ${quote(Object(input).name)}`, Options, input, "INVALID_JOB");

  const timeoutMs = positiveMs(options, "timeout", options.timeout ?? "30s");
  if (timeoutMs > MAX_TIMEOUT_MS) {
    const most = formatDuration(MAX_TIMEOUT_MS);
    throw invalid(options, `timeout is ${quote(options.timeout)}. Use at most "${most}": Lambda stops at 15 minutes.`);
  }
  const rateLimits = rateLimitsOf(options);
  return {
    name: options.name,
    policy: policyOf(options, rateLimits),
    ...(typeof options.withoutOverlapping === "object" && { lock: options.withoutOverlapping.lock }),
    rateLimits,
    attempts: options.retry?.attempts ?? 5,
    backoffMs: ms(options, "retry.backoff", options.retry?.backoff ?? "10s"),
    timeoutMs,
  };
}

function policyOf(options: Options, rateLimits: RateLimit[]): Policy {
  const { debounce, unique, batch } = options;
  const chosen = (["debounce", "unique", "batch"] as const).filter((kind) => options[kind]);
  if (chosen.length > 1) throw invalid(options, `${chosen.join(" and ")} exclude each other. Keep one of them.`);

  if (debounce) return { kind: "debounce", ...timingOf(options, "debounce", debounce) };
  if (unique) {
    const forMs = unique.for === undefined ? null : positiveMs(options, "unique.for", unique.for);
    return { kind: "unique", until: unique.until, forMs };
  }
  if (batch) {
    if (!options.key) throw invalid(options, "A batch keeps the last event of each key, so it needs a key function.");
    if (!batch.groupBy && rateLimits.some((limit) => limit.perKey)) {
      throw invalid(options, "A batch runs many keys at once, so perKey counts its groups. Add batch.groupBy.");
    }
    return { kind: "batch", ...timingOf(options, "batch", batch), maxSize: batch.maxSize };
  }
  if (!options.withoutOverlapping && rateLimits.length === 0) {
    throw invalid(options, "It has no policy. Add debounce, unique, batch, withoutOverlapping or rateLimit.");
  }
  if (options.version) {
    throw invalid(options, "version drops events, but this job runs every event. Remove it, or add debounce or batch.");
  }
  return { kind: options.withoutOverlapping ? "serial" : "each" };
}

function timingOf(options: Options, kind: string, { window, maxWait }: NonNullable<Options["debounce"]>) {
  const windowMs = ms(options, `${kind}.window`, window);
  if (maxWait === "never") return { windowMs, maxWaitMs: null };
  const maxWaitMs = maxWait === undefined ? tokenTtlMs({ windowMs }) : ms(options, `${kind}.maxWait`, maxWait);
  if (maxWaitMs < windowMs) {
    const mend = `Use at least ${quote(window)}, or "never".`;
    throw invalid(options, `${kind}.maxWait is ${quote(maxWait)}, which is below the window. ${mend}`);
  }
  return { windowMs, maxWaitMs };
}

function rateLimitsOf(options: Options): RateLimit[] {
  const limits = [options.rateLimit ?? []].flat().map(({ limit, per, perKey, bucket }) => ({
    limit,
    perMs: positiveMs(options, "rateLimit.per", per),
    perKey,
    ...(bucket !== undefined && { bucket }),
  }));
  if (new Set(limits.map(({ bucket, perKey, perMs }) => `${bucket} ${perKey} ${perMs}`)).size < limits.length) {
    throw invalid(options, "Two rate limits count the same runs over the same span. Keep the lower one.");
  }
  return limits.sort((a, b) => Number(b.perKey) - Number(a.perKey) || a.limit / a.perMs - b.limit / b.perMs);
}

function ms(options: Options, path: string, value: unknown): number {
  return parseDuration(value, `Job ${quote(options.name)}: ${path}`);
}

function positiveMs(options: Options, path: string, value: unknown): number {
  const result = ms(options, path, value);
  if (result === 0) throw invalid(options, `${path} is ${quote(value)}. Use a duration above zero.`);
  return result;
}

function invalid(options: { name?: unknown }, problem: string): DebounceForError {
  return new DebounceForError("INVALID_JOB", `Job ${quote(options.name)}: ${problem}`);
}

import type { Backend } from "../aws/backend.js";
import type { Hold } from "../aws/release.js";
import { CONTENDED, changeState, type SharedState } from "../aws/shared-row.js";
import { rateKey } from "../format/address.js";
import type { RateLimit } from "../job/settings.js";
import { ask, type Bucket, EMPTY_BUCKET, emptyAtMs, giveBack } from "../policies/rate-limit.js";
import { sleep } from "../support/clock.js";

/** A shorter wait is spent in the invocation, since a timer cannot be that exact. */
const LONGEST_SLEEP_MS = 2000;
const MOST_PASSES = 4;

export interface RateRequest {
  id: string;
  keyId: string;
  places: Hold["places"];
  latestStartMs: number;
}

/** Resolves at a moment when every limit lets the run start, or with the time at which to come back. */
export async function passRateLimits(backend: Backend, request: RateRequest): Promise<Hold | undefined> {
  const { job, runtime } = backend;
  const { clock } = runtime;
  const { id, keyId, places } = request;
  /** For each limit that has let the run through, the last moment at which its start is counted rightly. */
  const grants = new Map<RateLimit, number>();
  const isGranted = (rate: RateLimit, atMs: number) => atMs <= (grants.get(rate) ?? -1);
  const bucketOf = (rate: RateLimit): SharedState<Bucket> => ({
    key: rateKey(job, rate, keyId),
    empty: EMPTY_BUCKET,
    idleAtMs: (bucket) => emptyAtMs(bucket, rate),
  });

  async function hold(untilMs: number, booked?: Hold["places"]): Promise<Hold> {
    const kept: Hold["places"] = {};
    for (const rate of grants.keys()) {
      // The run stays in its key's line. Otherwise each of the key's events would book a place in the wider line.
      if (rate.perKey) kept[bucketOf(rate).key.pk] = untilMs;
      await changeState(backend, bucketOf(rate), (bucket) => ({
        state: { ...giveBack(bucket, id), ...(rate.perKey && { plan: bucket.plan }) },
        answer: undefined,
      }));
    }
    return { reason: "rateLimit", untilMs, places: { ...kept, ...places, ...booked } };
  }
  const shortly = () => clock.now() + 1000 * (1 + runtime.random());

  let startAtMs = 0;
  // A later limit or a slow write can push the start past an earlier grant, which is then asked for again.
  for (let pass = 0; pass < MOST_PASSES; pass++) {
    for (const rate of job.rateLimits) {
      if (isGranted(rate, Math.max(startAtMs, clock.now()))) continue;
      const bucket = bucketOf(rate);
      const allowanceMs = Math.min(1000, Math.max(50, Math.ceil(rate.perMs / 100))) * 4 ** pass;
      const answer = await changeState(backend, bucket, (state, nowMs) => {
        const notBeforeMs = Math.max(nowMs, startAtMs);
        const notAfterMs = Math.max(notBeforeMs, Math.min(nowMs + LONGEST_SLEEP_MS, request.latestStartMs));
        return ask(state, rate, { id, nowMs, notBeforeMs, notAfterMs, allowanceMs, place: places?.[bucket.key.pk] });
      });
      if (answer === CONTENDED) return hold(shortly());
      if (answer.type === "wait") {
        // The answer has replaced this limit's grant with a place in its line.
        grants.delete(rate);
        return hold(answer.untilMs, { [bucket.key.pk]: answer.place });
      }
      startAtMs = answer.atMs;
      grants.set(rate, answer.atMs + allowanceMs);
    }
    if (!job.rateLimits.every((rate) => isGranted(rate, startAtMs))) continue;
    // A system timer can fire a moment early.
    while (clock.now() < startAtMs) await sleep(clock, startAtMs - clock.now());
    if (job.rateLimits.every((rate) => isGranted(rate, clock.now()))) return undefined;
  }
  return hold(shortly());
}

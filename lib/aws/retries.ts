import { sleep } from "../support/clock.js";
import type { Runtime } from "./runtime.js";

/** Makes a request, and perhaps makes it again. */
export type WithRetries = <T>(request: () => Promise<T>) => Promise<T>;

/** Whether to make a request again at that time, after that error. */
export type ShouldRetry = (error: unknown, atMs: number) => boolean;

/** AWS refused the request, so it has had no effect. */
export function isThrottled(error: unknown): boolean {
  return /Throttl|ThroughputExceeded|RequestLimitExceeded/.test(Object(error).name);
}

/** Whether the same request may succeed in a moment. */
export function isTransient(error: unknown): boolean {
  const { name, code, $metadata } = Object(error);
  const isNetwork = name === "TimeoutError" || /^E[A-Z_]+$/.test(code);
  return isNetwork || isThrottled(error) || $metadata?.httpStatusCode >= 500 || $metadata?.clockSkewCorrected === true;
}

/** Waits after that many failures: at random, for up to 50 ms at first and up to 2 s in the end. */
export async function backOff({ clock, random }: Runtime, failures: number): Promise<void> {
  const ms = Math.round(random() * Math.min(2000, 25 * 2 ** failures));
  if (ms > 0) await sleep(clock, ms);
}

/** The SDK gives up within a second, which is too soon for a throttled partition to recover. */
export function retryWhile(runtime: Runtime, shouldRetry: ShouldRetry): WithRetries {
  const { clock } = runtime;
  return async (request) => {
    for (let failures = 1; ; failures++) {
      try {
        return await request();
      } catch (error) {
        const waitMs = Math.min(2000, 50 * 2 ** failures) * (0.5 + runtime.random() / 2);
        if (!shouldRetry(error, clock.now() + waitMs)) throw error;
        await sleep(clock, waitMs);
      }
    }
  };
}

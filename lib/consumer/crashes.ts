// What happens after a consumer's process dies in the middle of a run.
//
// 1. The head keeps its event and its lease. SQS delivers the timer again, since the invocation never answered.
// 2. Once the lease has run out, a consumer claims the head. The old lease is still in it, which shows the crash.
// 3. Any of the invocation's runs may have been the cause, so no attempt is spent. The head runs again, alone in its
//    invocation (see `Placement`), and first writes a crash marker that names its events.
// 4. If that run crashes too, the next claim finds the marker, and counts a failed attempt for those events.
import type { Backend } from "../aws/backend.js";
import type { Failure } from "../policies/retry.js";
import type { StoredEvent } from "../protocol/drivers/driver.js";
import { type Claim, writeCrashMarker } from "../protocol/lease.js";
import { hasCrashed } from "../protocol/state.js";
import { DebounceForError } from "../support/errors.js";

/** Step 3. It does nothing for a head that has not crashed. */
export async function markRunAfterCrash(backend: Backend, claim: Claim, events: StoredEvent[]): Promise<void> {
  const [first] = events;
  if (!first || !hasCrashed(claim.before)) return;
  await writeCrashMarker(backend, claim, {
    atMs: backend.runtime.clock.now(),
    size: events.length,
    token: first.token,
  });
}

export interface Crash {
  /** The events of the run that crashed, less those that newer ones have replaced since. */
  events: StoredEvent[];
  failure: Failure;
  /** When that run began. */
  atMs: number;
}

/** Step 4. Returns undefined unless the head's last run was alone and crashed. */
export function crashOfLastRun({ before, head }: Claim, events: StoredEvent[]): Crash | undefined {
  const { crashMarker: marker } = head;
  if (!marker || marker.lease !== before.lease) return undefined;
  const wasInRun = (event: StoredEvent) =>
    event.token === marker.token || (marker.size > 1 && event.lastAtMs <= marker.atMs);
  const crashed = events.filter(wasInRun).slice(0, marker.size);
  if (crashed.length === 0) return undefined;

  const cause = "its process ran out of memory or time, or was ended";
  const error = new DebounceForError(
    "CRASHED",
    `The last attempt never reported back: ${cause}. See the consumer's log.`,
  );
  return {
    events: crashed,
    failure: { type: "failed", error, permanent: false, runSize: marker.size },
    atMs: marker.atMs,
  };
}

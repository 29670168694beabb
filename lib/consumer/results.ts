// From how a call of the handler ended, to what that means for each of its events.
import type { AttemptResult } from "../policies/retry.js";
import type { StoredEvent } from "../protocol/drivers/driver.js";
import type { Call } from "./call-handler.js";
import type { Opened } from "./open-events.js";

/** An event that gets no result runs again, and spends no attempt. */
export function resultsOf(events: Opened[], call: Call, isOrdered: boolean): Map<StoredEvent, AttemptResult> {
  const { result: ofCall, failedItems, unhandled } = call;
  const results = new Map<StoredEvent, AttemptResult>();
  let isBehindFailedItem = false;

  for (const { stored, event } of events) {
    const own = failedItems.get(event);
    const result = own ?? ofCall;
    // In an ordered batch the handler may have stopped at a failed item, so nothing is known of the events behind it,
    // unless it has failed those for good as well.
    if (isBehindFailedItem && !(result.type === "failed" && result.permanent)) break;
    if (unhandled.has(event)) continue;
    if (result.type === "succeeded" || result.type === "failed") results.set(stored, result);
    if (isOrdered && own) {
      isBehindFailedItem = true;
      if (!own.permanent) break;
    }
  }
  return results;
}

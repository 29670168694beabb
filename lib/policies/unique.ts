// A key's first event runs at once, and stands for those that follow.
import assert from "node:assert";
import type { Policy } from "../job/settings.js";
import { onArrival, type Rules } from "./rules.js";

/** The waiting event is itself the lock, so a lock cannot outlive its event or be freed for another. */
export function unique({ until, forMs }: Extract<Policy, { kind: "unique" }>): Rules {
  return {
    layout: "key",
    keeps: "first",
    due: onArrival,
    admission(nowMs) {
      if (until !== "expired") {
        return {
          ifEmpty: true,
          ifStarted: until === "started",
          ifArrivedByMs: forMs === null ? undefined : nowMs - forMs,
        };
      }
      assert(forMs !== null, 'a job that is unique until "expired" has a period');
      return { ifExpired: { nextUntilMs: nowMs + forMs } };
    },
  };
}

// A key's first event runs at once, and stands for those that follow.
import type { Policy } from "../job/settings.js";
import { onArrival, type Rules } from "./rules.js";

/** The waiting event is itself the lock, so a lock cannot outlive its event or be freed for another. */
export function unique({ until, forMs }: Extract<Policy, { kind: "unique" }>): Rules {
  return {
    layout: "key",
    keeps: "first",
    due: onArrival,
    admission: (nowMs) =>
      until === "expired"
        ? { ifExpired: { nextUntilMs: nowMs + (forMs as number) } }
        : { ifEmpty: true, ifStarted: until === "started", ifArrivedByMs: forMs === null ? undefined : nowMs - forMs },
  };
}

// A key's last event runs once the key has gone quiet.
import type { Windowed } from "../job/settings.js";
import { type Burst, onArrival, type Rules } from "./rules.js";

export function debounce({ windowMs, maxWaitMs, leading }: Windowed): Rules {
  const quietAtMs = (burst: Burst) => burst.lastAtMs + (burst.windowMs ?? windowMs);
  const deadlineMs = ({ firstAtMs }: Burst) => (firstAtMs ?? Infinity) + (maxWaitMs ?? Infinity);
  return {
    layout: "key",
    keeps: "last",
    deadlineMs,
    ...(leading && { quietAtMs }),
    due(burst) {
      // With no burst open, the event has been claimed before, and has had its wait.
      if (burst.firstAtMs === undefined) return onArrival(burst);
      if (leading && burst.firstAtMs >= (burst.quietAtMs ?? 0)) return onArrival(burst);
      return quietAtMs(burst) <= deadlineMs(burst)
        ? { atMs: quietAtMs(burst), reason: "window" }
        : { atMs: deadlineMs(burst), reason: "maxWait" };
    },
  };
}

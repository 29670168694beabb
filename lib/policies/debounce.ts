// A key's last event runs once the key has gone quiet.
import type { Windowed } from "../job/settings.js";
import { type Burst, type Due, onArrival, type Rules } from "./rules.js";

export function debounce({ windowMs, maxWaitMs, leading }: Windowed): Rules {
  const windowEndMs = (burst: Burst) => burst.lastAtMs + (burst.windowMs ?? windowMs);
  const maxWaitEndMs = ({ firstAtMs }: Burst) => (firstAtMs ?? Infinity) + (maxWaitMs ?? Infinity);
  /** The runs of a throttle start at least a window apart, so a key is not quiet until a window after its last start. */
  const isThrottle = leading && (maxWaitMs ?? Infinity) <= windowMs;
  const quietAtMs = (burst: Burst, startMs: number) =>
    Math.max(windowEndMs(burst), isThrottle ? startMs + windowMs : 0);

  function due(burst: Burst): Due {
    const { firstAtMs, quietAtMs: lastQuietMs = 0 } = burst;
    // With no burst open, the event has been claimed before, and so has had its wait.
    if (firstAtMs === undefined) return onArrival(burst);
    if (leading && firstAtMs >= lastQuietMs) return onArrival(burst);

    const usual: Due =
      windowEndMs(burst) <= maxWaitEndMs(burst)
        ? { atMs: windowEndMs(burst), reason: "window" }
        : { atMs: maxWaitEndMs(burst), reason: "maxWait" };
    const isTooSoon = isThrottle && burst.windowMs === undefined && usual.atMs < lastQuietMs;
    return isTooSoon ? { atMs: lastQuietMs, reason: "window" } : usual;
  }

  return { layout: "key", keeps: "last", due, maxWaitEndMs, ...(leading && { quietAtMs }) };
}

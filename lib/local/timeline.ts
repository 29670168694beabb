import type { Trace } from "../aws/trace.js";
import { formatDuration } from "../support/duration.js";

const PUBLISHED = {
  accepted: "published",
  duplicate: "dropped as a duplicate",
  outdated: "dropped as older than one already seen",
};
const HELD = {
  lock: "waits for the lock, at most",
  rateLimit: "waits for the rate limit,",
  concurrency: "waits for a free slot, at most",
  calendar: "waits with no timer of its own for",
  retry: "waits to be retried,",
  retryAfter: "the handler asked to wait",
  noTime: "too little of the invocation was left; waits",
};

const events = (count: number) => `${count} ${count === 1 ? "event" : "events"}`;
const seconds = (count: number) => formatDuration(1000 * Math.max(1, Math.ceil(count)));

/** Says what happened in one step, in a few words. It holds none of the user's text. */
export function describeTrace(trace: Trace, nowMs: number): string {
  switch (trace.type) {
    case "published":
      return trace.events === 1 ? PUBLISHED[trace.outcome] : `${events(trace.events)} ${PUBLISHED[trace.outcome]}`;
    case "timer-sent": {
      const when = trace.delaySeconds === 0 ? "now" : `in ${seconds(trace.delaySeconds)}`;
      if (trace.by === "publisher") return `timer set to fire ${when}`;
      return trace.isStale ? `a newer event has come, so the timer fires again ${when}` : `timer fires again ${when}`;
    }
    case "timer-dropped":
      return `timer dropped: ${trace.reason === "superseded" ? "another one is set" : "nothing waits"}`;
    case "started": {
      const what = trace.size > 1 ? `a batch of ${trace.size}` : "the handler";
      const replaced = trace.events > trace.size ? `, for ${events(trace.events)}` : "";
      return `running ${what}${replaced}${trace.attempt > 1 ? `, attempt ${trace.attempt}` : ""}`;
    }
    case "held":
      if (trace.reason === "paused") return "waits for the job to be resumed";
      return `${HELD[trace.reason]} ${seconds((trace.untilMs - nowMs) / 1000)}`;
    case "ended": {
      const { succeeded, dropped, retried, deadLettered } = trace;
      const counts = { succeeded, debounced: dropped, "to be retried": retried, "dead-lettered": deadLettered };
      const parts = Object.entries(counts).flatMap(([what, count]) => (count > 0 ? [`${count} ${what}`] : []));
      return `ended: ${parts.join(", ") || "replaced by a newer event"}`;
    }
  }
}

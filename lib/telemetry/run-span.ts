import type { Clock } from "../support/clock.js";
import { parseTraceparent } from "./traceparent.js";
import { chosen, quietly, type RunOutcome, type TracedRun } from "./tracer.js";
import { startSegment } from "./x-ray.js";

/** OpenTelemetry's default limit for a span. */
const MAX_LINKS = 128;

/** Starts the span of one call of a handler, linked to its events' publishes. No tracer can make this throw. */
export function startRunSpan(
  clock: Clock,
  facts: Omit<TracedRun, "links">,
  events: readonly { trace?: string; lastAtMs: number }[],
) {
  const traced = events.filter(({ trace }) => trace).sort((a, b) => a.lastAtMs - b.lastAtMs);
  const newest = [...new Set(traced.reverse().map(({ trace }) => trace))].slice(0, MAX_LINKS);
  const run = { ...facts, links: newest.flatMap((trace) => parseTraceparent(trace) ?? []) };
  const span = quietly(() => (chosen.tracer ? chosen.tracer.start(run) : startSegment(clock, run)));
  return {
    /** Calls `work` exactly once. */
    around<T>(work: () => Promise<T>): Promise<T> {
      let result: Promise<T> | undefined;
      const start = async () => work();
      quietly(() =>
        span?.activate?.(() => {
          result ??= start();
        }),
      );
      return result ?? start();
    },
    end: (outcome: RunOutcome) => void quietly(() => span?.end(outcome)),
  };
}

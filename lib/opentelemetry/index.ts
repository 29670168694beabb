// The only file that imports the optional peer, so that no other entry needs it or grows by it.
import { context, isSpanContextValid, SpanKind, SpanStatusCode, TraceFlags, trace } from "@opentelemetry/api";
import { chosen, type Tracer } from "../telemetry/tracer.js";

const tracer: Tracer = {
  current() {
    const span = trace.getSpanContext(context.active());
    return span && isSpanContextValid(span) && span.traceFlags & TraceFlags.SAMPLED ? span : undefined;
  },

  start({ job, key, attempt, events, links }) {
    const span = trace.getTracer("debounce-for").startSpan(`process ${job}`, {
      kind: SpanKind.CONSUMER,
      links: links.map((ids) => ({ context: { ...ids, traceFlags: TraceFlags.SAMPLED, isRemote: true } })),
      attributes: {
        "debounce_for.job": job,
        "debounce_for.key": key,
        "debounce_for.attempt": attempt,
        "debounce_for.events": events,
      },
    });
    return {
      activate: (work) => context.with(trace.setSpan(context.active(), span), work),
      end(outcome) {
        span.setAttribute("debounce_for.outcome", outcome);
        // With no message, since an error's can quote a payload.
        if (outcome === "failed") span.setStatus({ code: SpanStatusCode.ERROR });
        span.end();
      },
    };
  },
};

/**
 * Traces this process's publishes and runs with the registered OpenTelemetry SDK, in place of X-Ray. Returns what
 * undoes that.
 */
export function useOpenTelemetry(): () => void {
  chosen.tracer = tracer;
  return () => {
    chosen.tracer = undefined;
  };
}

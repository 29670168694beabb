// The real OpenTelemetry SDK, with its spans kept in memory.
import { context, propagation, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { useOpenTelemetry } from "debounce-for/opentelemetry";
import { onTestFinished } from "vitest";

export function startSdk({ processors = [], sampler = undefined } = {}) {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ sampler, spanProcessors: [new SimpleSpanProcessor(exporter), ...processors] }).register();
  onTestFinished(useOpenTelemetry());
  onTestFinished(() => [trace, context, propagation].forEach((api) => void api.disable()));

  const spans = () => exporter.getFinishedSpans();
  const runs = () => spans().filter(({ name }) => name.startsWith("process "));
  const nameOf = ({ traceId, spanId }) =>
    spans().find((span) => span.spanContext().traceId === traceId && span.spanContext().spanId === spanId)?.name;
  return {
    spans,
    runs,
    nameOf,
    inSpan: (name, work) => trace.getTracer("test").startActiveSpan(name, (span) => work().finally(() => span.end())),
    /** The names of the spans that each key's run links to. */
    links: () =>
      Object.fromEntries(
        runs().map((run) => [run.attributes["debounce_for.key"], run.links.map((link) => nameOf(link.context))]),
      ),
  };
}

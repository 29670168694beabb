// A publish's place in a distributed trace. Whichever tracer made it, it is stored as a W3C `traceparent`.

/** In lower-case hex, of 32 and 16 digits. */
export interface SpanIds {
  traceId: string;
  spanId: string;
}

export const formatTraceparent = ({ traceId, spanId }: SpanIds): string => `00-${traceId}-${spanId}-01`;

/** Undefined unless it is valid and sampled: a link to a trace that was not recorded leads nowhere. */
export function parseTraceparent(text: unknown): SpanIds | undefined {
  if (typeof text !== "string") return undefined;
  const [, traceId, spanId] = /^00-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-[\da-f][13579bdf]$/.exec(text) ?? [];
  return traceId && spanId ? { traceId, spanId } : undefined;
}

/** The same for X-Ray's header, such as `Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1`. */
export function parseXRayHeader(header = ""): SpanIds | undefined {
  const { Root = "", Parent, Sampled } = Object.fromEntries(header.split(";").map((field) => field.trim().split("=")));
  const traceId = Root.replace(/^1-(.{8})-/, "$1");
  return Sampled === "1" ? parseTraceparent(formatTraceparent({ traceId, spanId: Parent })) : undefined;
}

/** Node 24's runtime keeps the header in its InvokeStore, and earlier ones in the environment. */
export function xRayInvocation(): SpanIds | undefined {
  const { awslambda } = globalThis as { awslambda?: { InvokeStore?: { getXRayTraceId(): string | undefined } } };
  return parseXRayHeader(awslambda?.InvokeStore?.getXRayTraceId() ?? process.env._X_AMZN_TRACE_ID);
}

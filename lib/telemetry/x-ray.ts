// A run as an X-Ray segment, sent to the daemon that Lambda runs.
import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import type { Clock } from "../support/clock.js";
import { xRayInvocation } from "./traceparent.js";
import type { RunSpan, TracedRun } from "./tracer.js";

/** X-Ray allows a trace 100 links, and ten runs share an invocation. */
const MAX_LINKS = 10;
const MAX_TEXT_LENGTH = 250;
/** It is `host:port`, or `tcp:host:port udp:host:port`. */
const UDP_ADDRESS = /(?:^|udp:)([^\s:]+):(\d+)(?!\S)/;

const xRayId = (traceId: string) => `1-${traceId.slice(0, 8)}-${traceId.slice(8)}`;

export function startSegment(clock: Clock, { job, key, attempt, events, links }: TracedRun): RunSpan | undefined {
  const invocation = xRayInvocation();
  const [, host, port] = UDP_ADDRESS.exec(process.env.AWS_XRAY_DAEMON_ADDRESS ?? "") ?? [];
  if (!invocation || !host) return undefined;
  const startMs = clock.now();
  return {
    end(outcome) {
      send(host, Number(port), {
        name: job,
        id: randomBytes(8).toString("hex"),
        trace_id: xRayId(invocation.traceId),
        parent_id: invocation.spanId,
        start_time: startMs / 1000,
        end_time: clock.now() / 1000,
        fault: outcome === "failed",
        annotations: { job, key: key.slice(0, MAX_TEXT_LENGTH), attempt, events, outcome },
        links: links.slice(0, MAX_LINKS).map(({ traceId, spanId }) => ({
          trace_id: xRayId(traceId),
          id: spanId,
          attributes: { "aws.xray.reserved.reference_type": "parent" },
        })),
      });
    },
  };
}

/** Nothing waits for it. It has left by the time that the run's outcome is stored, so before Lambda freezes. */
function send(host: string, port: number, segment: object): void {
  const socket = createSocket("udp4").unref();
  socket.on("error", () => {});
  try {
    socket.send(`{"format":"json","version":1}\n${JSON.stringify(segment)}`, port, host, () => socket.close());
  } catch {
    socket.close();
  }
}

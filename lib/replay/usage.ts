import { readUnitsFor, type Usage, writeUnitsFor } from "./prices.js";
import type { Requests } from "./simulate.js";

/** All of a leased row with a recorded timer, but its payload, with a job name and a key of ordinary length. */
export const ROW_BYTES = 275;
export const METRICS_LINE_BYTES = { publish: 225, run: 330 };
/** CloudWatch adds this to the size of each line. */
export const LOG_EVENT_BYTES = 26;
/** The three lines in which Lambda reports an invocation. */
export const INVOCATION_LOG_BYTES = 330;
/** The construct's default. */
export const CONSUMER_GB = 0.5;
/** What a request is taken to last on AWS. Time measured on loopback would say more about the machine. */
export const SECONDS_PER_REQUEST = 0.01;

/** What the debouncing is billed for, without the work of the publishers' and the handler's own code. */
export function usageOf(requests: Requests, events: number, runs: number, payloadBytes: number): Required<Usage> {
  const { messagesSent, tableReads, tableWrites } = requests;
  const rowBytes = ROW_BYTES + payloadBytes;
  return {
    // Each timer is sent, received and deleted alone, and has an invocation to itself. A busy queue batches them.
    sqsRequests: 3 * messagesSent,
    invocations: messagesSent,
    writeUnits: tableWrites * writeUnitsFor(rowBytes),
    readUnits: tableReads * readUnitsFor(rowBytes),
    // A read, and then two requests at most: claim and settle, or send and record.
    gbSeconds: messagesSent * 3 * SECONDS_PER_REQUEST * CONSUMER_GB,
    logBytes:
      events * (METRICS_LINE_BYTES.publish + LOG_EVENT_BYTES) +
      runs * (METRICS_LINE_BYTES.run + LOG_EVENT_BYTES) +
      messagesSent * INVOCATION_LOG_BYTES,
  };
}

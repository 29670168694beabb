import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import type { SQSClient } from "@aws-sdk/client-sqs";
import { sqsRequestsFor, type Usage } from "../../lib/replay/prices.js";
import { CONSUMER_GB, INVOCATION_LOG_BYTES, LOG_EVENT_BYTES, SECONDS_PER_REQUEST } from "../../lib/replay/usage.js";

/** What DynamoDB lets one partition key take. */
export const PARTITION_UNITS_PER_SECOND = 1000;

export const noCounts = () => ({
  /** Calls to DynamoDB and SQS, receives and deletes included. */
  requests: 0,
  messages: 0,
  sqsRequests: 0,
  writeUnits: 0,
  readUnits: 0,
  /** Of one item each, the failed ones included. */
  writes: 0,
  failedWrites: 0,
  invocations: 0,
  gbSeconds: 0,
  logBytes: 0,
});
export type Counts = ReturnType<typeof noCounts> & Usage;

/** Counts at the SDK clients, so it knows nothing of the algorithm that uses them. */
export class Meter {
  counts: Counts = noCounts();
  /** The dearest write of one item. */
  mostWriteUnits = 0;
  /** Write units on each partition that keys share, such as a limit's. A failed write counts as the last one on its row. */
  unitsByPartition = new Map<string, number>();
  #unitsByRow = new Map<string, number>();
  /** The delay of each message sent. */
  delays: number[] = [];

  constructor(tables: DynamoDBClient[], sqs: SQSClient) {
    for (const dynamo of tables) {
      dynamo.middlewareStack.add((next, { commandName = "" }) => async (args) => {
        this.counts.requests++;
        try {
          const result = await next({ ...args, input: { ...args.input, ReturnConsumedCapacity: "TOTAL" } });
          this.#countUnits(commandName, args.input, result.output);
          return result;
        } catch (error) {
          if (error.name === "ConditionalCheckFailedException") {
            this.counts.failedWrites++;
            this.#countWrite(args.input);
          }
          throw error;
        }
      });
    }
    sqs.middlewareStack.add((next) => async (args) => {
      const result = await next(args);
      this.#countMessages(args.input, result.output);
      return result;
    });
  }

  log(entry: Record<string, unknown>): void {
    this.counts.logBytes += Buffer.byteLength(JSON.stringify(entry)) + LOG_EVENT_BYTES;
  }

  /** Messages are handled side by side, and the requests for one message follow each other. */
  invocations(batches: number, messages: number, requests: number): void {
    this.counts.invocations += batches;
    this.counts.logBytes += batches * INVOCATION_LOG_BYTES;
    this.counts.gbSeconds += batches * (requests / messages) * SECONDS_PER_REQUEST * CONSUMER_GB;
  }

  reset(): void {
    this.counts = noCounts();
    this.mostWriteUnits = 0;
    this.unitsByPartition.clear();
    this.#unitsByRow.clear();
  }

  #countUnits(command: string, input, { ConsumedCapacity }): void {
    if (!ConsumedCapacity) throw new Error(`The server reported no capacity for ${command}.`);
    const units = [ConsumedCapacity].flat().reduce((sum, { CapacityUnits }) => sum + CapacityUnits, 0);
    const isRead = /Get|Query|Scan/.test(command);
    this.counts[isRead ? "readUnits" : "writeUnits"] += units;
    if (isRead || input.RequestItems) return;
    this.mostWriteUnits = Math.max(this.mostWriteUnits, units);
    this.#countWrite(input, units);
  }

  #countWrite({ Item, Key: { pk, sk } = Item }, reported?: number): void {
    const units = reported ?? this.#unitsByRow.get(pk.S + sk.S) ?? 1;
    this.counts.writes++;
    // Small rows are left out, so that a peak of memory is the container's and not the meter's.
    if (units > 1) this.#unitsByRow.set(pk.S + sk.S, units);
    else this.#unitsByRow.delete(pk.S + sk.S);
    if (/#job#=/.test(pk.S)) return;
    this.unitsByPartition.set(pk.S, (this.unitsByPartition.get(pk.S) ?? 0) + units);
  }

  #countMessages(input, { Messages = [] }): void {
    const sent = (input.Entries ?? [input]).filter((entry) => entry.MessageBody !== undefined);
    const bodies = [...sent.map((entry) => entry.MessageBody), ...Messages.map((message) => message.Body)];
    this.counts.requests++;
    this.counts.sqsRequests += sqsRequestsFor(bodies.reduce((sum, body) => sum + Buffer.byteLength(body), 0));
    this.counts.messages += sent.length;
    for (const { DelaySeconds = 0 } of sent) this.delays.push(DelaySeconds);
  }
}

import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import type { SQSClient } from "@aws-sdk/client-sqs";
import type { Activity } from "./activity.js";

/** In items. A write whose condition failed counts, and so does a read that found nothing. */
export interface Usage {
  messagesSent: number;
  tableReads: number;
  tableWrites: number;
}

/** Counts what the clients are asked for, and tells `activity` of each request. */
export function meter(dynamo: DynamoDBClient, sqs: SQSClient, activity: Activity): Usage {
  const usage = { messagesSent: 0, tableReads: 0, tableWrites: 0 };
  sqs.middlewareStack.add((next, { commandName }) => (args) => {
    if (commandName?.startsWith("SendMessage")) {
      usage.messagesSent += "Entries" in args.input ? (args.input.Entries?.length ?? 0) : 1;
    }
    return activity.request(() => next(args));
  });
  dynamo.middlewareStack.add((next, { commandName }) => async (args) => {
    if (commandName === "UpdateItemCommand" || commandName === "DeleteItemCommand") usage.tableWrites++;
    if (commandName === "GetItemCommand") usage.tableReads++;
    if ("RequestItems" in args.input) {
      for (const { Keys } of Object.values(args.input.RequestItems ?? {})) usage.tableReads += Keys.length;
    }
    const result = await activity.request(() => next(args));
    if ("ScannedCount" in result.output) usage.tableReads += result.output.ScannedCount || 1;
    return result;
  });
  return usage;
}

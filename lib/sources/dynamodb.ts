import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import { unmarshall } from "@aws-sdk/util-dynamodb";
import * as v from "valibot";
import type { ItemChange } from "../job/source-records.js";
import { shaped } from "./shape.js";

const CHANGES = { INSERT: "created", MODIFY: "updated", REMOVE: "deleted" } as const;

export function decodeItemChange(record: unknown): ItemChange {
  const item = v.pipe(
    v.looseObject({}),
    v.rawTransform(({ dataset, addIssue, NEVER }): Record<string, unknown> => {
      try {
        return unmarshall(dataset.value as Record<string, AttributeValue>, { wrapNumbers: exactNumber });
      } catch {
        addIssue();
        return NEVER;
      }
    }),
  );
  const schema = v.object({
    eventName: v.picklist(["INSERT", "MODIFY", "REMOVE"]),
    eventSourceARN: v.string(),
    userIdentity: v.nullish(v.object({ principalId: v.optional(v.string()) })),
    dynamodb: v.object({
      ApproximateCreationDateTime: v.optional(v.pipe(v.number(), v.minValue(0), v.maxValue(1e12))),
      SequenceNumber: v.pipe(v.string(), v.digits()),
      Keys: item,
      NewImage: v.optional(item),
      OldImage: v.optional(item),
    }),
  });
  const { eventName, eventSourceARN, userIdentity, dynamodb } = shaped("a DynamoDB stream's record", schema, record);
  const seconds = dynamodb.ApproximateCreationDateTime;
  return {
    table: eventSourceARN.split("/")[1] ?? eventSourceARN,
    change: CHANGES[eventName],
    keys: dynamodb.Keys,
    newItem: dynamodb.NewImage,
    oldItem: dynamodb.OldImage,
    expired: userIdentity?.principalId === "dynamodb.amazonaws.com",
    sequenceNumber: dynamodb.SequenceNumber,
    time: seconds === undefined ? undefined : new Date(1000 * seconds).toISOString(),
  };
}

/** DynamoDB keeps 38 digits. A double keeps any 15, and those that it prints back the same. */
function exactNumber(digits: string): number | string {
  const number = Number(digits);
  const isKept = String(number) === digits || digits.replace(/^[-0.]+|\.|e.*$/gi, "").length <= 15;
  return isKept && Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : digits;
}

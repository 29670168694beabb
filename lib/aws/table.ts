import {
  type AttributeValue,
  BatchGetItemCommand,
  DeleteItemCommand,
  type DynamoDBClient,
  GetItemCommand,
  QueryCommand,
  UpdateItemCommand,
} from "@aws-sdk/client-dynamodb";
import { unmarshall } from "@aws-sdk/util-dynamodb";
import type { TableKey } from "../format/address.js";
import { FORMAT, type Stored } from "../format/rows.js";
import { DebounceForError } from "../support/errors.js";
import { type Change, type Condition, Placeholders, updateExpression } from "./expression.js";

type RawRow = Record<string, AttributeValue>;

/** Every read is consistent, and every write is conditional and touches one item. */
export class Table {
  readonly #client: DynamoDBClient;
  readonly #name: string;

  constructor(client: DynamoDBClient, name: string) {
    this.#client = client;
    this.#name = name;
  }

  async get<Row extends Stored>(key: TableKey): Promise<Row | undefined> {
    const { Item } = await this.#client.send(new GetItemCommand({ ...this.#at(key), ConsistentRead: true }));
    return Item && openRow<Row>(Item);
  }

  /** Returns the rows that exist, in any order. */
  async getMany<Row extends Stored>(keys: TableKey[]): Promise<Row[]> {
    const rows: Row[] = [];
    const left = keys.map(rawKey);
    // DynamoDB throws unless it serves at least one key, so this ends.
    while (left.length > 0) {
      const RequestItems = { [this.#name]: { Keys: left.splice(0, 100), ConsistentRead: true } };
      const reply = await this.#client.send(new BatchGetItemCommand({ RequestItems }));
      rows.push(...(reply.Responses?.[this.#name] ?? []).map(openRow<Row>));
      left.push(...(reply.UnprocessedKeys?.[this.#name]?.Keys ?? []));
    }
    return rows;
  }

  /** Yields the rows whose sort keys lie in a range, ends included. Pages grow from `expected` rows. */
  async *range<Row extends Stored>(pk: string, from: string, to: string, expected: number): AsyncGenerator<Row> {
    let ExclusiveStartKey: RawRow | undefined;
    let Limit = expected;
    do {
      const page = await this.#client.send(
        new QueryCommand({
          TableName: this.#name,
          KeyConditionExpression: "pk = :pk AND sk BETWEEN :from AND :to",
          ExpressionAttributeValues: { ":pk": { S: pk }, ":from": { S: from }, ":to": { S: to } },
          ConsistentRead: true,
          ExclusiveStartKey,
          Limit,
        }),
      );
      for (const row of page.Items ?? []) yield openRow<Row>(row);
      ExclusiveStartKey = page.LastEvaluatedKey;
      Limit = Math.min(4 * Limit, 100_000);
    } while (ExclusiveStartKey);
  }

  /**
   * Returns the row as written, or undefined if the condition failed. The SDK repeats a write whose reply was lost,
   * so the write that made it fail may be this very one.
   */
  async update<Row extends Stored>(key: TableKey, change: Change<Row>, when: Condition): Promise<Row | undefined> {
    const placeholders = new Placeholders();
    const command = new UpdateItemCommand({
      ...this.#at(key),
      UpdateExpression: updateExpression(change, placeholders),
      ConditionExpression: when(placeholders),
      ...placeholders.parameters,
      ReturnValues: "ALL_NEW",
    });
    const reply = await this.#client.send(command).catch(ignoreFailedCondition);
    return reply?.Attributes && openRow<Row>(reply.Attributes);
  }

  /** Returns whether the condition held. */
  async delete(key: TableKey, when: Condition): Promise<boolean> {
    const placeholders = new Placeholders();
    const input = { ...this.#at(key), ConditionExpression: when(placeholders), ...placeholders.parameters };
    return (await this.#client.send(new DeleteItemCommand(input)).catch(ignoreFailedCondition)) !== undefined;
  }

  #at(key: TableKey) {
    return { TableName: this.#name, Key: rawKey(key) };
  }
}

function rawKey({ pk, sk }: TableKey): RawRow {
  return { pk: { S: pk }, sk: { S: sk } };
}

export function openRow<Row extends Stored>(raw: RawRow): Row {
  const row = unmarshall(raw) as Row;
  if (row.format === FORMAT) return row;
  throw new DebounceForError(
    "UNKNOWN_FORMAT",
    `A row has format ${row.format}, and this release reads format ${FORMAT}. Deploy the release that wrote it, or a later one.`,
  );
}

function ignoreFailedCondition(error: Error): undefined {
  if (error.name !== "ConditionalCheckFailedException") throw error;
  return undefined;
}

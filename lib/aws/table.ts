import {
  type AttributeValue,
  BatchGetItemCommand,
  DeleteItemCommand,
  GetItemCommand,
  QueryCommand,
  UpdateItemCommand,
} from "@aws-sdk/client-dynamodb";
import { convertToNative } from "@aws-sdk/util-dynamodb";
import type { TableKey } from "../format/address.js";
import { DISPATCHER_FORMAT, FORMAT, LIMITER_FORMAT, STORED_AS, type Stored } from "../format/rows.js";
import { DebounceForError } from "../support/errors.js";
import { type Change, type Condition, Placeholders, updateExpression } from "./expression.js";
import { backOff, type WithRetries } from "./retries.js";
import type { Runtime } from "./runtime.js";

type RawRow = Record<string, AttributeValue>;

export interface Range {
  pk: string;
  from: string;
  to: string;
  isDescending?: boolean;
  /** The last sort key that has been read. */
  after?: string;
}

export interface Page<Row> {
  rows: Row[];
  /** What may be left of the range. */
  rest: Range | undefined;
}

interface TableOptions {
  /** Wraps each request. */
  withRetries?: WithRetries;
  /** False only where nothing is written on the strength of a read. */
  isConsistent?: boolean;
}

/** Every write touches one item. */
export class Table {
  readonly #runtime: Runtime;
  readonly #name: string;
  readonly #withRetries: WithRetries;
  readonly #isConsistent: boolean;

  constructor(
    runtime: Runtime,
    name: string,
    { withRetries = (request) => request(), isConsistent = true }: TableOptions = {},
  ) {
    this.#runtime = runtime;
    this.#name = name;
    this.#withRetries = withRetries;
    this.#isConsistent = isConsistent;
  }

  async get<Row extends Stored>(key: TableKey): Promise<Row | undefined> {
    const input = { ...this.#at(key), ConsistentRead: this.#isConsistent };
    const { Item } = await this.#withRetries(() => this.#runtime.dynamo.send(new GetItemCommand(input)));
    return Item && openRow<Row>(Item);
  }

  /** Returns the rows that exist, in any order. */
  async getMany<Row extends Stored>(keys: TableKey[]): Promise<Row[]> {
    const rows: Row[] = [];
    const left = keys.map(rawKey);
    // DynamoDB throws unless it serves at least one key, so this ends.
    for (let refusals = 0; left.length > 0; ) {
      if (refusals > 0) await backOff(this.#runtime, refusals);
      const RequestItems = { [this.#name]: { Keys: left.splice(0, 100), ConsistentRead: this.#isConsistent } };
      const reply = await this.#withRetries(() => this.#runtime.dynamo.send(new BatchGetItemCommand({ RequestItems })));
      const unserved = reply.UnprocessedKeys?.[this.#name]?.Keys ?? [];
      rows.push(...(reply.Responses?.[this.#name] ?? []).map(openRow<Row>));
      left.push(...unserved);
      refusals = unserved.length > 0 ? refusals + 1 : 0;
    }
    return rows;
  }

  /** Yields the rows whose sort keys lie in a range, ends included. Pages grow from `expected` rows to `maxPage`. */
  async *range<Row extends Stored>(range: Range, expected: number, maxPage = 100_000): AsyncGenerator<Row> {
    for (let left: Range | undefined = range, most = expected; left; most = Math.min(4 * most, maxPage)) {
      const { rows, rest }: Page<Row> = await this.page<Row>(left, most);
      yield* rows;
      left = rest;
    }
  }

  async page<Row extends Stored>(range: Range, Limit: number): Promise<Page<Row>> {
    const { pk, from, to, isDescending, after } = range;
    const input = {
      TableName: this.#name,
      KeyConditionExpression: "pk = :pk AND sk BETWEEN :from AND :to",
      ExpressionAttributeValues: { ":pk": { S: pk }, ":from": { S: from }, ":to": { S: to } },
      ConsistentRead: this.#isConsistent,
      ScanIndexForward: !isDescending,
      ExclusiveStartKey: after === undefined ? undefined : rawKey({ pk, sk: after }),
      Limit,
    };
    const { Items = [], LastEvaluatedKey } = await this.#withRetries(() =>
      this.#runtime.dynamo.send(new QueryCommand(input)),
    );
    return { rows: Items.map(openRow<Row>), rest: LastEvaluatedKey && { ...range, after: LastEvaluatedKey.sk?.S } };
  }

  /**
   * Returns the row as written, or undefined if the condition failed. The SDK repeats a write whose reply was lost,
   * so the write that made it fail may be this very one.
   */
  update<Row extends Stored>(key: TableKey, change: Change<Row>, when: Condition): Promise<Row | undefined> {
    return written<Row>(this.#withRetries(() => this.#runtime.dynamo.send(this.#updateCommand(key, change, when))));
  }

  /** As `update`, in a single try. `isFirst` gives it the shorter time limit, the runtime's `firstTry`. */
  tryUpdate<Row extends Stored>(key: TableKey, change: Change<Row>, when: Condition, isFirst = false) {
    const { dynamoOnce, firstTry } = this.#runtime;
    return written<Row>(dynamoOnce.send(this.#updateCommand(key, change, when), isFirst ? firstTry : undefined));
  }

  /** Returns whether the condition held. */
  async delete(key: TableKey, when: Condition): Promise<boolean> {
    const placeholders = new Placeholders();
    const input = { ...this.#at(key), ConditionExpression: when(placeholders), ...placeholders.parameters };
    const reply = this.#withRetries(() => this.#runtime.dynamo.send(new DeleteItemCommand(input)));
    return (await reply.catch(ignoreFailedCondition)) !== undefined;
  }

  #updateCommand<Row>(key: TableKey, change: Change<Row>, when: Condition): UpdateItemCommand {
    const placeholders = new Placeholders();
    return new UpdateItemCommand({
      ...this.#at(key),
      UpdateExpression: updateExpression(change, placeholders),
      ConditionExpression: when(placeholders) || undefined,
      ...placeholders.parameters,
      ReturnValues: "ALL_NEW",
    });
  }

  #at(key: TableKey) {
    return { TableName: this.#name, Key: rawKey(key) };
  }
}

function rawKey({ pk, sk }: TableKey): RawRow {
  return { pk: { S: pk }, sk: { S: sk } };
}

async function written<Row extends Stored>(reply: Promise<{ Attributes?: RawRow }>): Promise<Row | undefined> {
  const raw = (await reply.catch(ignoreFailedCondition))?.Attributes;
  return raw && openRow<Row>(raw);
}

const NAME_OF = new Map(Object.entries(STORED_AS).map(([name, stored]) => [stored, name]));

export function openRow<Row extends Stored>(raw: RawRow): Row {
  const row: Record<string, unknown> = {};
  for (const [stored, value] of Object.entries(raw)) row[NAME_OF.get(stored) ?? stored] = convertToNative(value);
  if (row.format === FORMAT || row.format === LIMITER_FORMAT || row.format === DISPATCHER_FORMAT) return row as Row;
  throw new DebounceForError(
    "UNKNOWN_FORMAT",
    `A row has format ${row.format}, and this release reads up to ${DISPATCHER_FORMAT}. Deploy the release that wrote it, or a later one.`,
  );
}

function ignoreFailedCondition(error: Error): undefined {
  if (error.name !== "ConditionalCheckFailedException") throw error;
  return undefined;
}

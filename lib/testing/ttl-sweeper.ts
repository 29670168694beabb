import type { DynamoDBClient, UpdateItemCommandOutput } from "@aws-sdk/client-dynamodb";
import { atMost } from "../aws/expression.js";
import type { Table } from "../aws/table.js";
import type { TableKey } from "../format/address.js";
import { TTL_ATTRIBUTE } from "../format/rows.js";
import { inParallel } from "../support/collections.js";

/** dynalite has no TTL. This watches what `client` writes, and returns a function that deletes what has expired. */
export function ttlSweeper(client: DynamoDBClient, table: Table): (nowMs: number) => Promise<void> {
  const expiring = new Map<string, TableKey & { ttl: number }>();
  let nextTtl = Number.POSITIVE_INFINITY;

  client.middlewareStack.add((next) => async (args) => {
    const result = await next(args);
    const { pk, sk, [TTL_ATTRIBUTE]: ttl } = (result.output as UpdateItemCommandOutput).Attributes ?? {};
    if (pk?.S && sk?.S && ttl?.N) {
      expiring.set(`${sk.S} ${pk.S}`, { pk: pk.S, sk: sk.S, ttl: Number(ttl.N) });
      nextTtl = Math.min(nextTtl, Number(ttl.N));
    }
    return result;
  });

  return async (nowMs) => {
    const nowSeconds = Math.floor(nowMs / 1000);
    if (nowSeconds < nextTtl) return;
    const expired: TableKey[] = [];
    nextTtl = Number.POSITIVE_INFINITY;
    for (const [id, row] of expiring) {
      if (row.ttl > nowSeconds) nextTtl = Math.min(nextTtl, row.ttl);
      else if (expiring.delete(id)) expired.push(row);
    }
    // A publish since then has removed the TTL.
    await inParallel(expired, (key) => table.delete(key, atMost(TTL_ATTRIBUTE, nowSeconds)));
  };
}

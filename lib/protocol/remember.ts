// Adds to what a row remembers, whether or not an event waits in it.
import type { Backend } from "../aws/backend.js";
import { all, missing, present } from "../aws/expression.js";
import type { TableKey } from "../format/address.js";
import { FORMAT, type Head, type Order } from "../format/rows.js";
import { lifetimeOf, notOlder } from "./stored-event.js";

/** Raises the order that a row remembers. */
export async function rememberOrder(backend: Backend, row: TableKey, order: Order): Promise<void> {
  const { table, runtime } = backend;
  const isLater = notOlder(order, runtime.clock.now());
  const settled = {
    set: { ...order, ttl: lifetimeOf(backend, order).ttl },
    setIfMissing: { format: FORMAT, token: "" },
  };
  if (await table.update<Head>(row, { set: order }, all(present("lastAtMs"), isLater))) return;
  await table.update<Head>(row, settled, all(missing("lastAtMs"), isLater));
}

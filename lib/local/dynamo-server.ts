import { once } from "node:events";
import { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { CreateTableCommand, DescribeTableCommand, DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { loadOptional } from "./optional-package.js";

/** Set in full, so that no profile, metadata service or endpoint setting of the user's is consulted. */
export function localConfig(endpoint: string) {
  return {
    endpoint,
    region: "us-east-1",
    credentials: { accessKeyId: "local", secretAccessKey: "local" },
    defaultsMode: "legacy" as const,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
  };
}

export interface DynamoServer {
  endpoint: string;
  client: DynamoDBClient;
  stop(): Promise<void>;
}

/** Starts dynalite in this process, in memory and on loopback. */
export async function startDynamo(port = 0): Promise<DynamoServer> {
  const { default: dynalite } = await loadOptional<{ default(options: object): Server }>("dynalite");
  const server = dynalite({ createTableMs: 0 });
  // A busy process can be late to see that an idle connection was closed, and would write into it.
  server.keepAliveTimeout = 0;
  // A test that fails before it stops its app must not hang Jest.
  server.unref().on("connection", (socket) => socket.unref());
  await once(server.listen(port, "127.0.0.1"), "listening");
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const client = new DynamoDBClient(localConfig(endpoint));
  return {
    endpoint,
    client,
    async stop() {
      client.destroy();
      // dynalite's own `close` also closes its in-memory store, and a request that is still queued then ends the process.
      const closed = new Promise((resolve) => Server.prototype.close.call(server, resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}

/** Makes a table with the string keys `pk` and `sk`, or with the keys given. */
export async function createTable(client: DynamoDBClient, TableName: string, keys = ["pk", "sk"]): Promise<void> {
  await client.send(
    new CreateTableCommand({
      TableName,
      BillingMode: "PAY_PER_REQUEST",
      AttributeDefinitions: keys.map((AttributeName) => ({ AttributeName, AttributeType: "S" })),
      KeySchema: keys.map((AttributeName, index) => ({ AttributeName, KeyType: index === 0 ? "HASH" : "RANGE" })),
    }),
  );
  // The SDK's waiter would sleep a second, and dynalite needs a millisecond.
  while ((await client.send(new DescribeTableCommand({ TableName }))).Table?.TableStatus !== "ACTIVE");
}

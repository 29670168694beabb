// Compiled, and never run.
import { defineJob, defineSource, type ItemChange, publish, type QueueMessage } from "debounce-for";
import type { SqlClient, SqlPool } from "debounce-for/outbox";
import type { Client, Pool, PoolClient } from "pg";
import "../sources/events.js";

const job = defineJob({ name: "job", key: (event: { id: string }) => event.id, debounce: { window: "1s" } });

defineSource({ name: "a", from: "s3", on: ({ key }) => publish(job, { id: key }) });
defineSource({ name: "a", from: "sqs", on: ({ body }: QueueMessage<{ id: string }>) => publish(job, body) });
defineSource({ name: "a", from: "dynamodb", on: ({ keys }) => publish(job, { id: String(keys.pk) }) });
defineSource({ name: "a", from: "dynamodb", on: ({ newItem }: ItemChange<{ id: string }>) => newItem?.id.length });
defineSource<{ id: string }>({ name: "a", from: "eventbridge", on: ({ detail }) => publish(job, detail) });

// @ts-expect-error A body is unknown until it is given a type.
defineSource({ name: "a", from: "sns", on: ({ body }) => publish(job, body) });
// @ts-expect-error A webhook needs verify.
defineSource({ name: "a", from: "webhook", on: () => {} });

export const clients = (pool: Pool, ...all: (Client | PoolClient)[]): [SqlPool, SqlClient[]] => [pool, all];

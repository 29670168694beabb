import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { SQSClient } from "@aws-sdk/client-sqs";
import type { Backend } from "../aws/backend.js";
import { createRuntime } from "../aws/runtime.js";
import { Table } from "../aws/table.js";
import { type AwsFlags, clientConfig, findJobs } from "./apps.js";

/** Connects to the named job, or to all jobs, with none of the user's code. */
export async function connect(name: string | undefined, flags: AwsFlags): Promise<[Backend, ...Backend[]]> {
  const found = await findJobs(name, flags);
  const runtime = createRuntime({
    dynamo: new DynamoDBClient(clientConfig(flags)),
    sqs: new SQSClient({ ...clientConfig(flags), useQueueUrlAsEndpoint: false }),
  });
  const backends = found.map(({ app: { wiring }, job }) => {
    return { runtime, job, wiring, table: new Table(runtime, wiring.table) };
  });
  return backends as [Backend, ...Backend[]];
}

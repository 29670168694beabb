import type { Stack } from "aws-cdk-lib";
import type { ContainerDefinition } from "aws-cdk-lib/aws-ecs";
import { DebounceFor } from "debounce-for/cdk";
import { reindexProduct } from "./reindex.js";

export function reindexFrom(stack: Stack, container: ContainerDefinition, environment: Record<string, string>) {
  const jobs = new DebounceFor(stack, "Jobs", {
    consumers: [{ job: reindexProduct, entry: "functions/recipes/reindex.ts", environment }],
  });
  jobs.grantPublish(container, reindexProduct);
}

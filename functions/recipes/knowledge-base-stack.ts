import type { Stack } from "aws-cdk-lib";
import { PolicyStatement } from "aws-cdk-lib/aws-iam";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import { DebounceFor } from "debounce-for/cdk";
import { documents, syncDocuments } from "./knowledge-base.js";

export function syncAfterUploads(stack: Stack, bucket: IBucket, knowledgeBaseId: string, dataSourceId: string) {
  const entry = "functions/recipes/knowledge-base.ts";
  const environment = { KNOWLEDGE_BASE_ID: knowledgeBaseId, DATA_SOURCE_ID: dataSourceId };
  const jobs = new DebounceFor(stack, "Jobs", {
    definitions: entry,
    consumers: [{ job: syncDocuments, entry, environment }],
  });
  jobs.addSource(documents, { bucket });

  const resources = [stack.formatArn({ service: "bedrock", resource: `knowledge-base/${knowledgeBaseId}` })];
  const mayStart = new PolicyStatement({ actions: ["bedrock:StartIngestionJob"], resources });
  jobs.job(syncDocuments).consumer.addToRolePolicy(mayStart);
}

import { BedrockAgentClient, ConflictException, StartIngestionJobCommand } from "@aws-sdk/client-bedrock-agent";
import { defineJob, defineSource, publish } from "debounce-for";
import { handle } from "debounce-for/consumer";

export const syncDocuments = defineJob({ name: "sync-documents", debounce: { window: "1m", maxWait: "15m" } });
export const documents = defineSource({ name: "documents", from: "s3", on: () => publish(syncDocuments, {}) });

const bedrock = new BedrockAgentClient();

export const handler = handle(syncDocuments, async (_event, run) => {
  const ingestion = new StartIngestionJobCommand({
    knowledgeBaseId: process.env.KNOWLEDGE_BASE_ID,
    dataSourceId: process.env.DATA_SOURCE_ID,
  });
  try {
    await bedrock.send(ingestion, { abortSignal: run.signal });
  } catch (error) {
    if (!(error instanceof ConflictException)) throw error;
    // The ingestion that is under way may have missed these uploads, so another must follow it.
    run.retryAfter("1m");
  }
});

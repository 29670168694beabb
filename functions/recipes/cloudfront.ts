import { CloudFrontClient, CreateInvalidationCommand } from "@aws-sdk/client-cloudfront";
import { defineJob, defineSource, publish } from "debounce-for";
import { handle } from "debounce-for/consumer";

export const refreshSite = defineJob({ name: "refresh-site", debounce: { window: "30s", maxWait: "5m" } });
export const uploads = defineSource({ name: "uploads", from: "s3", on: () => publish(refreshSite, {}) });

const cloudFront = new CloudFrontClient();

export const handler = handle(refreshSite, async (_event, run) => {
  const invalidation = new CreateInvalidationCommand({
    DistributionId: process.env.DISTRIBUTION_ID,
    InvalidationBatch: { CallerReference: run.id, Paths: { Quantity: 1, Items: ["/*"] } },
  });
  await cloudFront.send(invalidation, { abortSignal: run.signal });
});

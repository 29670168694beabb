import type { Stack } from "aws-cdk-lib";
import type { IDistribution } from "aws-cdk-lib/aws-cloudfront";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import { DebounceFor } from "debounce-for/cdk";
import { refreshSite, uploads } from "./cloudfront.js";

export function refreshAfterUploads(stack: Stack, bucket: IBucket, distribution: IDistribution) {
  const entry = "functions/recipes/cloudfront.ts";
  const jobs = new DebounceFor(stack, "Jobs", {
    definitions: entry,
    consumers: [{ job: refreshSite, entry, environment: { DISTRIBUTION_ID: distribution.distributionId } }],
  });
  jobs.addSource(uploads, { bucket });
  distribution.grantCreateInvalidation(jobs.job(refreshSite).consumer);
}

import type { Stack } from "aws-cdk-lib";
import { DebounceFor } from "debounce-for/cdk";
import { remind } from "./reminder.js";

export function addJobs(stack: Stack, mailUrl: string) {
  const entry = "functions/recipes/reminder.ts";
  return new DebounceFor(stack, "Jobs", {
    name: "shop", // The ingress queue is then named shop_ingress.
    producer: { definitions: entry },
    consumers: [{ job: remind, entry, environment: { MAIL_URL: mailUrl } }],
  });
}

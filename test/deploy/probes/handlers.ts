import { setTimeout as sleep } from "node:timers/promises";
import { defineJob, defineSource, publish } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { defer, withDefer } from "debounce-for/defer";
import { createProducer } from "debounce-for/producer";
import { editCounts } from "../../../functions/catalogue.js";

export const probe = defineJob({ name: "probe", key: (event) => event.id, debounce: { window: "0s" } });
export const rebuildSite = defineJob({ name: "rebuild-site", key: (event) => event.site, debounce: { window: "15s" } });
export const uploads = defineSource({
  name: "uploads",
  from: "s3",
  on: (object) => publish(rebuildSite, { site: object.bucket }),
});
export const producer = createProducer([probe]);
export const builder = handle(rebuildSite, () => editCounts.add("site"));

/** Counts its runs, and has its timer sent again until there have been `hops`. With none, it fails for good. */
export const consumer = handle(probe, async ({ id, hops }, run) => {
  if (!hops) return run.failPermanently(new Error("This event is meant to start an alarm."));
  await editCounts.add(id);
  if ((await editCounts.get(id)) < hops) return run.retryAfter("1s");
});

export const url = withDefer(async () => {
  defer(async () => {
    await sleep(5000);
    await editCounts.add("deferred");
  });
  return { statusCode: 200 };
});

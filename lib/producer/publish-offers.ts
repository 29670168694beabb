import { emitMetrics } from "../aws/metrics.js";
import { groupBy } from "../support/collections.js";
import { DebounceForError, quote, summarize } from "../support/errors.js";
import { collapse } from "./collapse.js";
import type { Offer, Outcome } from "./offer.js";
import { type Stored, storeWrites } from "./store-writes.js";

export type Receipt = { offer: Offer } & ({ outcome: Outcome; isCollapsed: boolean } | { error: DebounceForError });

/** The path of every publish: collapse, write, count. Returns a receipt for each offer, in their order. */
export async function publishOffers(offers: readonly Offer[]): Promise<Receipt[]> {
  const writes = collapse(offers);
  const results = await storeWrites(writes);
  const receipts: Receipt[] = new Array(offers.length);

  for (const write of writes) {
    const result = results.get(write) as Stored;
    const failure = "error" in result && publishFailed(write.offer, result.error);
    for (const { index, outcome } of [{ index: write.index, outcome: "accepted" as const }, ...write.others]) {
      const offer = offers[index] as Offer;
      if (failure) receipts[index] = { offer, error: failure };
      else if ("outcome" in result) {
        const isCollapsed = index !== write.index;
        receipts[index] = { offer, outcome: result.outcome === "accepted" ? outcome : result.outcome, isCollapsed };
      }
    }
  }
  count(receipts);
  return receipts;
}

/** An event that is replaced later is counted by the consumer, which sees how many its run stands for. */
function count(receipts: Receipt[]): void {
  const published = receipts.filter((receipt) => "outcome" in receipt);
  for (const ofJob of groupBy(published, ({ offer }) => offer.backend.job.name)) {
    const { backend } = ofJob[0].offer;
    const howMany = (outcome: Outcome) => ofJob.filter((receipt) => receipt.outcome === outcome).length;
    emitMetrics(backend, { published: ofJob.length, debounced: howMany("outdated"), duplicates: howMany("duplicate") });
    if (!backend.runtime.trace) continue;
    for (const alike of groupBy(ofJob, ({ offer, outcome }) => `${outcome} ${offer.runKey}`)) {
      const [{ offer, outcome }] = alike;
      backend.runtime.trace({
        type: "published",
        job: backend.job.name,
        key: offer.runKey,
        outcome,
        events: alike.length,
      });
    }
  }
}

function publishFailed({ backend }: Offer, cause: unknown): DebounceForError {
  const { name, message } = summarize(cause);
  return new DebounceForError(
    "PUBLISH_FAILED",
    `Job ${quote(backend.job.name)}: publishing failed (${name}: ${message}). The event may or may not run. Publish it again.`,
    { cause },
  );
}

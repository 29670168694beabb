import { emitMetrics } from "../aws/metrics.js";
import type { Outcome } from "../protocol/stored-event.js";
import { groupBy, inParallel } from "../support/collections.js";
import { DebounceForError, quote, summarize } from "../support/errors.js";
import { collapse, type Numbered } from "./collapse.js";
import type { Cancellation, Offer, Publication } from "./offer.js";
import { type Stored, storeWrites } from "./store-writes.js";

export type Receipt<Result = Outcome | "cancelled"> = { offer: Offer } & (
  | { outcome: Result; isCollapsed: boolean }
  | { error: DebounceForError }
);

/** The path of every publish: collapse, write, count. Returns a receipt for each offer, in their order. */
export function publishOffers(offers: readonly Publication[]): Promise<Receipt<Outcome>[]>;
export function publishOffers(offers: readonly Offer[]): Promise<Receipt[]>;
export async function publishOffers(offers: readonly Offer[]): Promise<Receipt[]> {
  const receipts: Receipt[] = new Array(offers.length);
  const failures = new Map<string, DebounceForError>();
  const fail = (index: number, error: DebounceForError) => {
    receipts[index] = { offer: offers[index] as Offer, error };
    failures.set(idOf(offers[index] as Offer), error);
  };

  for (const wave of wavesOf(offers)) {
    const publications: Numbered<Publication>[] = [];
    const cancellations: Numbered<Cancellation>[] = [];
    for (const { index, offer } of wave) {
      // What has failed will be sent again, and must not pass this then.
      const earlier = failures.get(idOf(offer));
      if (earlier) fail(index, earlier);
      else if (offer.json === undefined) cancellations.push({ index, offer });
      else publications.push({ index, offer });
    }

    const writes = collapse(publications);
    const results = await storeWrites(writes);
    for (const write of writes) {
      const result = results.get(write) as Stored;
      const failure = "error" in result && publishFailed(write.offer, result.error);
      for (const { index, outcome } of [{ index: write.index, outcome: "accepted" as const }, ...write.others]) {
        if (failure) fail(index, failure);
        else if ("outcome" in result) {
          const own = result.outcome === "accepted" ? outcome : result.outcome;
          receipts[index] = { offer: offers[index] as Offer, outcome: own, isCollapsed: index !== write.index };
        }
      }
    }
    await inParallel(cancellations, ({ index, offer }) =>
      offer.apply(offer.backend, offer.cancels, offer.sent).then(
        () => (receipts[index] = { offer, outcome: "cancelled", isCollapsed: false }),
        (error) => fail(index, publishFailed(offer, error)),
      ),
    );
  }
  count(receipts);
  return receipts;
}

const idOf = ({ backend, runKey }: Offer): string => `${backend.job.name} ${runKey}`;

/** Wherever a key goes from publishes to cancels or back, its offers move on to the next wave. */
function wavesOf(offers: readonly Offer[]): Numbered<Offer>[][] {
  const waves: Numbered<Offer>[][] = [];
  const latest = new Map<string, number>();
  for (const [index, offer] of offers.entries()) {
    const before = latest.get(idOf(offer)) ?? 0;
    const wave = before + (before % 2 === Number(offer.json === undefined) ? 0 : 1);
    latest.set(idOf(offer), wave);
    while (waves.length <= wave) waves.push([]);
    waves[wave]?.push({ index, offer });
  }
  return waves;
}

/** An event that is replaced later is counted by the consumer, which sees how many its run stands for. */
function count(receipts: Receipt[]): void {
  const published = receipts.filter((receipt) => "outcome" in receipt).filter(({ outcome }) => outcome !== "cancelled");
  for (const ofJob of groupBy(published, ({ offer }) => offer.backend.job.name)) {
    const { backend } = ofJob[0].offer;
    const howMany = (outcome: Outcome) => ofJob.filter((receipt) => receipt.outcome === outcome).length;
    emitMetrics(backend, { published: ofJob.length, debounced: howMany("outdated"), duplicates: howMany("duplicate") });
    if (!backend.runtime.onStep) continue;
    for (const alike of groupBy(ofJob, ({ offer, outcome }) => `${outcome} ${offer.runKey}`)) {
      const [{ offer, outcome }] = alike;
      const step = { type: "published", outcome: outcome as Outcome, events: alike.length } as const;
      backend.runtime.onStep({ job: backend.job.name, key: offer.runKey, ...step });
    }
  }
}

function publishFailed({ backend, json }: Offer, cause: unknown): DebounceForError {
  const { name, message } = summarize(cause);
  const [what, again] = json === undefined ? ["cancelling", "Cancel"] : ["publishing", "Publish"];
  return new DebounceForError(
    "PUBLISH_FAILED",
    `Job ${quote(backend.job.name)}: ${what} failed (${name}: ${message}). The event may or may not run. ${again} it again.`,
    { cause },
  );
}

import { rulesOf } from "../policies/index.js";
import { isOlder } from "../policies/order.js";
import type { Outcome } from "../protocol/stored-event.js";
import { groupBy } from "../support/collections.js";
import { orderOfOffer, type Publication } from "./offer.js";

/** An offer, with its place in the caller's list. */
export interface Numbered<Offered> {
  index: number;
  offer: Offered;
}

/** One write, which stands for some offers of one key. */
export interface Write extends Numbered<Publication> {
  /** How many events the written one stands for. */
  count: number;
  /** What the other offers' outcomes are if the write is accepted. If it is not, they share its fate. */
  others: { index: number; outcome: Outcome }[];
}

/** Leaves the writes that decide what publishing the offers one by one would leave. They keep their order. */
export function collapse(offers: readonly Numbered<Publication>[]): Write[] {
  const singles = offers.map((numbered): Write => ({ ...numbered, count: 1, others: [] }));
  return groupBy(singles, kinOf)
    .map((kin) => kin.reduce(absorb))
    .sort((a, b) => a.index - b.index);
}

/** Offers collapse only where the one that is left does not depend on what the row holds. */
function kinOf({ index, offer }: Write): string {
  const { backend, runKey, key } = offer;
  const { keeps } = rulesOf(backend.job);
  if (keeps === "every") return String(index);
  const order = orderOfOffer(offer);
  return JSON.stringify([backend.job.name, runKey, key, keeps === "first" ? order : Object.keys(order)[0]]);
}

function absorb(write: Write, next: Write): Write {
  const { others } = write;
  if (rulesOf(write.offer.backend.job).keeps === "first") {
    others.push({ index: next.index, outcome: "duplicate" });
    return write;
  }
  if (isOlder(orderOfOffer(next.offer), orderOfOffer(write.offer))) {
    others.push({ index: next.index, outcome: "outdated" });
    return write;
  }
  others.push({ index: write.index, outcome: "accepted" });
  return { ...next, count: write.count + 1, others };
}

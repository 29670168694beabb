import { isOlder } from "../policies/order.js";
import { groupBy } from "../support/collections.js";
import type { Offer, Outcome } from "./offer.js";

/** One write, which stands for some offers of one key. Offers are named by their place in the list. */
export interface Write {
  index: number;
  offer: Offer;
  /** How many events the written one stands for. */
  count: number;
  /** What the other offers' outcomes are if the write is accepted. If it is not, they share its fate. */
  others: { index: number; outcome: Outcome }[];
}

/** Leaves the writes that decide what publishing the offers one by one would leave. They keep their order. */
export function collapse(offers: readonly Offer[]): Write[] {
  const singles = offers.map((offer, index): Write => ({ index, offer, count: 1, others: [] }));
  return groupBy(singles, kinOf)
    .map((kin) => kin.reduce(absorb))
    .sort((a, b) => a.index - b.index);
}

/** Offers collapse only where the one that is left does not depend on what the row holds. */
function kinOf({ index, offer: { backend, runKey, key, order } }: Write): string {
  const { name, policy } = backend.job;
  if (policy.kind === "serial" || policy.kind === "each") return String(index);
  return JSON.stringify([name, runKey, key, policy.kind === "unique" ? order : Object.keys(order)]);
}

function absorb(write: Write, next: Write): Write {
  const { others } = write;
  if (write.offer.backend.job.policy.kind === "unique") {
    others.push({ index: next.index, outcome: "duplicate" });
    return write;
  }
  if (isOlder(next.offer.order, write.offer.order)) {
    others.push({ index: next.index, outcome: "outdated" });
    return write;
  }
  others.push({ index: write.index, outcome: "accepted" });
  return { ...next, count: write.count + 1, others };
}

import { orderOf, type SourceTime } from "../policies/order.js";
import type { Offer } from "./offer.js";

export function withSourceTime(offer: Offer, sent: SourceTime): Offer {
  return { ...offer, order: orderOf(offer.backend.job.policy, offer.order.version, sent) };
}

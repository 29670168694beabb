import type { Job } from "../job/define-job.js";
import type { Timing } from "../job/options.js";
import type { Outcome } from "../protocol/stored-event.js";
import { hold } from "./after-commit.js";
import { connect, makeOffer } from "./offer.js";
import { publishOffers, type Receipt } from "./publish-offers.js";

export interface PublishResult {
  /** False if the event was turned away. Inside `publishAfterCommit` that is not known yet, and it is true. */
  accepted: boolean;
  /**
   * `duplicate`: a unique job has an event of this key already. `outdated`: a higher version has been seen.
   * `held`: it waits for `publishAfterCommit`. `discarded`: that scope has already thrown.
   */
  outcome: Outcome | "held" | "discarded";
}

/** Publishes one event. Once this resolves, the event is handled, or accounted for by the job's policy. */
export async function publish<Event, Input>(
  job: Job<Event, Input>,
  payload: NoInfer<Input>,
  timing?: Timing,
): Promise<PublishResult> {
  const offer = await makeOffer(connect(job, "publish"), job, payload, timing);
  const held = hold(offer);
  if (held) return { accepted: held === "held", outcome: held };

  const [receipt] = (await publishOffers([offer])) as [Receipt<Outcome>];
  if ("error" in receipt) throw receipt.error;
  return { accepted: receipt.outcome === "accepted", outcome: receipt.outcome };
}

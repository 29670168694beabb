// What the producer and the sources share: records in, one collapsed write, and an ending for each record.
import type { Backend } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { emitAppMetric } from "../aws/metrics.js";
import { STUCK_AFTER_RECEIVES } from "../format/metric-names.js";
import type { Outcome } from "../protocol/stored-event.js";
import type { Carrier } from "../sources/envelopes.js";
import { inParallel } from "../support/collections.js";
import type { DebounceForError } from "../support/errors.js";
import type { Offer } from "./offer.js";
import { publishOffers } from "./publish-offers.js";
import { isBadRecord, reject } from "./reject.js";

export interface Intake {
  /** What the rejected queue keeps of it. */
  kept: unknown;
  carrier?: Carrier;
  /** Rejects with a bad record's code if trying again cannot help. */
  offers(): Promise<Offer[]>;
}

export type Ending =
  | { type: "stored"; outcomes: (Outcome | "cancelled")[] }
  | { type: "rejected"; error: DebounceForError }
  | { type: "failed"; error: unknown };

export interface BatchReply {
  batchItemFailures: { itemIdentifier: string }[];
}

/** Returns an ending for each intake, in their order. `home` is any job of the app, and `name` is for the logs. */
export async function ingest(home: Backend, name: string, intakes: readonly Intake[]): Promise<Ending[]> {
  // First of all, since a message may be stuck because it ends the process.
  const stuck = new Set(intakes.flatMap(({ carrier: c }) => (c && c.receives >= STUCK_AFTER_RECEIVES ? [c.id] : [])));
  if (stuck.size > 0) emitAppMetric({ ...home, job: { ...home.job, name } }, "stuckMessages", stuck.size);

  const steps = intakes.map((intake): Step => ({ intake, offers: [], ending: { type: "stored", outcomes: [] } }));
  await inParallel(steps, async (step) => {
    try {
      step.offers = await step.intake.offers();
    } catch (error) {
      step.ending = await keepIfBad(home, step.intake, error);
    }
  });
  failFollowers(steps);

  const sound = steps.flatMap((step) => (step.ending.type === "stored" ? step.offers.map(() => step) : []));
  const receipts = await publishOffers([...new Set(sound)].flatMap((step) => step.offers));
  for (const [index, receipt] of receipts.entries()) {
    const step = sound[index] as Step;
    if ("error" in receipt) step.ending = { type: "failed", error: receipt.error };
    else if (step.ending.type === "stored") step.ending.outcomes.push(receipt.outcome);
  }
  failFollowers(steps);
  return steps.map(({ ending }) => ending);
}

interface Step {
  intake: Intake;
  offers: Offer[];
  ending: Ending;
}

async function keepIfBad(home: Backend, { kept }: Intake, error: unknown): Promise<Ending> {
  if (!isBadRecord(error)) return { type: "failed", error };
  return reject(home, kept, error).then(
    () => ({ type: "rejected", error }),
    (failure) => ({ type: "failed", error: failure }),
  );
}

/** What follows a failure in its lane must come again after it, or the older event would be the last. */
function failFollowers(steps: Step[]): void {
  const failures = new Map<string, Ending>();
  for (const step of steps) {
    const lane = step.intake.carrier?.lane;
    if (lane === undefined) continue;
    step.ending = failures.get(lane) ?? step.ending;
    if (step.ending.type === "failed") failures.set(lane, step.ending);
  }
}

/** Names the carriers that must come again. It throws for a failed record that has none, so that Lambda repeats all. */
export function reportFailures({ runtime }: Backend, intakes: readonly Intake[], endings: Ending[]): BatchReply {
  const ids = new Set<string>();
  let error: unknown;
  for (const [index, ending] of endings.entries()) {
    if (ending.type !== "failed") continue;
    const carrier = intakes[index]?.carrier;
    if (!carrier) throw ending.error;
    ids.add(carrier.id);
    error ??= ending.error;
  }
  if (ids.size > 0) logProblem(runtime, "WARN", "Messages will come again", { count: ids.size, error });
  return { batchItemFailures: [...ids].map((itemIdentifier) => ({ itemIdentifier })) };
}

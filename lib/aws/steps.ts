import { type Address, shownKey, waitQueueOf } from "../format/address.js";
import type { HoldReason, Parking } from "../format/rows.js";
import type { Runtime } from "./runtime.js";

export type Step =
  | { type: "published"; outcome: "accepted" | "duplicate" | "outdated"; events: number }
  | { type: "timer-sent"; delaySeconds: number; isStale: boolean; by: "publisher" | "consumer" }
  | { type: "timer-dropped"; reason: "nothing waits" | "superseded" }
  | { type: "started"; attempt: number; events: number; size: number }
  | { type: "held"; reason: HoldReason | Parking["reason"]; untilMs: number }
  | { type: "ended"; succeeded: number; dropped: number; retried: number; deadLettered: number };

/** A step of the protocol, for timelines in local runs. None is noted in Lambda. */
export type KeyStep = { job: string; key: string } & Step;

/** The steps of a wait queue's head are left out, since they belong to no key. */
export function noteStep({ runtime }: { runtime: Runtime }, address: Address, step: Step): void {
  if (waitQueueOf(address) === undefined) runtime.onStep?.({ job: address.job, key: shownKey(address.keyId), ...step });
}

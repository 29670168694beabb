import { type Address, EVENT_PREFIX, shownKey, waitQueueOf } from "../format/address.js";
import type { HoldReason, Parking } from "../format/rows.js";
import { shardIn } from "../format/shards.js";
import type { WaitReason } from "../policies/rules.js";
import type { Runtime } from "./runtime.js";

export type Step =
  | { type: "published"; outcome: "accepted" | "duplicate" | "outdated"; events: number }
  /** When the key's events are now due, and why then. It comes with every publish, so only the console shows it. */
  | { type: "due"; dueAtMs: number; reason: WaitReason; maxWaitEndMs?: number }
  | { type: "cancelled"; events: number }
  | { type: "timer-sent"; delaySeconds: number; isStale: boolean; by: "publisher" | "consumer" }
  | { type: "timer-dropped"; reason: "nothing waits" | "superseded" }
  | { type: "started"; attempt: number; events: number; size: number }
  | { type: "held"; reason: HoldReason | Parking["reason"]; untilMs: number }
  | { type: "ended"; succeeded: number; dropped: number; retried: number; deadLettered: number };

/** A step of the protocol, for timelines in local runs. None is noted in Lambda. */
export type KeyStep = Step & {
  job: string;
  key: string;
  /** Set where each event of a key waits and runs by itself. */
  eventId?: string;
  /** Set for the shards of a batch's group, apart from the first. Each waits and runs by itself. */
  shard?: number;
};

/** The steps of a wait queue's head are left out, since they belong to no key. */
export function noteStep({ runtime }: { runtime: Runtime }, address: Address, step: Step): void {
  if (!runtime.onStep || waitQueueOf(address) !== undefined) return;
  const { job, keyId, row } = address;
  const shard = shardIn(keyId);
  const own = row.startsWith(EVENT_PREFIX) ? { eventId: row.slice(EVENT_PREFIX.length) } : shard > 0 && { shard };
  runtime.onStep({ job, key: shownKey(keyId), ...own, ...step });
}

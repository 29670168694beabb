// The limiter's own loop: what a consumer does with a message for the head of a wait queue. The head has timers and a
// lease like any other, but its run is a dispatch round, and no handler is called.
import assert from "node:assert";
import { type Backend, withBriefRetries, withRetriesUntil } from "../../aws/backend.js";
import { PAUSED_QUEUE } from "../../format/address.js";
import type { HeadMessage } from "../../format/messages.js";
import type { Head } from "../../format/rows.js";
import { decide } from "../decide.js";
import { type Claim, claim, unclaim } from "../lease.js";
import { dueRulesAt, stateOf } from "../state.js";
import { dropOrResend, type Followed, MAX_FOLLOW_TRIES, resendSoon, sendFollowUp } from "../timers.js";
import { entryIfStopped, parkClaimed } from "./claimed-run.js";
import { dispatchRound, giveUpTurns } from "./dispatch-round.js";
import { checkPermit, confirmParking } from "./permits.js";
import { wakeQueue } from "./wait-queue.js";

/** A round that outlives its lease can only waste permits: reservations still enforce the limits. */
const ROUND_LEASE_MS = 20_000;

export interface QueueDelivery {
  queue: string;
  message: HeadMessage;
  /** The queue's head, as it was read after the message had arrived. */
  head: Head | undefined;
  /** Whether the invocation has the time left for a round. */
  hasTime(): boolean;
}

export async function followQueueMessage(backend: Backend, delivery: QueueDelivery): Promise<Followed> {
  const { table, runtime, job } = backend;
  let { message, head } = delivery;

  for (let tries = 0; tries < MAX_FOLLOW_TRIES; tries++) {
    // While its job is paused, a wait queue's head is itself parked, and a permit ends that.
    ({ message, head } = await checkPermit(backend, message, head));
    const nowMs = runtime.clock.now();
    let state = stateOf(dueRulesAt(job, message), head, nowMs);
    if (message.type === "wake" && state.name === "running") {
      // The round under way may have read the limit before it had this capacity, so another round must follow.
      await wakeQueue(backend, delivery.queue);
      return { isHandled: false, head: await table.get<Head>(state.head) };
    }
    if (message.type === "wake" && state.name === "waiting") state = { ...state, name: "due" };

    const decision = decide(state, message, { nowMs, canRunHere: delivery.hasTime(), canSchedule: false });
    if (decision.type === "drop" || decision.type === "resend") {
      return { isHandled: false, head: (await dropOrResend(backend, message, decision)) ?? head };
    }
    if (decision.type === "confirmParking") {
      await confirmParking(backend, message, decision.head, decision.parking);
      return { isHandled: false, head };
    }
    assert(decision.type === "claim", "a wait queue's head is never scheduled");
    const result = await claim(backend, message, decision.head, nowMs + ROUND_LEASE_MS);
    if (result.type === "claimed") {
      await runRound(backend, result.claim, delivery.queue);
      return { isHandled: true };
    }
    head = result.head;
  }
  await resendSoon(backend, message, head);
  return { isHandled: false, head };
}

async function runRound(invocationBackend: Backend, claimed: Claim, queue: string): Promise<void> {
  // A queue that was woken must stay due if this round does not happen.
  const before = claimed.message.type === "wake" ? { ...claimed.before, dueAtMs: undefined } : claimed.before;
  const claim = { ...claimed, before };
  const backend = withRetriesUntil(invocationBackend, claim.lease.untilMs);
  try {
    // The queue of paused runs is never parked: its rounds are what looks for the end of the pause.
    const entry = queue === PAUSED_QUEUE ? undefined : await entryIfStopped(withBriefRetries(backend), claim);
    if (entry) {
      await giveUpTurns(withBriefRetries(backend), claim.head, queue);
      await parkClaimed(backend, claim, entry);
    } else await sendFollowUp(backend, claim.message, await dispatchRound(backend, claim, queue));
  } catch (error) {
    // If the claim has not ended yet, put the head back as it was. The message will come again.
    await unclaim(backend, claim);
    throw error;
  }
}

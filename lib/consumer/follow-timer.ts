// The consumer's loop for one timer of one head: decide by the head's state, and act. If a write finds that the head
// has changed, the loop decides again.
import type { HeadMessage } from "../format/messages.js";
import type { Head } from "../format/rows.js";
import { LEASE_MARGIN_MS } from "../job/limits.js";
import { rulesOf } from "../policies/index.js";
import { decide } from "../protocol/decide.js";
import { claim } from "../protocol/lease.js";
import { checkPermit, confirmParking, scheduleRun } from "../protocol/limiter/permits.js";
import { hasCrashed, stateOf } from "../protocol/state.js";
import { dropOrResend, type Followed, MAX_FOLLOW_TRIES, resendSoon } from "../protocol/timers.js";
import { hasTimeToRun, type Invocation } from "./invocation.js";
import { runClaimed } from "./run-claimed.js";

/**
 * After a crash, a head runs alone in its invocation, so that a second crash can be blamed on its events.
 *
 * `shared`    No head of this invocation runs alone. This one may run, unless its own last run has crashed.
 * `alone`     This is the head that runs alone.
 * `excluded`  Another head runs alone, so this one must run in another invocation.
 */
export type Placement = "shared" | "alone" | "excluded";

export async function followTimer(
  invocation: Invocation,
  arrived: HeadMessage,
  headAsRead: Head | undefined,
  placement: Placement,
): Promise<Followed> {
  const { backend } = invocation;
  const { runtime, job, table } = backend;
  let message = arrived;
  let head = headAsRead;

  for (let tries = 0; tries < MAX_FOLLOW_TRIES; tries++) {
    // Only a head that has waited for a limit, a pause or a long delay gets a permit.
    if (message.type === "permit") ({ message, head } = await checkPermit(backend, message, head));
    const nowMs = runtime.clock.now();
    const isAllowed = placement === "alone" || (placement === "shared" && !(head && hasCrashed(head)));
    const canRunHere = isAllowed && hasTimeToRun(invocation);
    const circumstances = { nowMs, canRunHere, isExcluded: placement === "excluded", canSchedule: true };
    const decision = decide(stateOf(rulesOf(job), head, nowMs), message, circumstances);

    switch (decision.type) {
      case "drop":
      case "resend":
        return { isHandled: false, head: (await dropOrResend(backend, message, decision)) ?? head };

      case "claim": {
        // The lease outlasts the invocation, so it cannot run out while the handler is still going.
        const result = await claim(backend, message, decision.head, invocation.deadlineMs + LEASE_MARGIN_MS);
        if (result.type === "claimed") {
          await runClaimed(invocation, result.claim);
          return { isHandled: true };
        }
        head = result.head;
        break;
      }

      case "schedule":
        if (await scheduleRun(backend, message, decision.head, decision.untilMs)) return { isHandled: true };
        head = await table.get<Head>(decision.head);
        break;

      case "confirmParking":
        await confirmParking(backend, message, decision.head, decision.parking);
        return { isHandled: false, head };
    }
  }
  await resendSoon(backend, message, head);
  return { isHandled: false, head };
}

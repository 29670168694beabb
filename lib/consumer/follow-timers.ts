import { claim } from "../aws/claim.js";
import { markTimer } from "../aws/mark.js";
import type { Timer } from "../format/messages.js";
import type { Head } from "../format/rows.js";
import { LEASE_MARGIN_MS } from "../job/limits.js";
import { type Decision, decide, hasMark, isSuspect, type WaitingHead, waitOrGiveWay } from "../policies/head.js";
import { hasTimeToRun, type Invocation } from "./invocation.js";
import { resend, trace } from "./resend.js";
import { runClaimed } from "./run-claimed.js";
import { declineLock, releaseLock, takeLock } from "./shared-lock.js";

/** Whether a row may run in this invocation, and beside others. */
export type Company = "shared" | "alone" | "stands back";

const MOST_CLAIMS = 3;
const SOON_MS = 1000;
const CLAIMED = Symbol("claimed");

/** Acts on the timers of one row. `head` is the row, as read after they arrived. */
export async function followTimers(invocation: Invocation, timers: Timer[], head: Head | undefined, company: Company) {
  let known = head;
  // Of the copies of one timer, the last to be sent is kept, since it may be the marked one.
  const copies = timers.toSorted((a, b) => (a.resentAtMs ?? 0) - (b.resentAtMs ?? 0));
  for (const timer of new Map(copies.map((copy) => [copy.id, copy])).values()) {
    const result = await follow(invocation, timer, known, company);
    // A claim starts a phase in which nobody can rely on the other timers, and this one has seen the row through.
    if (result === CLAIMED) return;
    known = result;
  }
}

async function follow(invocation: Invocation, timer: Timer, read: Head | undefined, company: Company) {
  const { backend } = invocation;
  const { runtime, job } = backend;
  let head = read;

  for (let claims = 0; ; claims++) {
    const decision = decide(job.policy, head, timer, runtime.clock.now());
    if (decision.type !== "run") {
      await declineLock(backend, timer);
      return (await waitOrDrop(invocation, timer, decision)) ?? head;
    }

    const mayRun = company === "alone" || (company === "shared" && !isSuspect(decision.head));
    if (!mayRun || claims === MOST_CLAIMS || !hasTimeToRun(invocation)) {
      await resend(backend, timer, decision.head, runtime.clock.now() + SOON_MS);
      return head;
    }

    const lease = { id: runtime.newId(), untilMs: invocation.deadlineMs + LEASE_MARGIN_MS };
    const lockedUntilMs = await takeLock(backend, timer, lease);
    if (lockedUntilMs !== undefined) {
      const nowMs = runtime.clock.now();
      const untilMs = Math.max(lockedUntilMs, nowMs + SOON_MS);
      trace(backend, timer, { type: "held", reason: "lock", untilMs });
      return (await waitOrDrop(invocation, timer, waitOrGiveWay(decision.head, timer, untilMs, nowMs))) ?? head;
    }

    const unlock = () => releaseLock(backend, timer, lease.id);
    head = await claim(backend, decision.head, lease).catch(async (error) => {
      await unlock();
      throw error;
    });
    if (head?.lease === lease.id) {
      await runClaimed(invocation, { timer, before: decision.head, head: head as WaitingHead }, unlock);
      return CLAIMED;
    }
    await unlock();
  }
}

/** Returns the row if it changed it. */
async function waitOrDrop({ backend }: Invocation, timer: Timer, decision: Exclude<Decision, { type: "run" }>) {
  if (decision.type === "drop") return trace(backend, timer, { type: "timer-dropped", reason: decision.reason });
  const { head, untilMs } = decision;
  const sent = await resend(backend, timer, head, untilMs);
  // A mark is what thins out a row's timers. The opener's is usually the only one, and a write would be wasted.
  return hasMark(head) || head.round === timer.id ? undefined : markTimer(backend, head, sent);
}

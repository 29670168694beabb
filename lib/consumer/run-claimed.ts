// From a claim to its end: run or park, store the outcome, and leave a timer for whatever still waits.
import { type Backend, withRetriesUntil } from "../aws/backend.js";
import { noteStep } from "../aws/steps.js";
import { DeferScope } from "../defer/scope.js";
import { lineOf, PAUSE_LINE, SET_ROW } from "../format/address.js";
import { type Head, isWaiting } from "../format/rows.js";
import { rulesOf } from "../policies/index.js";
import { returnTicket } from "../protocol/gate/admit.js";
import { joinLine, leaveLine, type Spot, spotAtStop } from "../protocol/gate/lines.js";
import { giveUpTurns, passLine } from "../protocol/gate/pass.js";
import { checkStop } from "../protocol/gate/pause.js";
import { type Claim, putOff } from "../protocol/head.js";
import { takeEvent } from "../protocol/layouts/one-event.js";
import { takeItems } from "../protocol/layouts/set.js";
import type { Tally, Work } from "../protocol/layouts/work.js";
import { hasHadOthers, runnableAtMs } from "../protocol/state.js";
import { resend, waitOrGiveWay } from "../protocol/timers.js";
import { type Attempt, attempt } from "./attempt.js";
import { deadLetter } from "./dead-letter.js";
import { type FailedForGood, type Invocation, REPLY_MS } from "./invocation.js";
import { report, runAfterwork } from "./report.js";

/** How long a request before the handler is repeated. After that the message comes again, which costs less. */
const BEFORE_RUN_PATIENCE_MS = 3000;

/** `backend` is the invocation's, or a line's. */
export async function runClaimed(invocation: Invocation, backend: Backend, claim: Claim): Promise<void> {
  const { timer, before, head } = claim;
  const line = lineOf(timer);
  const scope = new DeferScope();
  const early = withRetriesUntil(backend, backend.runtime.clock.now() + BEFORE_RUN_PATIENCE_MS);
  const late = withRetriesUntil(backend, invocation.deadlineMs - REPLY_MS);
  let next: { spot: Spot } | { work: Work; result: Attempt };

  try {
    // The run has not waited for its ticket, because a newer event or a flush has made it due.
    if (before.parking && !timer.ticket) await leaveLine(early, before.parking);
    const stop = line === PAUSE_LINE ? undefined : await checkStop(early);
    if (stop) {
      if (timer.ticket) await returnTicket(early, timer.keyId, timer.ticket);
      if (line !== undefined) await giveUpTurns(early, head, line);
      next = { spot: spotAtStop(backend, head, stop) };
    } else if (line !== undefined) {
      return await leaveTimer(
        late,
        claim,
        await passLine(withRetriesUntil(backend, head.leaseUntilMs ?? 0), claim, line),
      );
    } else {
      const work = timer.row === SET_ROW ? await takeItems(early, claim) : takeEvent(claim);
      const result = await attempt(invocation, claim, work, scope);
      next = "parking" in result ? { spot: result } : { work, result };
    }
  } catch (error) {
    // AWS failed before the handler started. The row is put back as it was, and the message will come again.
    await putOff(late, claim);
    throw error;
  }
  return "spot" in next ? parkClaimed(late, claim, next.spot) : store(invocation, late, claim, next, scope);
}

async function parkClaimed(backend: Backend, claim: Claim, spot: Spot): Promise<void> {
  const { parking, place } = spot;
  const after = await putOff(backend, claim, { parking, place });
  if (after?.parking?.id !== parking.id) return leaveTimer(backend, claim, after);
  await joinLine(backend, claim.timer, spot);
  noteStep(backend, claim.timer, { type: "held", reason: parking.reason, untilMs: parking.untilMs });
}

async function store(
  invocation: Invocation,
  backend: Backend,
  claim: Claim,
  { work, result }: { work: Work; result: Attempt },
  scope: DeferScope,
) {
  const tally: Tally = { succeeded: 0, dropped: 0, retried: 0, deadLettered: 0 };
  const failures: FailedForGood[] = [];
  invocation.hasHung ||= result.keepsLease ?? false;
  try {
    const after = await work.finish(
      backend,
      {
        ...result,
        async deadLetter(event, error) {
          const failure = await deadLetter(invocation, backend, claim.timer, event, error);
          if (failure) failures.push(failure);
          return failure !== undefined;
        },
      },
      tally,
    );
    await leaveTimer(backend, claim, after);
  } finally {
    report(invocation, claim, result, tally);
    await runAfterwork(invocation, result.key, tally, failures, scope);
  }
}

async function leaveTimer(backend: Backend, { timer }: Claim, after: Head | undefined): Promise<void> {
  if (!isWaiting(after)) return;
  const plain = { ...timer, ticket: undefined, wake: undefined };
  // Any other timer of the row gives way only to one that is recorded. A line that was woken early has another.
  if (timer.wake || hasHadOthers(after, timer)) await waitOrGiveWay(backend, plain, after);
  else await resend(backend, plain, after, runnableAtMs(rulesOf(backend.job), after));
}

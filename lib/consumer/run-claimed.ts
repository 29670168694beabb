import { type Ending, release } from "../aws/release.js";
import { DeferScope } from "../defer/scope.js";
import { SET_ROW } from "../format/address.js";
import type { Head } from "../format/rows.js";
import { isSuspect, isWaiting, runnableAtMs } from "../policies/head.js";
import { type Attempt, attempt } from "./attempt.js";
import { eventWork } from "./event-work.js";
import type { Invocation } from "./invocation.js";
import { report, runAfterwork } from "./report.js";
import { resend } from "./resend.js";
import { setWork } from "./set-work.js";
import { burstOf, type Claim, type Tally, type Work } from "./work.js";

/** Runs a claimed row, stores the outcome, and leaves a timer for whatever still waits. */
export async function runClaimed(invocation: Invocation, claim: Claim, unlock: () => Promise<void>): Promise<void> {
  const { backend } = invocation;
  const { timer, before, head } = claim;
  const scope = new DeferScope();
  const tally: Tally = { succeeded: 0, dropped: 0, retried: 0, deadLettered: 0 };
  let work: Work | undefined;
  let result: Attempt;

  try {
    work = timer.row === SET_ROW ? await setWork(invocation, claim) : eventWork(invocation, claim);
    result = await attempt(invocation, claim, work, scope);
  } catch (error) {
    // AWS failed before the handler started. The row is put back as it was, and the message will come again.
    const putBack = async () => {
      const { ifUnchanged } = (await work?.finish(new Map(), tally)) ?? {};
      const ending = { isDone: false, consumed: 0, ifUnchanged, whileWaiting: burstOf(before) };
      await release(backend, head, unstarted(ending, before));
    };
    await putBack().finally(unlock);
    throw error;
  }

  const { key, verdicts, hold, call } = result;
  const keepsLease = call?.isHung ?? false;
  invocation.hasHung ||= keepsLease;
  const store = async () => {
    const ending = await work.finish(verdicts, tally);
    const after = await release(backend, head, {
      ...(hold && !call ? unstarted(ending, before) : ending),
      hold,
      keepsLease,
    });
    report(invocation, timer, result, tally);
    return after;
  };
  try {
    const after = await store().finally(keepsLease ? undefined : unlock);
    if (isWaiting(after)) await resend(backend, timer, after, runnableAtMs(backend.job.policy, after));
  } finally {
    await runAfterwork(invocation, key, tally, scope);
  }
}

/** A run that never reached the handler has not started its event, nor cleared it of a crash. */
function unstarted(ending: Ending, before: Head): Ending {
  return {
    ...ending,
    ifUnchanged: { ...ending.ifUnchanged, started: before.started },
    whileWaiting: { ...ending.whileWaiting, suspect: isSuspect(before) || undefined },
  };
}

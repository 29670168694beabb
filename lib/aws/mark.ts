import type { TimerIdentity } from "../format/messages.js";
import type { Head } from "../format/rows.js";
import { tokenTtlMs } from "../job/settings.js";
import { phaseOf } from "../policies/head.js";
import type { Backend } from "./backend.js";
import { all, type Condition, differs, equals, present } from "./expression.js";

/**
 * Records that a timer is queued. Call it only once the timer has been sent, with the row as it was before the
 * send. In another phase, or beside another mark, that timer may already have been dropped.
 */
export async function markTimer({ table, runtime, job }: Backend, head: Head, timer: TimerIdentity) {
  const markPhase = phaseOf(head);
  const markUntilMs = runtime.clock.now() + tokenTtlMs(job.policy);
  return table.update<Head>(
    head,
    { set: { mark: timer.id, markResentAtMs: timer.resentAtMs, markPhase, markUntilMs } },
    all(samePhase(head), differs("markPhase", markPhase)),
  );
}

/**
 * Forgets the mark by starting a new phase. Swapping it for another would not do: the new timer could meet the old
 * mark first, and drop itself. Returns undefined if the phase had moved on already.
 */
export function forgetMark({ table, runtime }: Backend, head: Head): Promise<Head | undefined> {
  return table.update<Head>(head, { set: { turn: runtime.newId() } }, samePhase(head));
}

function samePhase({ turn, round }: Head): Condition {
  return all(present("lastAtMs"), equals("turn", turn), equals("round", round));
}

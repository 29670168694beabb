import type { Backend } from "../aws/backend.js";
import { sendTimer } from "../aws/queue.js";
import type { Step } from "../aws/trace.js";
import { shownKey } from "../format/address.js";
import type { Timer, TimerIdentity } from "../format/messages.js";
import type { Head } from "../format/rows.js";
import { delaySeconds } from "../policies/timing.js";

/** The timer keeps its id. With a new one it would find its old id marked, and drop itself. */
export async function resend(backend: Backend, timer: Timer, head: Head, untilMs: number): Promise<TimerIdentity> {
  const nowMs = backend.runtime.clock.now();
  const delay = delaySeconds(untilMs, nowMs);
  // Never earlier than its own mark, whatever this clock says.
  const sent = { token: head.token, id: timer.id, resentAtMs: Math.max(nowMs, (timer.resentAtMs ?? 0) + 1) };
  await sendTimer(backend, timer, sent, delay);
  trace(backend, timer, {
    type: "timer-sent",
    delaySeconds: delay,
    isStale: timer.token !== head.token,
    by: "consumer",
  });
  return sent;
}

export function trace({ runtime }: Backend, { job, keyId }: Timer, step: Step): undefined {
  runtime.trace?.({ job, key: shownKey(keyId), ...step });
}

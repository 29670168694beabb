import type { Backend } from "../aws/backend.js";
import { forgetMark, markTimer } from "../aws/mark.js";
import { sendTimer } from "../aws/queue.js";
import { type Address, EVENT_PREFIX, shownKey } from "../format/address.js";
import { tokenTtlMs } from "../job/settings.js";
import { hasMark, phaseOf, runnableAtMs, trustedMark, type WaitingHead } from "../policies/head.js";
import { delaySeconds } from "../policies/timing.js";

const MOST_REMEMBERED = 10_000;

/**
 * Resolves once a timer is queued for the row. An open round proves nothing, since its opener may have died before
 * sending: only a mark does, or a send that this process saw succeed.
 */
export async function ensureTimer(backend: Backend, address: Address, head: WaitingHead, token: string): Promise<void> {
  const { runtime, job, wiring } = backend;
  const { timers } = runtime.memory;
  const nowMs = runtime.clock.now();
  if (trustedMark(head, nowMs) !== undefined) return;

  const id = `${wiring.table} ${head.sk} ${head.pk}`;
  const known = timers.get(id);
  if (known?.phase === phaseOf(head) && nowMs < known.untilMs && (await known.sent)) return;

  const current = hasMark(head) ? await forgetMark(backend, head) : head;
  const sending = sendFor(backend, address, head, token);
  if (current && !address.row.startsWith(EVENT_PREFIX)) {
    const sent = sending.then(
      () => true,
      () => false,
    );
    timers.delete(id);
    timers.set(id, { phase: phaseOf(current), untilMs: nowMs + tokenTtlMs(job.policy), sent });
    if (timers.size > MOST_REMEMBERED) timers.delete(timers.keys().next().value as string);
  }
  await sending;
  // The opener leaves the mark to the next publish, so that a lone event costs one write.
  if (current && current.round !== token) await markTimer(backend, current, { id: token });
}

/** Sends a timer for when the row can run. The publish's token is its id. */
export async function sendFor(backend: Backend, address: Address, head: WaitingHead, token: string): Promise<void> {
  const { runtime, job } = backend;
  const delay = delaySeconds(runnableAtMs(job.policy, head), runtime.clock.now());
  await sendTimer(backend, address, { token: head.token, id: token }, delay);
  const key = shownKey(address.keyId);
  runtime.trace?.({ type: "timer-sent", job: job.name, key, delaySeconds: delay, isStale: false, by: "publisher" });
}

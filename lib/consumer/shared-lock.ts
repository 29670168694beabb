import type { Backend } from "../aws/backend.js";
import type { Lease } from "../aws/claim.js";
import { logProblem } from "../aws/log.js";
import { sendTimer } from "../aws/queue.js";
import { CONTENDED, changeState, type SharedState } from "../aws/shared-row.js";
import { type Address, lockKey } from "../format/address.js";
import type { Timer } from "../format/messages.js";
import { acquire, decline, FREE_LOCK, type Handover, type Lock, release } from "../policies/lock.js";

/** In a timer from another job, which cannot read the row's token. */
const WAKE_TOKEN = "";

/** Takes the lock that the job shares with others, if it has one. If it is held, returns until when at the latest. */
export async function takeLock(backend: Backend, { job, keyId, row }: Address, lease: Lease) {
  const { lock } = backend.job;
  if (lock === undefined) return undefined;
  const answer = await changeState(backend, stateOf(lock, keyId), (state, nowMs) =>
    acquire(state, { job, row }, lease, nowMs),
  );
  return answer === CONTENDED ? 0 : answer;
}

export function releaseLock(backend: Backend, { keyId }: Address, leaseId: string): Promise<void> {
  return wakeNext(backend, keyId, (lock, nowMs) => release(lock, leaseId, nowMs));
}

/** Call it for a timer whose row does not need the lock now, in case the lock is being kept for it. */
export async function declineLock(backend: Backend, { job, keyId, token }: Timer): Promise<void> {
  if (token === WAKE_TOKEN) await wakeNext(backend, keyId, (lock, nowMs) => decline(lock, job, nowMs));
}

/** It never rejects: the lock expires, and each waiter has a timer for then. */
async function wakeNext(backend: Backend, keyId: string, change: (lock: Lock, nowMs: number) => Handover) {
  const { runtime, job } = backend;
  if (job.lock === undefined) return;
  try {
    const next = await changeState(backend, stateOf(job.lock, keyId), change);
    if (!next || next === CONTENDED) return;
    await sendTimer(backend, { ...next, keyId }, { token: WAKE_TOKEN, id: runtime.newId() }, 0);
  } catch (error) {
    logProblem(runtime, "WARN", "A lock could not be handed on, and will expire instead", { job: job.name, error });
  }
}

function stateOf(lock: string, keyId: string): SharedState<Lock> {
  return { key: lockKey(lock, keyId), empty: FREE_LOCK, idleAtMs: ({ holder }) => holder?.untilMs ?? 0 };
}

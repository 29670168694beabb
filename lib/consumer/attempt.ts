// Takes claimed events to the handler, if they can go now.
import { withRetriesUntil } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { noteStep } from "../aws/steps.js";
import type { DeferScope } from "../defer/scope.js";
import { hash, keyOf } from "../format/address.js";
import type { Demand } from "../format/rows.js";
import { readRunKey } from "../job/read-event.js";
import { rulesOf } from "../policies/index.js";
import { attemptOf, type Verdict } from "../policies/retry.js";
import { admit, freeSlots, holdAll, returnTicket } from "../protocol/gate/admit.js";
import { fitBatch } from "../protocol/gate/limits.js";
import { type Spot, spotAtLimit } from "../protocol/gate/lines.js";
import { beginTrial, type Claim } from "../protocol/head.js";
import { eventsIn, type RunResult, type StoredEvent, type Work } from "../protocol/layouts/work.js";
import { dueOf, isSuspect } from "../protocol/state.js";
import { DebounceForError } from "../support/errors.js";
import { type Call, callHandler } from "./call-handler.js";
import { hasTimeToRun, type Invocation, latestStartMs } from "./invocation.js";
import { type Opened, openEvents } from "./open-events.js";

export interface Attempt extends Omit<RunResult, "deadLetter"> {
  key: string;
  /** Set if the handler was called. */
  latenessMs?: number;
}

const MIN_HOLD_MS = 1000;
const GATE_PATIENCE_MS = 3000;

/** Returns where to park the run, if a limit holds it. It rejects only before the handler has started. */
export async function attempt(
  invocation: Invocation,
  claim: Claim,
  work: Work,
  scope: DeferScope,
): Promise<Attempt | Spot> {
  const { consumer, backend } = invocation;
  const { clock } = backend.runtime;
  const { timer, before, head } = claim;
  const { keyId, ticket } = timer;
  const gate = () => withRetriesUntil(backend, clock.now() + GATE_PATIENCE_MS);
  const verdicts = new Map<StoredEvent, Verdict>(work.outdated.map((event) => [event, { type: "outdated" }]));
  const unrun = (): Attempt => ({ key: keyOf(keyId) ?? keyId, verdicts, ran: [], endedAtMs: clock.now() });

  const crashed = crashedEvents(claim, work.events);
  for (const event of crashed) verdicts.set(event, { type: "failed", error: crashError(), permanent: false });
  const [first] = work.events;
  if (first && crashed.length === 0 && isSuspect(before)) {
    await beginTrial(backend, claim, { atMs: clock.now(), size: work.events.length, token: first.token });
  }
  const opened = crashed.length > 0 ? [] : await openEvents(invocation, timer, work.events, verdicts);
  if (opened.length === 0) {
    if (ticket) await returnTicket(gate(), keyId, ticket);
    return crashed.length > 0 ? { ...unrun(), wholeFailure: "crash", endedAtMs: head.trial?.atMs ?? 0 } : unrun();
  }

  const { demand, size } = fitBatch(
    consumer.job,
    opened.map((each) => each.demand),
    ticket?.demand,
  );
  const lease = { id: head.lease as string, untilMs: head.leaseUntilMs as number };
  const free = () => leaveGate(invocation, () => freeSlots(gate(), keyId, demand, lease.id));
  const request = { keyId, demand, lease, ticket, latestStartMs: latestStartMs(invocation) };
  const refusal = await admit(gate(), request).catch(async (error) => {
    await free();
    throw error;
  });
  // Verdicts are stored first. The next round then parks what is left.
  if (refusal) return verdicts.size > 0 ? unrun() : spotAtLimit(backend, timer, head, demand, refusal);
  if (!hasTimeToRun(invocation)) {
    await free();
    logProblem(backend.runtime, "WARN", "Too little of the invocation was left for a run, so it is put off", {
      job: timer.job,
    });
    return { ...unrun(), hold: { reason: "noTime", untilMs: clock.now() + MIN_HOLD_MS } };
  }

  const running = opened.slice(0, size);
  const result = await run(invocation, claim, running, !work.hasMore && size === work.events.length, scope);
  const { ending, failedItems, isHung } = result.call;
  for (const { stored, event } of running) {
    const verdict = failedItems.get(event) ?? ending;
    if (verdict.type !== "retry-after" && verdict.type !== "aborted") verdicts.set(stored, verdict);
  }
  const hold = ending.type === "retry-after" ? await holdFor(invocation, keyId, demand, ending) : undefined;
  if (!isHung) await free();
  return {
    ...{ ...unrun(), key: result.key, latenessMs: result.latenessMs, hold, keepsLease: isHung },
    ran: running.map(({ stored }) => stored),
    wholeFailure: ending.type === "failed" && !ending.permanent && failedItems.size === 0 ? "error" : undefined,
    wasAborted: ending.type === "aborted",
  };
}

/** Nothing is awaited before the handler starts, so that it does so at the moment for which it was admitted. */
async function run(
  invocation: Invocation,
  { timer, before, head }: Claim,
  opened: Opened[],
  isWhole: boolean,
  scope: DeferScope,
) {
  const { consumer, backend } = invocation;
  const rules = rulesOf(backend.job);
  const nowMs = backend.runtime.clock.now();
  const stored = opened.map((each) => each.stored);
  const tokens = stored.map(({ token }) => token).sort();
  // The table keeps only a hash of a long key.
  const key = keyOf(timer.keyId) ?? runKeyOf(invocation, opened[0]?.event) ?? timer.keyId;
  const facts = {
    key,
    attempt: Math.max(...stored.map(attemptOf)),
    events: stored.reduce((sum, event) => sum + eventsIn(event), 0),
    id: tokens.length === 1 ? tokens.join() : hash(tokens.join()),
  };
  const readyAtMs = Math.max(...stored.map((event) => (event.sk === head.sk ? 0 : (event.dueAtMs ?? event.lastAtMs))));
  // A wait in a line is no lateness.
  const latenessMs = Math.max(0, nowMs - Math.max(dueOf(rules, before).atMs, readyAtMs, timer.ticket?.atMs ?? 0));
  // A newer event could not join a batch that was cut short, and past maxWait a busy key would never get through.
  const isAbortable = consumer.job.settings.abortOnNewer && isWhole && nowMs < (rules.deadlineMs?.(before) ?? 0);
  noteStep(backend, timer, { type: "started", attempt: facts.attempt, events: facts.events, size: opened.length });
  return { key, latenessMs, call: await callHandler(invocation, opened, facts, scope, isAbortable ? head : undefined) };
}

async function holdFor(
  invocation: Invocation,
  keyId: string,
  demand: Demand,
  ending: Extract<Call["ending"], { type: "retry-after" }>,
) {
  const { backend } = invocation;
  const nowMs = backend.runtime.clock.now();
  const untilMs = nowMs + Math.max(ending.delayMs, MIN_HOLD_MS);
  if (ending.all)
    await leaveGate(invocation, () =>
      holdAll(withRetriesUntil(backend, nowMs + GATE_PATIENCE_MS), keyId, demand, untilMs),
    );
  return { reason: "retryAfter" as const, untilMs };
}

/** It never rejects: the run's outcome matters more, and a slot frees itself with its lease. */
function leaveGate({ backend: { runtime, job } }: Invocation, change: () => Promise<void>): Promise<void> {
  return change().catch((error) =>
    logProblem(runtime, "WARN", "A limit could not be told of a run's end", { job: job.name, error }),
  );
}

/** The events of the last run, if that was alone in its process and never reported back. */
function crashedEvents({ before, head: { trial } }: Claim, events: StoredEvent[]): StoredEvent[] {
  if (!trial || trial.lease !== before.lease) return [];
  const wasTried = (event: StoredEvent) =>
    event.token === trial.token || (trial.size > 1 && event.lastAtMs <= trial.atMs);
  return events.filter(wasTried).slice(0, trial.size);
}

function crashError(): DebounceForError {
  const cause = "its process ran out of memory or time, or was ended";
  return new DebounceForError("CRASHED", `The last attempt never reported back: ${cause}. See the consumer's log.`);
}

function runKeyOf({ consumer: { job } }: Invocation, event: unknown): string | undefined {
  try {
    return readRunKey(job, event);
  } catch {
    return undefined;
  }
}

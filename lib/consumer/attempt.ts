import { equals } from "../aws/expression.js";
import { logProblem } from "../aws/log.js";
import type { Hold } from "../aws/release.js";
import type { DeferScope } from "../defer/scope.js";
import { hash, keyOf } from "../format/address.js";
import { parseEvent, readKey } from "../job/payload.js";
import { isSuspect } from "../policies/head.js";
import type { Verdict } from "../policies/retry.js";
import { dueAtMs } from "../policies/timing.js";
import { inParallel } from "../support/collections.js";
import { DebounceForError } from "../support/errors.js";
import { callHandler } from "./call-handler.js";
import { hasTimeToRun, type Invocation, latestStartMs } from "./invocation.js";
import { passRateLimits } from "./rate-gate.js";
import { trace } from "./resend.js";
import { attemptOf, type Claim, type Entry, eventsIn, type Work } from "./work.js";

export interface Attempt {
  key: string;
  verdicts: Map<Entry, Verdict>;
  /** Why the events with no verdict wait, and until when. */
  hold?: Hold;
  /** Set if the handler was called. */
  call?: { latenessMs: number; isHung: boolean };
}

const LEAST_HOLD_MS = 1000;

/** Takes claimed events to the handler, if they can go now. It rejects only before the handler has started. */
export async function attempt(invocation: Invocation, claim: Claim, work: Work, scope: DeferScope): Promise<Attempt> {
  const { backend } = invocation;
  const { runtime, job } = backend;
  const { timer, before, head } = claim;
  const verdicts = new Map<Entry, Verdict>();
  if (isSuspect(before)) await spendInAdvance(invocation, work.entries, verdicts);

  const parsed = await parseEntries(invocation, work.entries, verdicts);
  const entries = [...parsed.keys()];
  const events = [...parsed.values()];
  const key = keyOf(timer.keyId) ?? longKey(invocation, events[0]) ?? timer.keyId;
  if (entries.length === 0) return { key, verdicts };

  const hold = await passRateLimits(backend, {
    id: head.lease as string,
    keyId: timer.keyId,
    places: head.places,
    latestStartMs: latestStartMs(invocation),
  });
  if (hold) return { key, verdicts, hold };
  if (!hasTimeToRun(invocation)) {
    logProblem(runtime, "WARN", "Too little of the invocation was left for a run, so it is put off", { job: job.name });
    return { key, verdicts, hold: { reason: "noTime", untilMs: runtime.clock.now() + LEAST_HOLD_MS } };
  }

  const tokens = entries.map((entry) => entry.token).sort();
  const facts = {
    key,
    attempt: Math.max(...entries.map(attemptOf)),
    events: entries.reduce((sum, entry) => sum + eventsIn(entry), 0),
    id: tokens.length === 1 ? tokens.join() : hash(tokens.join()),
  };
  const latenessMs = Math.max(0, runtime.clock.now() - Math.max(dueAtMs(job.policy, before), work.readyAtMs));
  trace(backend, timer, { type: "started", attempt: facts.attempt, events: facts.events, size: events.length });
  const { ending, failedItems, isHung } = await callHandler(invocation, events, facts, scope);

  for (const [entry, event] of parsed) {
    const verdict = failedItems.get(event) ?? ending;
    if (verdict.type !== "retry-after") verdicts.set(entry, verdict);
  }
  const call = { latenessMs, isHung };
  if (ending.type !== "retry-after") return { key, verdicts, call };
  const untilMs = runtime.clock.now() + Math.max(ending.delayMs, LEAST_HOLD_MS);
  return { key, verdicts, call, hold: { reason: "retryAfter", untilMs } };
}

/** A crash cannot record itself, so a run that is alone in its process is counted as one until it reports back. */
function spendInAdvance({ backend: { job, table } }: Invocation, entries: Entry[], verdicts: Map<Entry, Verdict>) {
  return inParallel(entries, async (entry) => {
    const attempts = attemptOf(entry);
    if (attempts <= job.attempts)
      return table.update<Entry>(entry, { set: { attempts } }, equals("token", entry.token));
    const error = new DebounceForError(
      "CRASHED",
      "The last attempt never reported back: its process ran out of memory or time, or was ended. See the consumer's log.",
    );
    return verdicts.set(entry, { type: "failed", error, permanent: true });
  });
}

/** Returns what the handler gets for each entry that has no verdict. A deploy may have changed the schema. */
function parseEntries({ consumer, backend }: Invocation, entries: Entry[], verdicts: Map<Entry, Verdict>) {
  return backend.runtime.userCode(async () => {
    const parsed = new Map<Entry, unknown>();
    for (const entry of entries.filter((candidate) => !verdicts.has(candidate))) {
      try {
        parsed.set(entry, await parseEvent(consumer.job, entry.event));
      } catch (error) {
        // A schema that threw, and did not just say no, may have met a passing fault.
        verdicts.set(entry, { type: "failed", error, permanent: Object(error).cause === undefined });
      }
    }
    return parsed;
  });
}

/** The table keeps only a hash of a long key. */
function longKey({ consumer: { job } }: Invocation, event: unknown): string | undefined {
  try {
    return readKey(job, job.batched ? "groupBy" : "key", event);
  } catch {
    return undefined;
  }
}

// The two layouts in which a head holds its one event. Under `key`, a key has one head, and a newer event replaces the
// one in it. Under `event`, each event has a head of its own, which is named after its id.
import assert from "node:assert";
import type { Backend } from "../../aws/backend.js";
import { type Address, EVENT_PREFIX, KEY_ROW, keyIdOf, tableKey } from "../../format/address.js";
import { isWaiting, type WaitingHead } from "../../format/rows.js";
import { allShards, inShard, shardOf } from "../../format/shards.js";
import { eventIdOf } from "../../format/tokens.js";
import type { JobSettings } from "../../job/settings.js";
import { rulesOf } from "../../policies/index.js";
import { isOlder } from "../../policies/order.js";
import { nextStateOf } from "../../policies/retry.js";
import { writeEvent } from "../head.js";
import { type Claim, continueRun, type Release, releaseUntil, retry, settle } from "../lease.js";
import { hasCrashed, stateOf } from "../state.js";
import { type NewEvent, refusalOf } from "../stored-event.js";
import { ensureTimer } from "../timers.js";
import { findUnderRunKey } from "./backlog.js";
import {
  countEnded,
  type Driver,
  failuresAfter,
  outcomeOf,
  type Put,
  type PutResult,
  type RunResult,
  type Sinks,
  type StoredEvent,
  type Work,
} from "./driver.js";
import { cancelEvent, endEventRetries, flushEvent, redriveEvent } from "./single-event-admin.js";

export const putInKeyHead: Put = (backend, { key }, event) =>
  putEvent(backend, { job: backend.job.name, keyId: keyIdOf(key), row: KEY_ROW }, event);

export const putInOwnHead: Put = (backend, { key }, event) => {
  const { job } = backend;
  const eventId = eventIdOf(event);
  // A consumer of release 0.2 would give each shard a `perKey` rate of its own. Such a job is as slow as that rate's row anyway.
  const shard = job.rateLimits.some(({ perKey }) => perKey) ? 0 : shardOf(eventId, shardCountOf(job));
  return putEvent(backend, { job: job.name, keyId: inShard(keyIdOf(key), shard), row: EVENT_PREFIX + eventId }, event);
};

/**
 * All events of a job with no `key` have the empty key, so they are spread over this many shards. The number must stay:
 * a repeat of an event has to reach the same shard, and `find` looks in no others.
 */
const KEYLESS_SHARDS = 64;
const shardCountOf = ({ has }: JobSettings): number => (has?.key === false ? KEYLESS_SHARDS : 1);

export const keyDriver: Driver = {
  stores: (headRow) => headRow === KEY_ROW,
  take: takeEvent,
  find: findUnderRunKey,
  orderRowOf: (job, { key = "" }) => tableKey({ job: job.name, keyId: keyIdOf(key), row: KEY_ROW }),
  cancel: cancelEvent,
  flush: flushEvent,
  endRetries: endEventRetries,
  redrive: redriveEvent,
};

export const eventDriver: Driver = {
  stores: (headRow) => headRow.startsWith(EVENT_PREFIX),
  take: takeEvent,
  find: (backend, selector) => findUnderRunKey(backend, selector, allShards(shardCountOf(backend.job))),
  cancel: cancelEvent,
  flush: flushEvent,
  endRetries: endEventRetries,
  redrive: redriveEvent,
};

/** A publish is these two steps: write the event and its token into the head, and see that the head has a timer. */
async function putEvent(backend: Backend, address: Address, event: NewEvent): Promise<PutResult> {
  const { row: head, isStored } = await writeEvent(backend, tableKey(address), event);
  // Also if the event was refused: it then relies on the one that waits, whose publisher may have died before sending.
  if (isWaiting(head)) await ensureTimer(backend, address, head, event.token);

  if (isStored) return { outcome: "accepted" };
  if (rulesOf(backend.job).keeps === "first") {
    return { outcome: isOlder(event.order, head ?? {}) ? "outdated" : "duplicate" };
  }
  return { outcome: refusalOf(event, head) };
}

async function takeEvent({ job, runtime }: Backend, claim: Claim): Promise<Work> {
  // A head that was cancelled during a run waits with no event.
  const event = hasEvent(claim.head) ? claim.head : undefined;
  return {
    events: event ? [event] : [],
    outdated: [],
    hasMore: false,
    dueAtMs: stateOf(rulesOf(job), claim.before, runtime.clock.now()).runnableAtMs,
    finish: (backend, run, sinks) => finish(backend, claim, event, run, sinks),
  };
}

const hasEvent = (head: WaitingHead): head is WaitingHead & StoredEvent => head.event !== undefined;

async function finish(backend: Backend, claim: Claim, event: StoredEvent | undefined, run: RunResult, sinks: Sinks) {
  const { before, head } = claim;
  const { results, ran, hold, keepsLease, wholeFailure, endedAtMs, wasAborted } = run;
  const eventStays: Release = {
    consumed: 0,
    ranTokens: ran.map(({ token }) => token),
    startedAtMs: run.startedAtMs,
    hold,
    keepsLease,
    failures: failuresAfter(head, run),
    // An event is under suspicion of a crash until the handler has had it and has come back.
    crashed: wholeFailure === "crash" || (hasCrashed(before) && ran.length === 0) || undefined,
  };
  const eventEnds = { ...eventStays, consumed: head.count ?? 0 };
  if (!event) return settle(backend, claim, eventEnds);
  const result = results.get(event);
  if (!result) return continueRun(backend, claim, eventStays, { wasAborted });

  const next = nextStateOf(backend.job, event, result, endedAtMs, backend.runtime.random());
  assert(next.type !== "runAlone", "the event of a head always runs alone");
  if (next.type === "retry") {
    const after = await retry(backend, claim, eventStays, next.retry);
    sinks.counts.retried++;
    return after;
  }
  // No dead letter is stored for an event that a newer one has replaced. The newer one stands for it from now on.
  if (next.type === "dead" && !(await sinks.deadLetter(event, next.error))) {
    return releaseUntil(backend, claim, eventStays, endedAtMs);
  }
  const after = await settle(backend, claim, { ...eventEnds, lastOutcome: outcomeOf(next.type) });
  countEnded(sinks.counts, event, next.type);
  return after;
}

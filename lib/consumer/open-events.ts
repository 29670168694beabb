// Turns stored events into what the handler gets. A deploy may have changed the schema, or the policy, since their publish.
import type { Address } from "../format/address.js";
import { unpack } from "../format/packing.js";
import { eventIdOf, tokenFor } from "../format/tokens.js";
import { MAX_BATCH_BYTES } from "../job/limits.js";
import { parseEvent } from "../job/payload.js";
import { readKey, readRunKey } from "../job/read-event.js";
import { rulesOf } from "../policies/index.js";
import { latestOf } from "../policies/order.js";
import type { AttemptResult } from "../policies/retry.js";
import { eventsIn, type StoredEvent } from "../protocol/drivers/driver.js";
import { driverFor, put } from "../protocol/drivers/index.js";
import { notifySet } from "../protocol/drivers/notify-set.js";
import { SetTail } from "../protocol/drivers/set-tail.js";
import { type Requirements, requirementsOf } from "../protocol/limiter/requirements.js";
import type { NewEvent } from "../protocol/stored-event.js";
import { DebounceForError, quote } from "../support/errors.js";
import { type Invocation, latestStartMs } from "./invocation.js";

export interface Opened {
  stored: StoredEvent;
  event: unknown;
  requirements: Requirements;
}

/** Parsing stops this long before the run must start, to leave time for the limiter. */
const LIMITER_MS = 3000;
/** Nearly all the time that a run has before its handler. An event whose schema takes longer can never run. */
const MAX_PARSE_MS = 8000;

/** Opens as many events as there is time and memory for. One that must not reach the handler is put into `results`. */
export async function openEvents(
  invocation: Invocation,
  address: Address,
  events: StoredEvent[],
  results: Map<StoredEvent, AttemptResult>,
) {
  const { job } = invocation.consumer;
  const { runtime } = invocation.backend;
  const opened: Opened[] = [];
  const seen = new Set<unknown>();
  let bytes = 0;

  await runtime.userCode(async () => {
    for (const stored of events) {
      const startMs = runtime.clock.now();
      if (opened.length > 0 && (startMs > latestStartMs(invocation) - LIMITER_MS || bytes >= MAX_BATCH_BYTES)) return;
      try {
        const json = unpack(stored.event);
        bytes += Buffer.byteLength(json);
        const event = await parseEvent(job, json);
        if (runtime.clock.now() - startMs > MAX_PARSE_MS) throw tooSlow(job.name);
        // `run.idOf` and `run.failItem` could not tell two equal strings or numbers apart, so the second starts a new run.
        if (seen.has(event)) return;
        seen.add(event);
        opened.push({ stored, event, requirements: requirementsOf(job, event) });
      } catch (error) {
        // A schema that refuses the payload will do so again. One that threw or was slow may have met a transient fault.
        const permanent = Object(error).cause === undefined && Object(error).code !== "TIMEOUT";
        results.set(stored, { type: "failed", error, permanent });
        if (!permanent && rulesOf(job.settings).isOrdered) return;
      }
    }
  });

  // Versions are compared only within one row, so an event with a version must run from where its key's events are now.
  const driver = driverFor(job.settings);
  const mustMove = ({ stored }: Opened) =>
    rulesOf(job.settings).keeps === "last" &&
    stored.version !== undefined &&
    (!driver.stores(address.row, stored.sk) || driver.isInFormerShard?.(job.settings, address, stored.sk) === true);
  for (const misplaced of opened.filter(mustMove)) results.set(misplaced.stored, await move(invocation, misplaced));
  return opened.filter((each) => !mustMove(each));
}

/** Publishes an event again that the job has stored under an earlier policy, or with another number of shards. */
async function move(
  { consumer: { job }, backend }: Invocation,
  { stored, event, requirements }: Opened,
): Promise<AttemptResult> {
  const keys = { key: readKey(job, "key", event), runKey: readRunKey(job, event) };
  const { runtime } = backend;
  // Its turn had come, so it waits for no window. An event that a batch has taken along keeps its own later time.
  const dueAtMs = Math.max(stored.dueAtMs ?? 0, runtime.clock.now());
  const moved: NewEvent = {
    // While both definitions run side by side, the event may have to move back. Its old token would be refused as a repeat.
    token: tokenFor(eventIdOf(stored), runtime.newId()),
    isMoved: true,
    json: unpack(stored.event),
    order: latestOf(stored),
    count: eventsIn(stored),
    tenantId: requirements.tenantId,
    dueAtMs,
  };
  const { outcome, unnotified } = await put(backend, keys, moved, new SetTail());
  if (unnotified)
    await notifySet(backend, unnotified.address, unnotified.added, outcome === "accepted" ? [{ dueAtMs }] : []);
  return { type: outcome === "accepted" ? "moved" : "outdated" };
}

function tooSlow(name: string): DebounceForError {
  const problem = `The schema of job ${quote(name)} took over ${MAX_PARSE_MS / 1000} s for one event.`;
  return new DebounceForError("TIMEOUT", `${problem} Move its slow work into the handler.`);
}

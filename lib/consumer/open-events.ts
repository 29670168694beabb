// Turns stored events into what the handler gets. A deploy may have changed the schema, or the policy, since their publish.
import { SET_ROW } from "../format/address.js";
import type { Timer } from "../format/messages.js";
import { unpack } from "../format/packing.js";
import type { Demand } from "../format/rows.js";
import { MAX_BATCH_BYTES } from "../job/limits.js";
import { parseEvent } from "../job/payload.js";
import { readKey, readRunKey } from "../job/read-event.js";
import { rulesOf } from "../policies/index.js";
import { latestOf } from "../policies/order.js";
import type { Verdict } from "../policies/retry.js";
import { demandOf } from "../protocol/gate/limits.js";
import { addressOf, layoutsOf, put } from "../protocol/layouts/put.js";
import { announceItems } from "../protocol/layouts/set.js";
import { eventsIn, type StoredEvent } from "../protocol/layouts/work.js";
import { DebounceForError, quote } from "../support/errors.js";
import { type Invocation, latestStartMs } from "./invocation.js";

export interface Opened {
  stored: StoredEvent;
  event: unknown;
  demand: Demand;
}

/** Kept back for the gate. */
const SPARE_MS = 3000;
/** All that a run has before its handler, near enough. An event whose schema needs it can never run. */
const SLOWEST_MS = 8000;

/** Returns as many as there is time and memory for. An event that must not reach the handler gets its verdict. */
export async function openEvents(
  invocation: Invocation,
  timer: Timer,
  events: StoredEvent[],
  verdicts: Map<StoredEvent, Verdict>,
) {
  const { job } = invocation.consumer;
  const { runtime } = invocation.backend;
  const opened: Opened[] = [];
  let bytes = 0;

  await runtime.userCode(async () => {
    for (const stored of events) {
      const startMs = runtime.clock.now();
      if (opened.length > 0 && (startMs > latestStartMs(invocation) - SPARE_MS || bytes >= MAX_BATCH_BYTES)) return;
      try {
        const json = unpack(stored.event);
        bytes += Buffer.byteLength(json);
        const event = await parseEvent(job, json);
        if (runtime.clock.now() - startMs > SLOWEST_MS) throw tooSlow(job.name);
        opened.push({ stored, event, demand: demandOf(job, event) });
      } catch (error) {
        // Code that threw, and did not just say no, may have met a passing fault.
        const permanent = Object(error).cause === undefined && Object(error).code !== "TIMEOUT";
        verdicts.set(stored, { type: "failed", error, permanent });
        if (!permanent && rulesOf(job.settings).layout === "sequence") return;
      }
    }
  });

  const { layout, keeps } = rulesOf(job.settings);
  const isStray = ({ stored }: Opened) =>
    keeps === "last" &&
    stored.version !== undefined &&
    !layoutsOf(timer.row, timer.row === SET_ROW ? stored.sk : undefined).includes(layout);
  for (const stray of opened.filter(isStray)) verdicts.set(stray.stored, await move(invocation, stray));
  return opened.filter((each) => !isStray(each));
}

/** A version that was stored under another policy can be compared only where the job's events are now. */
async function move({ consumer: { job }, backend }: Invocation, { stored, event }: Opened): Promise<Verdict> {
  const keys = { key: readKey(job, "key", event), runKey: readRunKey(job, event) };
  // With its old token, it could not be moved back while both policies run side by side.
  const token = backend.runtime.newId();
  const moved = { token, json: unpack(stored.event), order: latestOf(stored), count: eventsIn(stored) };
  const { outcome, isNew, needsTimer } = await put(backend, keys, moved);
  if (needsTimer) await announceItems(backend, addressOf(backend, keys, token), isNew ? 1 : 0);
  return { type: outcome === "accepted" ? "moved" : "outdated" };
}

function tooSlow(name: string): DebounceForError {
  const problem = `The schema of job ${quote(name)} took over ${SLOWEST_MS / 1000} s for one event.`;
  return new DebounceForError("TIMEOUT", `${problem} Move its slow work into the handler.`);
}

import type { Job } from "../job/define-job.js";
import { MAX_PAYLOAD_BYTES } from "../job/limits.js";
import type { Timing } from "../job/options.js";
import { parseTiming } from "../job/parse-timing.js";
import { rulesOf } from "../policies/index.js";
import { DebounceForError, quote } from "../support/errors.js";
import { hold } from "./after-commit.js";
import { type FailedEvent, failedOffer, PublishManyError } from "./failures.js";
import { connect, makeOffer, type Publication } from "./offer.js";
import { publishOffers } from "./publish-offers.js";

/** How many events had each outcome of `publish`. */
export interface PublishManyResult {
  accepted: number;
  duplicate: number;
  outdated: number;
  held: number;
  discarded: number;
  /** Of the above, the repeats of a key that needed no write of their own. */
  collapsed: number;
}

/** Events are gathered, and collapsed, up to this size… */
const BUFFER_BYTES = 16 * 1024 * 1024;
const BYTES_PER_EVENT = 100;
/** …or for this long, so that a slow source's events are not kept waiting. */
const LINGER_MS = 1000;
/** Failed events are kept for the caller, so past this many, or half a buffer's worth, the source is read no further. */
const MOST_FAILURES = 10_000;

/**
 * Publishes a list or a stream as `publish` would one by one, with a write for each key instead of each event.
 * If some events fail, the rest are still published, and a `PublishManyError` lists those that were not.
 */
export async function publishMany<Event, Input>(
  job: Job<Event, Input>,
  payloads: Iterable<NoInfer<Input>> | AsyncIterable<NoInfer<Input>>,
  timing?: Timing | ((payload: NoInfer<Input>) => Timing | undefined),
): Promise<PublishManyResult> {
  const backend = connect(job, "publishMany");
  assertIterable(payloads);
  if (typeof timing !== "function") parseTiming(job.settings, timing, backend.runtime.clock.now());
  const offerOf = async (payload: Input) =>
    makeOffer(backend, job, payload, typeof timing === "function" ? timing(payload) : timing);
  const result = { accepted: 0, duplicate: 0, outdated: 0, held: 0, discarded: 0, collapsed: 0 };
  const failed: FailedEvent[] = [];
  let failedBytes = 0;
  /** The groups of a sequence with an event that was not written. Sent again, it must not come behind a later one. */
  const stopped = new Map<string, unknown>();
  let buffer = emptyBuffer();
  let flushed = Promise.resolve();

  // One flush follows another, so a key's events are written in order.
  function flush(): Promise<void> {
    flushed = flushed.then(async () => {
      const { offers, indexes, stopLingering } = buffer;
      buffer = emptyBuffer();
      stopLingering?.();
      const sound = offers.filter(({ runKey }) => !stopped.has(runKey));
      const receipts = new Map((await publishOffers(sound)).map((receipt) => [receipt.offer, receipt]));
      for (const [place, offer] of offers.entries()) {
        const receipt = receipts.get(offer) ?? { error: stopped.get(offer.runKey) };
        if ("error" in receipt) {
          failed.push(failedOffer(indexes[place] as number, offer, receipt.error));
          failedBytes += offer.json.length;
          if (rulesOf(job.settings).layout === "sequence") stopped.set(offer.runKey, receipt.error);
        } else {
          result[receipt.outcome]++;
          if (receipt.isCollapsed) result.collapsed++;
        }
      }
    });
    return flushed;
  }

  let read = 0;
  let note = "The rest were.";
  let broken: { cause: unknown } | undefined;
  try {
    for await (const payload of payloads) {
      const index = read++;
      const offer = await offerOf(payload).catch((error) => {
        failed.push({ index, job: job.name, payload, error });
        failedBytes += error?.code === "PAYLOAD_TOO_LARGE" ? MAX_PAYLOAD_BYTES : 0;
      });
      const held = offer && hold(offer);
      if (held) result[held]++;
      else if (offer) {
        buffer.offers.push(offer);
        buffer.indexes.push(index);
        buffer.bytes += offer.json.length + BYTES_PER_EVENT;
        buffer.stopLingering ??= backend.runtime.clock.after(LINGER_MS, flush);
        if (buffer.bytes >= BUFFER_BYTES) await flush();
      }
      if (failed.length >= MOST_FAILURES || failedBytes >= BUFFER_BYTES / 2) {
        note = "The source was read no further.";
        break;
      }
    }
  } catch (cause) {
    broken = { cause };
    note = "Then the source threw; see .cause.";
  }
  await flush();

  if (failed.length > 0) throw new PublishManyError(failed, read, note, broken);
  if (broken) throw broken.cause;
  return result;
}

function emptyBuffer(): { offers: Publication[]; indexes: number[]; bytes: number; stopLingering?: () => void } {
  return { offers: [], indexes: [], bytes: 0 };
}

/** A string is iterable too, but nobody means to publish its characters. */
function assertIterable(value: unknown): void {
  if (typeof value === "object" && value && (Symbol.iterator in value || Symbol.asyncIterator in value)) return;
  const problem = `publishMany got ${quote(value)} as its events.`;
  throw new DebounceForError("INVALID_ARGUMENT", `${problem} Pass a list or another iterable, or use publish for one.`);
}

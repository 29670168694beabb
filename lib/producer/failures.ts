import { DebounceForError, summarize } from "../support/errors.js";
import type { Offer } from "./offer.js";

export interface FailedEvent {
  /** The event's place among those given, from 0. */
  index: number;
  job: string;
  payload: unknown;
  error: unknown;
}

/** Some of many events were not published. Every other event among the first `read` was. */
export class PublishManyError extends DebounceForError {
  override readonly name = "PublishManyError";
  /** Not enumerable, so that logging the error does not log payloads. */
  declare readonly failed: FailedEvent[];
  /** How many events were taken from the source. */
  readonly read: number;

  constructor(failed: FailedEvent[], read: number, note: string, options?: { cause?: unknown }) {
    failed.sort((a, b) => a.index - b.index);
    const first = `The first, at index ${failed[0]?.index}: ${summarize(failed[0]?.error).message}`;
    super(
      "PUBLISH_FAILED",
      `${failed.length} of ${read} events were not published; see .failed. ${note} ${first}`,
      options,
    );
    Object.defineProperty(this, "failed", { value: failed });
    this.read = read;
  }
}

export function failedOffer(index: number, { backend, json }: Offer, error: unknown): FailedEvent {
  return { index, job: backend.job.name, payload: JSON.parse(json), error };
}

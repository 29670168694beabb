import { DebounceForError, loggable } from "../support/errors.js";
import { shareAcrossCopies } from "../support/shared-state.js";
import type { Command } from "./command.js";

export interface FailedEvent {
  /** The event's index among those given, from 0. */
  index: number;
  job: string;
  /** Undefined for a cancel. */
  payload: unknown;
  /** What a cancel was for. */
  cancel?: { key?: string; group?: string };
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
    // Errors get logged, and a schema's message can quote the payload.
    const cause = loggable(failed[0]?.error);
    const first = `The first, at index ${failed[0]?.index}: ${"code" in cause ? cause.code : cause.message}`;
    super(
      "PUBLISH_FAILED",
      `${failed.length} of ${read} events were not published; see .failed. ${note} ${first}`,
      options,
    );
    Object.defineProperty(this, "failed", { value: failed });
    this.read = read;
  }
}

shareAcrossCopies(PublishManyError, "PublishManyError");

export function failedCommand(index: number, command: Command, error: unknown): FailedEvent {
  const what =
    command.type === "cancel" ? { payload: undefined, cancel: command.cancels } : { payload: JSON.parse(command.json) };
  return { index, job: command.backend.job.name, ...what, error };
}

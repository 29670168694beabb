import type { Job } from "../job/define-job.js";
import { MAX_PAYLOAD_BYTES } from "../job/limits.js";
import type { PublishOptions, Timing } from "../job/options.js";
import { parsePublishOptions } from "../job/parse-publish-options.js";
import { rulesOf } from "../policies/index.js";
import { defined } from "../support/defined.js";
import { DebounceForError, invalidArgument, quote } from "../support/errors.js";
import { holdUntilCommit } from "./after-commit.js";
import { connect, makePublishCommand, type PublishCommand } from "./command.js";
import { type FailedEvent, failedCommand, PublishManyError } from "./failures.js";
import { runCommands } from "./run-commands.js";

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
const MAX_FAILURES = 10_000;

/**
 * Publishes a list or a stream as `publish` would one by one, with a write for each key instead of each event.
 * If some events fail, the rest are still published, and a `PublishManyError` lists those that were not.
 */
export async function publishMany<Event, Input>(
  job: Job<Event, Input>,
  payloads: Iterable<NoInfer<Input>> | AsyncIterable<NoInfer<Input>>,
  options?: Timing | ((payload: NoInfer<Input>) => PublishOptions | undefined),
): Promise<PublishManyResult> {
  const backend = connect(job, "publishMany");
  assertIterable(payloads);
  if (
    typeof options !== "function" &&
    parsePublishOptions(job.settings, options, backend.runtime.clock.now()).id !== undefined
  ) {
    throw invalidArgument("publishMany got one id for all its events. Pass a function, as in (event) => ({ id }).");
  }
  const commandOf = async (payload: Input) =>
    makePublishCommand(backend, job, payload, typeof options === "function" ? options(payload) : options);
  const counts = { accepted: 0, duplicate: 0, outdated: 0, held: 0, discarded: 0, collapsed: 0 };
  const failed: FailedEvent[] = [];
  let failedBytes = 0;
  /** The groups of an ordered batch with an event that was not written. Sent again, it must not come behind a later one. */
  const stopped = new Map<string, unknown>();
  let buffer = emptyBuffer();
  let writing = Promise.resolve();

  // One buffer is written after another, so a key's events are written in order.
  function writeBuffer(): Promise<void> {
    writing = writing.then(async () => {
      const { commands, indexes, stopLingering } = buffer;
      buffer = emptyBuffer();
      stopLingering?.();
      const valid = commands.filter(({ runKey }) => !stopped.has(runKey));
      const results = new Map((await runCommands(valid)).map((result) => [result.command, result]));
      for (const [position, command] of commands.entries()) {
        const result = results.get(command) ?? { error: stopped.get(command.runKey) };
        if ("error" in result) {
          failed.push(failedCommand(defined(indexes[position], "each command has an index"), command, result.error));
          failedBytes += command.json.length;
          if (rulesOf(job.settings).isOrdered) stopped.set(command.runKey, result.error);
        } else {
          counts[result.outcome]++;
          if (result.isCollapsed) counts.collapsed++;
        }
      }
    });
    return writing;
  }

  let read = 0;
  let note = "The rest were.";
  let broken: { cause: unknown } | undefined;
  try {
    for await (const payload of payloads) {
      const index = read++;
      const command = await commandOf(payload).catch((error) => {
        failed.push({ index, job: job.name, payload, error });
        failedBytes += error?.code === "PAYLOAD_TOO_LARGE" ? MAX_PAYLOAD_BYTES : 0;
      });
      const held = command && holdUntilCommit(command);
      if (held) counts[held]++;
      else if (command) {
        buffer.commands.push(command);
        buffer.indexes.push(index);
        buffer.bytes += command.json.length + BYTES_PER_EVENT;
        buffer.stopLingering ??= backend.runtime.clock.after(LINGER_MS, writeBuffer);
        if (buffer.bytes >= BUFFER_BYTES) await writeBuffer();
      }
      if (failed.length >= MAX_FAILURES || failedBytes >= BUFFER_BYTES / 2) {
        note = "The source was read no further.";
        break;
      }
    }
  } catch (cause) {
    broken = { cause };
    note = "Then the source threw; see .cause.";
  }
  await writeBuffer();

  if (failed.length > 0) throw new PublishManyError(failed, read, note, broken);
  if (broken) throw broken.cause;
  return counts;
}

function emptyBuffer(): { commands: PublishCommand[]; indexes: number[]; bytes: number; stopLingering?: () => void } {
  return { commands: [], indexes: [], bytes: 0 };
}

/** A string is iterable too, but nobody means to publish its characters. */
function assertIterable(value: unknown): void {
  if (typeof value === "object" && value && (Symbol.iterator in value || Symbol.asyncIterator in value)) return;
  const problem = `publishMany got ${quote(value)} as its events.`;
  throw new DebounceForError("INVALID_ARGUMENT", `${problem} Pass a list or another iterable, or use publish for one.`);
}

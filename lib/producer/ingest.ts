// What the producer and the sources share: records in, one collapsed write, and a result for each record.

import type { Backend } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { emitAppMetric } from "../aws/metrics.js";
import { positionAt } from "../format/address.js";
import type { Envelope } from "../format/envelopes.js";
import { STUCK_AFTER_RECEIVES } from "../format/metric-names.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { inParallel } from "../support/collections.js";
import { defined } from "../support/defined.js";
import { DebounceForError, isPermanent } from "../support/errors.js";
import type { Command } from "./command.js";
import { type Kept, reject } from "./reject.js";
import { runCommands } from "./run-commands.js";
import { findOversized, fitsIn, slicesOf } from "./slices.js";

export interface RecordToPublish {
  envelope?: Envelope;
  /** The same for the records that came in one message or one request. Without it, the record came alone. */
  deliveryId?: string;
  /** Rejects with a permanent error if trying again cannot help. */
  commands(): Promise<Command[]>;
}

export interface InputRecord extends RecordToPublish {
  /** Called only if it is rejected. */
  keep(): Kept;
}

export type RecordResult =
  | { type: "stored"; outcomes: (PublishOutcome | "cancelled")[] }
  | { type: "rejected"; error: DebounceForError }
  | { type: "failed"; error: unknown };

/** The part of Lambda's context that says when the invocation times out. Without it, there is no time limit. */
export interface TimeLeft {
  getRemainingTimeInMillis?(): number;
}

export interface BatchReply {
  batchItemFailures: { itemIdentifier: string }[];
}

/** Returns a result for each input, in their order. `home` is any job of the app, and `name` is for the logs. */
export async function ingest(
  home: Backend,
  name: string,
  inputs: readonly InputRecord[],
  context?: TimeLeft,
): Promise<RecordResult[]> {
  // First of all, since a message may be stuck because it ends the process.
  const envelopes = inputs.flatMap(({ envelope }) => envelope ?? []);
  const stuck = new Set(envelopes.filter(({ receives = 0 }) => receives >= STUCK_AFTER_RECEIVES).map(({ id }) => id));
  if (stuck.size > 0) emitAppMetric({ ...home, job: { ...home.job, name } }, "stuckMessages", stuck.size);

  const receivedAtMs = home.runtime.clock.now();
  const received = inputs.map((input) => ({
    ...input,
    // Records with no envelope have all come in the one request that invoked the function.
    deliveryId: input.envelope?.id ?? "request",
    position: positionAt(receivedAtMs),
  }));
  return publishRecords(
    received,
    async ({ keep, position }, error) => {
      if (!isPermanent(error)) return { type: "failed", error };
      return reject(home, keep(), { receivedAtMs, position }, error).then(
        () => ({ type: "rejected", error }),
        (failure) => ({ type: "failed", error: failure }),
      );
    },
    context,
  );
}

/** Returns a result for each input, in their order. `onError` gives that of one whose `commands` has thrown. */
export async function publishRecords<Input extends RecordToPublish>(
  inputs: readonly Input[],
  onError: (input: Input, error: unknown) => Promise<RecordResult>,
  context?: TimeLeft,
): Promise<RecordResult[]> {
  const leftMs = () => context?.getRemainingTimeInMillis?.() ?? Infinity;
  const timeoutMs = leftMs();
  const steps = inputs.map((input, index): Step<Input> => {
    const { deliveryId = String(index) } = input;
    return { input, deliveryId, commands: [], result: { type: "stored", outcomes: [] } };
  });
  await inParallel(steps, async (step) => {
    try {
      step.commands = await step.input.commands();
    } catch (error) {
      step.result = await onError(step.input, error);
    }
  });
  await inParallel([...findOversized(steps, timeoutMs)], async ([step, error]) => {
    step.result = await onError(step.input, error);
  });
  failFollowers(steps);

  /** Once it is set, no further slice is stored, so that no event passes an earlier one of its key that will come again. */
  let stop: RecordResult | undefined;
  for (const [index, slice] of slicesOf(steps.filter(({ result }) => result.type === "stored")).entries()) {
    if (index > 0 && !fitsIn(slice, leftMs())) stop ??= { type: "failed", error: noTimeLeft() };
    if (stop) for (const step of slice) step.result = stop;
    else await storeSlice(slice);
    stop ??= slice.find(({ result }) => result.type === "failed")?.result;
  }
  failFollowers(steps);
  return steps.map(({ result }) => result);
}

async function storeSlice(slice: Step[]): Promise<void> {
  const stepOfCommand = slice.flatMap((step) => step.commands.map(() => step));
  const commandResults = await runCommands(slice.flatMap((step) => step.commands));
  for (const [index, commandResult] of commandResults.entries()) {
    const step = defined(stepOfCommand[index], "each command has a step");
    if ("error" in commandResult) step.result = { type: "failed", error: commandResult.error };
    else if (step.result.type === "stored") step.result.outcomes.push(commandResult.outcome);
  }
}

const noTimeLeft = () =>
  new DebounceForError(
    "TIMEOUT",
    "The invocation had more events than it could store in time. Send smaller messages, or raise the function's timeout.",
  );

interface Step<Input = RecordToPublish> {
  input: Input;
  deliveryId: string;
  commands: Command[];
  result: RecordResult;
}

/** What follows a failure in its message group must come again after it, or the older event would be the last. */
function failFollowers(steps: Step[]): void {
  const failures = new Map<string, RecordResult>();
  for (const step of steps) {
    const messageGroup = step.input.envelope?.messageGroup;
    if (messageGroup === undefined) continue;
    step.result = failures.get(messageGroup) ?? step.result;
    if (step.result.type === "failed") failures.set(messageGroup, step.result);
  }
}

/** Names the envelopes that must come again. It throws for a failed record that has none, so that Lambda repeats all. */
export function reportFailures(
  { runtime }: Backend,
  inputs: readonly InputRecord[],
  results: RecordResult[],
): BatchReply {
  const ids = new Set<string>();
  let error: unknown;
  for (const [index, result] of results.entries()) {
    if (result.type !== "failed") continue;
    const envelope = inputs[index]?.envelope;
    if (!envelope) throw result.error;
    ids.add(envelope.id);
    error ??= result.error;
  }
  if (ids.size > 0) logProblem(runtime, "WARN", "Messages will come again", { count: ids.size, error });
  return { batchItemFailures: [...ids].map((itemIdentifier) => ({ itemIdentifier })) };
}

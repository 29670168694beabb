// The path of every publish and cancel, however it came in: drop what repeats an id, collapse the events of a key, write,
// and count.
import assert from "node:assert";
import { emitMetrics } from "../aws/metrics.js";
import { isThrottled } from "../aws/retries.js";
import { throttlingAdvice } from "../policies/ceilings.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { groupBy, inParallel } from "../support/collections.js";
import { DebounceForError, quote, summarize } from "../support/errors.js";
import { collapse, type Numbered } from "./collapse.js";
import { type CancelCommand, type Command, jobAndRunKeyOf, type PublishCommand } from "./command.js";
import { covers, findRepeats, rememberOwnIds } from "./repeats.js";
import { storeWrites } from "./store-writes.js";

export type CommandResult<Outcome = PublishOutcome | "cancelled"> = { command: Command } & (
  | { outcome: Outcome; isCollapsed: boolean }
  | { error: DebounceForError }
);

/** Returns a result for each command, in their order. It never rejects. */
export function runCommands(commands: readonly PublishCommand[]): Promise<CommandResult<PublishOutcome>[]>;
export function runCommands(commands: readonly Command[]): Promise<CommandResult[]>;
export async function runCommands(commands: readonly Command[]): Promise<CommandResult[]> {
  const results: CommandResult[] = new Array(commands.length);
  const failuresByRun = new Map<string, DebounceForError>();
  const madeCancels: Numbered<CancelCommand>[] = [];
  const fail = ({ index, command }: Numbered<Command>, error: DebounceForError) => {
    results[index] = { command, error };
    failuresByRun.set(jobAndRunKeyOf(command), error);
  };

  for (const stage of stagesOf(commands)) {
    const publishes: Numbered<PublishCommand>[] = [];
    const cancels: Numbered<CancelCommand>[] = [];
    for (const { index, command } of stage) {
      // A command that failed will be sent again. If a later one of its key took effect now, their order would be lost.
      const earlierFailure = failuresByRun.get(jobAndRunKeyOf(command));
      if (earlierFailure) fail({ index, command }, earlierFailure);
      else if (command.type === "cancel") cancels.push({ index, command });
      else publishes.push({ index, command });
    }

    const cancelled = madeCancels.map(({ command }) => command);
    for (const { index, command, ...result } of await runPublishes(publishes, cancelled)) {
      if ("outcome" in result) {
        results[index] = { command, ...result };
        continue;
      }
      const error = failureOf(command, result.error);
      fail({ index, command }, error);
      // An earlier cancel of its key fails too, so that both are sent again. If only the publish were, its remembered id
      // could make it a duplicate, although the cancel has removed its event.
      const undoing =
        command.ownId === undefined ? [] : madeCancels.filter((cancel) => covers(cancel.command, command));
      for (const cancel of undoing) fail(cancel, error);
    }

    await inParallel(cancels, async ({ index, command }) => {
      try {
        madeCancels.push({ index, command });
        await command.apply(command.backend, command.cancels, command.sent);
        results[index] = { command, outcome: "cancelled", isCollapsed: false };
      } catch (error) {
        fail({ index, command }, failureOf(command, error));
      }
    });
  }
  countPublishes(results);
  return results;
}

type WriteResult = { outcome: PublishOutcome; isCollapsed: boolean } | { error: unknown };

async function runPublishes(publishes: Numbered<PublishCommand>[], cancels: CancelCommand[]) {
  const commands = publishes.map(({ command }) => command);
  const repeats = await findRepeats(commands, cancels);
  const results = new Map<PublishCommand, WriteResult>();
  const toWrite = publishes.filter(({ command }) => !repeats.has(command));
  const writes = collapse(toWrite);
  const storedByWrite = await storeWrites(writes);
  for (const write of writes) {
    const stored = storedByWrite.get(write);
    assert(stored, "every write has a result");
    results.set(write.command, { isCollapsed: false, ...stored });
    for (const { command, outcome } of write.collapsed) {
      const isAccepted = "outcome" in stored && stored.outcome === "accepted";
      results.set(command, { isCollapsed: true, ...stored, ...(isAccepted && { outcome }) });
    }
  }

  const published = toWrite.flatMap(({ command }) => {
    const result = results.get(command);
    return result && "outcome" in result ? { command, outcome: result.outcome } : [];
  });
  for (const [command, error] of await rememberOwnIds(published)) results.set(command, { error });

  return publishes.map(({ index, command }) => {
    const repeat = repeats.get(command);
    const cause = repeat && "sameAs" in repeat ? results.get(repeat.sameAs) : repeat;
    const asRepeat: WriteResult = cause && "error" in cause ? cause : { outcome: "duplicate", isCollapsed: false };
    return { index, command, ...(results.get(command) ?? asRepeat) };
  });
}

/**
 * Splits the commands into stages, which run one after another. A key's commands move on to the next stage wherever
 * they go from publishes to cancels or back. So even stages hold publishes, and odd ones hold cancels.
 */
function stagesOf(commands: readonly Command[]): Numbered<Command>[][] {
  const stages: Numbered<Command>[][] = [];
  const lastStageByRun = new Map<string, number>();
  for (const [index, command] of commands.entries()) {
    const lastStage = lastStageByRun.get(jobAndRunKeyOf(command)) ?? 0;
    const fitsLastStage = (lastStage % 2 === 1) === (command.type === "cancel");
    const stage = fitsLastStage ? lastStage : lastStage + 1;
    lastStageByRun.set(jobAndRunKeyOf(command), stage);
    while (stages.length <= stage) stages.push([]);
    stages[stage]?.push({ index, command });
  }
  return stages;
}

/** An event that is replaced later is counted by the consumer, which sees how many events its run stands for. */
function countPublishes(results: CommandResult[]): void {
  const published = results.flatMap(({ command, ...result }) =>
    "outcome" in result && result.outcome !== "cancelled" ? [{ command, outcome: result.outcome }] : [],
  );
  for (const ofJob of groupBy(published, ({ command }) => command.backend.job.name)) {
    const { backend } = ofJob[0].command;
    const howMany = (outcome: PublishOutcome) => ofJob.filter((result) => result.outcome === outcome).length;
    emitMetrics(backend, { published: ofJob.length, debounced: howMany("outdated"), duplicates: howMany("duplicate") });
    if (!backend.runtime.onStep) continue;
    for (const alike of groupBy(ofJob, ({ command, outcome }) => `${outcome} ${command.runKey}`)) {
      const [{ command, outcome }] = alike;
      const step = { type: "published", outcome, events: alike.length } as const;
      backend.runtime.onStep({ job: backend.job.name, key: command.runKey, ...step });
    }
  }
}

function failureOf({ backend, type }: Command, cause: unknown): DebounceForError {
  const { name, message } = summarize(cause);
  const [what, again] = type === "cancel" ? ["cancelling", "Cancel"] : ["publishing", "Publish"];
  const advice = isThrottled(cause) ? ` ${throttlingAdvice(backend.job)}` : "";
  return new DebounceForError(
    "PUBLISH_FAILED",
    `Job ${quote(backend.job.name)}: ${what} failed (${name}: ${message}). The event may or may not run. ${again} it again.${advice}`,
    { cause },
  );
}

import { emitMetrics } from "../aws/metrics.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { groupBy, inParallel } from "../support/collections.js";
import { DebounceForError, quote, summarize } from "../support/errors.js";
import { collapse, type Numbered } from "./collapse.js";
import type { CancelCommand, Command, PublishCommand } from "./command.js";
import { type Stored, storeWrites } from "./store-writes.js";

export type CommandResult<Result = PublishOutcome | "cancelled"> = { command: Command } & (
  | { outcome: Result; isCollapsed: boolean }
  | { error: DebounceForError }
);

/** The path of every publish: collapse, write, count. Returns a result for each command, in their order. */
export function runCommands(commands: readonly PublishCommand[]): Promise<CommandResult<PublishOutcome>[]>;
export function runCommands(commands: readonly Command[]): Promise<CommandResult[]>;
export async function runCommands(commands: readonly Command[]): Promise<CommandResult[]> {
  const results: CommandResult[] = new Array(commands.length);
  const failures = new Map<string, DebounceForError>();
  const fail = (index: number, error: DebounceForError) => {
    results[index] = { command: commands[index] as Command, error };
    failures.set(idOf(commands[index] as Command), error);
  };

  for (const stage of stagesOf(commands)) {
    const publishes: Numbered<PublishCommand>[] = [];
    const cancels: Numbered<CancelCommand>[] = [];
    for (const { index, command } of stage) {
      // What has failed will be sent again, and must not pass this then.
      const earlier = failures.get(idOf(command));
      if (earlier) fail(index, earlier);
      else if (command.json === undefined) cancels.push({ index, command });
      else publishes.push({ index, command });
    }

    const writes = collapse(publishes);
    const written = await storeWrites(writes);
    for (const write of writes) {
      const stored = written.get(write) as Stored;
      const failure = "error" in stored && publishFailed(write.command, stored.error);
      for (const { index, outcome } of [{ index: write.index, outcome: "accepted" as const }, ...write.others]) {
        if (failure) fail(index, failure);
        else if ("outcome" in stored) {
          const own = stored.outcome === "accepted" ? outcome : stored.outcome;
          results[index] = { command: commands[index] as Command, outcome: own, isCollapsed: index !== write.index };
        }
      }
    }
    await inParallel(cancels, ({ index, command }) =>
      command.apply(command.backend, command.cancels, command.sent).then(
        () => (results[index] = { command, outcome: "cancelled", isCollapsed: false }),
        (error) => fail(index, publishFailed(command, error)),
      ),
    );
  }
  count(results);
  return results;
}

const idOf = ({ backend, runKey }: Command): string => `${backend.job.name} ${runKey}`;

/** Wherever a key goes from publishes to cancels or back, its commands move on to the next stage. */
function stagesOf(commands: readonly Command[]): Numbered<Command>[][] {
  const stages: Numbered<Command>[][] = [];
  const latest = new Map<string, number>();
  for (const [index, command] of commands.entries()) {
    const before = latest.get(idOf(command)) ?? 0;
    const stage = before + (before % 2 === Number(command.json === undefined) ? 0 : 1);
    latest.set(idOf(command), stage);
    while (stages.length <= stage) stages.push([]);
    stages[stage]?.push({ index, command });
  }
  return stages;
}

/** An event that is replaced later is counted by the consumer, which sees how many its run stands for. */
function count(results: CommandResult[]): void {
  const published = results.filter((result) => "outcome" in result).filter(({ outcome }) => outcome !== "cancelled");
  for (const ofJob of groupBy(published, ({ command }) => command.backend.job.name)) {
    const { backend } = ofJob[0].command;
    const howMany = (outcome: PublishOutcome) => ofJob.filter((result) => result.outcome === outcome).length;
    emitMetrics(backend, { published: ofJob.length, debounced: howMany("outdated"), duplicates: howMany("duplicate") });
    if (!backend.runtime.onStep) continue;
    for (const alike of groupBy(ofJob, ({ command, outcome }) => `${outcome} ${command.runKey}`)) {
      const [{ command, outcome }] = alike;
      const step = { type: "published", outcome: outcome as PublishOutcome, events: alike.length } as const;
      backend.runtime.onStep({ job: backend.job.name, key: command.runKey, ...step });
    }
  }
}

function publishFailed({ backend, json }: Command, cause: unknown): DebounceForError {
  const { name, message } = summarize(cause);
  const [what, again] = json === undefined ? ["cancelling", "Cancel"] : ["publishing", "Publish"];
  return new DebounceForError(
    "PUBLISH_FAILED",
    `Job ${quote(backend.job.name)}: ${what} failed (${name}: ${message}). The event may or may not run. ${again} it again.`,
    { cause },
  );
}

// Finds the publishes that repeat an earlier one, and remembers the user's own ids for a day. An id is remembered only
// once its event is stored, so a publisher that dies in between can cause a repeat, and never a loss.

import type { Backend } from "../aws/backend.js";
import { all } from "../aws/expression.js";
import { ownIdKey } from "../format/address.js";
import { FORMAT, hasExpired, type OwnIdRow, ttlAt } from "../format/rows.js";
import { rulesOf } from "../policies/index.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { groupBy, inParallel } from "../support/collections.js";
import { defined } from "../support/defined.js";
import { type CancelCommand, eventIdOfCommand, jobAndKeyOf, jobAndRunKeyOf, type PublishCommand } from "./command.js";

/** A day, and time for the publish to resolve and for the clocks to differ. */
const REMEMBERED_MS = 86_400_000 + 60_000;

/**
 * `remembered`  Its id was published before this call.
 * `sameAs`      An earlier command of this call has its id. It is a duplicate if that one is published.
 * `error`       The ids of its job could not be looked up. No event of that job is stored then, since any of them could
 *               replace one that is later found to be a repeat.
 */
export type Repeat = { remembered: true } | { sameAs: PublishCommand } | { error: unknown };

/** `cancels` are those that this call has made before these publishes. */
export async function findRepeats(commands: PublishCommand[], cancels: CancelCommand[]) {
  const { rows, errorsByJob } = await readRows(commands);
  const repeats = new Map<PublishCommand, Repeat>();
  const firstById = new Map<string | undefined, PublishCommand>();
  const replacedKeys = new Set<string>();

  function mustStoreAgain(command: PublishCommand, { originId, wasOutdated }: OwnIdRow): boolean {
    // Whoever repeats a publish repeats the cancel before it, which has just dropped the first one's event.
    if (cancels.some((cancel) => covers(cancel, command))) return true;
    if (originId === undefined || originId !== command.originId) return false;
    // The same record has come again, with an earlier event that would replace this one. Or this one was outdated, as an
    // outbox's row is until the database's clock has caught up.
    return replacedKeys.has(jobAndKeyOf(command)) || wasOutdated === true;
  }

  for (const command of commands) {
    const { job } = command.backend;
    const id = eventIdOfCommand(command);
    const row = command.ownId === undefined ? undefined : rows.get(rowKeyOf(command).pk);
    const sameAs = id === undefined ? undefined : firstById.get(id);
    if (errorsByJob.has(job.name)) repeats.set(command, { error: errorsByJob.get(job.name) });
    else if (sameAs) repeats.set(command, { sameAs });
    else if (row && !mustStoreAgain(command, row)) repeats.set(command, { remembered: true });
    else {
      firstById.set(id, command);
      if (rulesOf(job).keeps === "last") replacedKeys.add(jobAndKeyOf(command));
    }
  }
  return repeats;
}

/** Whether the cancel would drop the event of that publish. */
export function covers(cancel: CancelCommand, publish: PublishCommand): boolean {
  return jobAndRunKeyOf(cancel) === jobAndRunKeyOf(publish) && (cancel.cancels.key ?? publish.key) === publish.key;
}

async function readRows(commands: PublishCommand[]) {
  const rows = new Map<string, OwnIdRow>();
  const errorsByJob = new Map<string, unknown>();
  const withOwnId = commands.filter(({ ownId }) => ownId !== undefined);
  for (const ofJob of groupBy(withOwnId, ({ backend }) => backend.job.name)) {
    const { table, runtime, job } = ofJob[0].backend;
    const read = async (wanted: PublishCommand[]) => {
      const keys = groupBy(wanted.map(rowKeyOf), ({ pk }) => pk).map(([key]) => key);
      const found = await table.getMany<OwnIdRow>(keys).catch((error) => void errorsByJob.set(job.name, error));
      for (const row of found ?? []) if (!hasExpired(row, runtime.clock.now())) rows.set(row.pk, row);
    };
    await read(ofJob);
    // The rows are not read at one moment. If another publish is remembering these ids, a key's last can be found and an
    // earlier one missed, whose event would then replace the last. That one was written first, so it is there by now.
    const missed = missingBeforeFound(ofJob, (command) => rows.has(rowKeyOf(command).pk));
    if (missed.length > 0) await read(missed);
  }
  return { rows, errorsByJob };
}

/** The commands that were not found, although a later one of their key was. */
function missingBeforeFound(commands: PublishCommand[], isFound: (command: PublishCommand) => boolean) {
  return groupBy(commands, jobAndKeyOf).flatMap((ofKey) =>
    ofKey.slice(0, ofKey.findLastIndex(isFound) + 1).filter((command) => !isFound(command)),
  );
}

export interface Published {
  command: PublishCommand;
  outcome: PublishOutcome;
}

/** Returns the error for each command whose id could not be remembered. Such a command must be published again. */
export async function rememberOwnIds(published: Published[]): Promise<Map<PublishCommand, unknown>> {
  const errors = new Map<PublishCommand, unknown>();
  const remember = ({ command, outcome }: Published) =>
    writeRow(command.backend, command, outcome).catch((error) => errors.set(command, error));
  const byKey = groupBy(published, ({ command }) => jobAndKeyOf(command));
  const hasOwnId = ({ command }: Published) => command.ownId !== undefined;

  // A key's last event is remembered last, and fails with any other. Otherwise an earlier one could come again alone, and replace it.
  await inParallel(byKey.flatMap((ofKey) => ofKey.slice(0, -1)).filter(hasOwnId), remember);
  await inParallel(byKey, async (ofKey) => {
    const last = defined(ofKey.at(-1), "no group is empty");
    const failed = ofKey.find(({ command }) => errors.has(command));
    if (failed) errors.set(last.command, errors.get(failed.command));
    else if (hasOwnId(last)) await remember(last);
  });
  return errors;
}

function writeRow({ table, runtime }: Backend, command: PublishCommand, outcome: PublishOutcome) {
  const ttl = ttlAt(runtime.clock.now() + REMEMBERED_MS);
  const set = { format: FORMAT, originId: command.originId, wasOutdated: outcome === "outdated" || undefined, ttl };
  return table.update<OwnIdRow>(rowKeyOf(command), { set }, all());
}

const rowKeyOf = ({ backend, ownId = "" }: PublishCommand) => ownIdKey(backend.job.name, ownId);

import { rulesOf } from "../policies/index.js";
import { isOlder } from "../policies/order.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { groupBy } from "../support/collections.js";
import { orderOfCommand, type PublishCommand } from "./command.js";

/** A command, with its place in the caller's list. */
export interface Numbered<CommandFields> {
  index: number;
  command: CommandFields;
}

/** One write, which stands for some commands of one key. */
export interface Write extends Numbered<PublishCommand> {
  /** How many events the written one stands for. */
  count: number;
  /** What the other commands' outcomes are if the write is accepted. If it is not, they share its fate. */
  others: (Numbered<PublishCommand> & { outcome: PublishOutcome })[];
}

/** Leaves the writes that decide what publishing the commands one by one would leave. They keep their order. */
export function collapse(commands: readonly Numbered<PublishCommand>[]): Write[] {
  const singles = commands.map((numbered): Write => ({ ...numbered, count: 1, others: [] }));
  return groupBy(singles, collapseKeyOf)
    .map((alike) => alike.reduce(absorb))
    .sort((a, b) => a.index - b.index);
}

/** Offers collapse only where the one that is left does not depend on what the row holds. */
function collapseKeyOf({ index, command }: Write): string {
  const { backend, runKey, key } = command;
  const { keeps } = rulesOf(backend.job);
  if (keeps === "every") return String(index);
  const order = orderOfCommand(command);
  return JSON.stringify([backend.job.name, runKey, key, keeps === "first" ? order : Object.keys(order)[0]]);
}

function absorb(write: Write, next: Write): Write {
  const { others } = write;
  if (rulesOf(write.command.backend.job).keeps === "first") {
    others.push({ index: next.index, command: next.command, outcome: "duplicate" });
    return write;
  }
  if (isOlder(orderOfCommand(next.command), orderOfCommand(write.command))) {
    others.push({ index: next.index, command: next.command, outcome: "outdated" });
    return write;
  }
  others.push({ index: write.index, command: write.command, outcome: "accepted" });
  return { ...next, count: write.count + 1, others };
}

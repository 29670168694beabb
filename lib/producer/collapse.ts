import { rulesOf } from "../policies/index.js";
import { isOlder } from "../policies/order.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { groupBy } from "../support/collections.js";
import { orderOfCommand, type PublishCommand } from "./command.js";

/** A command, with its index in the caller's list. */
export interface Numbered<CommandFields> {
  index: number;
  command: CommandFields;
}

/** One write, which stands for some commands of one key. */
export interface Write extends Numbered<PublishCommand> {
  /** How many events the written one stands for. */
  count: number;
  /** The commands that need no write of their own, each with its outcome if this write is accepted. If not, they have this write's. */
  collapsed: (Numbered<PublishCommand> & { outcome: PublishOutcome })[];
}

/** Returns the fewest writes that leave the table as publishing the commands one by one would. They keep their order. */
export function collapse(commands: readonly Numbered<PublishCommand>[]): Write[] {
  const singles = commands.map((numbered): Write => ({ ...numbered, count: 1, collapsed: [] }));
  return groupBy(singles, collapseKeyOf)
    .map((alike) => alike.reduce(absorb))
    .sort((a, b) => a.index - b.index);
}

/** Commands with the same collapse key become one. They share a key only if the winner can be chosen without reading the table. */
function collapseKeyOf({ index, command }: Write): string {
  const { backend, runKey, key } = command;
  const { keeps } = rulesOf(backend.job);
  if (keeps === "every") return String(index);
  const order = orderOfCommand(command);
  return JSON.stringify([backend.job.name, runKey, key, keeps === "first" ? order : Object.keys(order)[0]]);
}

function absorb(write: Write, next: Write): Write {
  const { collapsed } = write;
  if (rulesOf(write.command.backend.job).keeps === "first") {
    collapsed.push({ index: next.index, command: next.command, outcome: "duplicate" });
    return write;
  }
  if (isOlder(orderOfCommand(next.command), orderOfCommand(write.command))) {
    collapsed.push({ index: next.index, command: next.command, outcome: "outdated" });
    return write;
  }
  collapsed.push({ index: write.index, command: write.command, outcome: "accepted" });
  return { ...next, count: write.count + 1, collapsed };
}

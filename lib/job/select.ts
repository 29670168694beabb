// How a caller names the events of a key, to cancel, flush or inspect them.
import * as v from "valibot";
import { checkOptions, only } from "../support/check-options.js";
import { invalidArgument, quote } from "../support/errors.js";
import { isExactNumber } from "./read-event.js";
import type { JobSettings } from "./settings.js";

/** A key, as the job's `key` returns it. */
export type Key = string | number;

export interface KeyOptions {
  /**
   * For a batch job with `groupBy`: the group that the key is in.
   * @default the job has one set
   */
  group?: Key;
}

/** In a batch job the key names one item of its group's set, and no key names the whole set. */
export interface Selector {
  key: string | undefined;
  group: string | undefined;
}

export const keySchema = v.custom<Key>(
  (key) => typeof key === "string" || isExactNumber(key),
  "a string or a number up to 2^53",
);

export function selectorOf(caller: string, { name, policy, has }: JobSettings, given: unknown, group?: Key): Selector {
  const { key } = checkOptions(caller, only({ key: v.optional(keySchema) }), { key: given });
  const refuse = (problem: string) => invalidArgument(`${caller}: job ${quote(name)} ${problem}`);
  if (policy.kind !== "batch") {
    if (has?.key && key === undefined) throw refuse("has keys. Pass one.");
    if (group !== undefined) throw refuse("is not a batch, so it has no groups. Give only the key.");
  } else {
    if (policy.keep && key !== undefined) throw refuse("keeps every event, so it has no keys. Give only the group.");
    if (has?.groupBy && group === undefined) throw refuse("has a set for each group. Say which with --group (group).");
  }
  return { key: key?.toString(), group: group?.toString() };
}

export interface CancelOptions extends KeyOptions {
  /**
   * For a batch job, in place of a key: drops every event of the group.
   * @default false
   */
  all?: boolean;
}

/** A forgotten key must not drop a whole set. */
export function cancelSelector(job: JobSettings, key: unknown, options: unknown): Selector {
  const schema = only({ group: v.optional(keySchema), all: v.optional(v.boolean("true or false")) });
  const { group, all } = checkOptions("cancel", schema, options);
  const selector = selectorOf("cancel", job, key, group);
  const isWholeSet = job.policy.kind === "batch" && selector.key === undefined;
  if (isWholeSet && !all) {
    const one = job.has?.key === false ? "" : "the key of one event, or ";
    throw invalidArgument(`Job ${quote(job.name)} is a batch. Give ${one}--all (all: true) to drop the whole set.`);
  }
  if (all && !isWholeSet)
    throw invalidArgument("--all (all: true) is for a batch job, in place of a key. Leave it out.");
  return selector;
}

import { invalidArgument, quote } from "../../support/errors.js";
import type { ReplayOptions } from "../options.js";

export interface Columns {
  time: string;
  /** Null if all events have one key. */
  key: string | null;
}

/** Best first. They see only a name's letters and digits, in lower case: Athena and PostgreSQL keep no capitals. */
const USUAL_NAMES = {
  time: [
    /^(timestamp|datetime|eventtime(stamp)?)(utc|ms|s)?$/,
    /^(time|ts|t|at|when|epoch)(utc|ms|s)?$/,
    /(timestamp|time|(?<!up|candi)date|edat|edts|eventts|created|updated|modified)(utc|ms)?$/,
    /(at|ts|time)(utc|ms|s)?$/,
  ],
  key: [/^(debounce|event|job)?key$/, /(key|sku|id)(?<!paid|valid|void|android|hybrid|^bid|^mid|^grid)$/, /^/],
};
/** These differ for every event or say nothing of its subject, so a guess at one would give a wrong result. */
const NOT_A_KEY = /^(message|msg|level)$|(request|event|message|trace|span|correlation)id$/;

export const bare = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

export function candidatesFor(role: "time" | "key", names: string[], chosen: string | undefined): string[] {
  const tests: ((name: string) => boolean)[] =
    chosen === undefined
      ? USUAL_NAMES[role].map((pattern) => (name) => pattern.test(bare(name)))
      : [(name) => name === chosen, (name) => bare(name) !== "" && bare(name) === bare(chosen)];
  return tests.map((test) => names.filter(test)).find((found) => found.length > 0) ?? [];
}

/** Guesses only where one column fits, and otherwise asks. */
export function chooseColumns(names: string[], options: ReplayOptions): Columns {
  function theOne(role: "time" | "key", among: string[], chosen: string | undefined): string {
    const candidates = candidatesFor(role, among, chosen);
    const [first, second] = candidates;
    if (first !== undefined && second === undefined) return first;
    if (first !== undefined && first === second) {
      throw invalidArgument(`Two columns are called ${quote(first)}. Rename the one that does not hold the ${role}.`);
    }
    const wanted = chosen === undefined ? `has a usual name for the ${role}` : `is called ${quote(chosen)}`;
    const problem = second
      ? `The ${role} could be in any of the columns ${list(candidates)}.`
      : `No column ${wanted}. The columns are ${list(names)}.`;
    const otherwise = role === "key" ? ", or use --no-key if the job has one key" : "";
    throw invalidArgument(`${problem} Name one with --${role}${otherwise}.`);
  }

  const time = theOne("time", names, options.time);
  const others = names.filter((name) => name !== time && name !== "");
  if (options.key === false || (options.key === undefined && others.length === 0)) return { time, key: null };
  const likely = others.filter((name) => !name.startsWith("@") && !NOT_A_KEY.test(bare(name)));
  return { time, key: theOne("key", options.key === undefined ? likely : names, options.key) };
}

function list(names: string[]): string {
  return names.slice(0, 20).map(quote).join(", ") + (names.length > 20 ? ", …" : "");
}

import { invalidArgument, quote } from "../../support/errors.js";
import type { ReplayOptions } from "../options.js";

export interface Columns {
  time: string;
  /** Null if all events have one key. */
  key: string | null;
}

/** Best first. They are matched against a name's words, so `@timestamp`, `Created At` and `product_id` all count. */
const TIME_NAMES = [
  /^(time ?stamp|date ?time|event time( ?stamp)?)( (utc|ms|s))?$/,
  /^(time|ts|t|at|when|epoch)( (utc|ms|s))?$/,
  /(^| )(time ?stamp|time|ts|at|date|created|updated|modified)( (utc|ms|s))?$/,
];
const KEY_NAMES = [/^((debounce|event|job) )?key$/, /(^| )(key|id|uuid|sku)$/, /./];
/** These differ for every event or say nothing of its subject, so a guess at one would give a wrong result. */
const NOT_A_KEY = /^@|^(message|msg|level)$|(^| )(request|event|message|trace|span|correlation) ?id$/;

export function timeCandidates(names: string[], chosen: string | undefined): string[] {
  return chosen === undefined ? firstMatches(names, TIME_NAMES) : named(names, chosen);
}

/** Guesses only where one column fits, and otherwise asks. */
export function chooseColumns(names: string[], options: Pick<ReplayOptions, "time" | "key">): Columns {
  const time = theOne("time", timeCandidates(names, options.time), names, options.time);
  const others = names.filter((name) => name !== time && name !== "");
  if (options.key === false || (options.key === undefined && others.length === 0)) return { time, key: null };
  if (options.key !== undefined) return { time, key: theOne("key", named(names, options.key), names, options.key) };

  const likely = others.filter((name) => !NOT_A_KEY.test(name) && !NOT_A_KEY.test(wordsOf(name)));
  return { time, key: theOne("key", firstMatches(likely, KEY_NAMES), names, undefined) };
}

function theOne(role: "time" | "key", candidates: string[], names: string[], chosen: string | undefined): string {
  const [first, second] = candidates;
  if (first !== undefined && second === undefined) return first;
  if (first !== undefined && first === second) {
    throw invalidArgument(`Two columns are called ${quote(first)}. Rename the one that does not hold the ${role}.`);
  }
  const problem =
    second !== undefined
      ? `The ${role} could be in any of the columns ${list(candidates)}.`
      : `No column ${chosen === undefined ? `has a usual name for the ${role}` : `is called ${quote(chosen)}`}. The columns are ${list(names)}.`;
  throw invalidArgument(
    `${problem} Name one with --${role}${role === "key" ? ", or use --no-key if the job has one key" : ""}.`,
  );
}

function named(names: string[], chosen: string): string[] {
  const exact = names.filter((name) => name === chosen);
  const words = wordsOf(chosen).replaceAll(" ", "");
  return exact.length > 0 || !words ? exact : names.filter((name) => wordsOf(name).replaceAll(" ", "") === words);
}

function firstMatches(names: string[], patterns: RegExp[]): string[] {
  const matches = patterns.map((pattern) => names.filter((name) => pattern.test(wordsOf(name))));
  return matches.find((found) => found.length > 0) ?? [];
}

function wordsOf(name: string): string {
  const words = name.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").match(/[\p{L}\p{N}]+/gu) ?? [];
  return words.join(" ").toLowerCase();
}

function list(names: string[]): string {
  return names.slice(0, 20).map(quote).join(", ") + (names.length > 20 ? ", …" : "");
}

import { DebounceForError, invalidArgument } from "../../support/errors.js";
import type { ReplayOptions } from "../options.js";
import { BadRow } from "./bad-row.js";
import type { Collector } from "./collector.js";
import { chooseColumns } from "./columns.js";
import { LONGEST_TEXT } from "./text.js";

type Path = string[];

/** The fields are chosen from this many records, since the first may lack one. */
const SAMPLE_SIZE = 50;

/** `pieces` yields all the text, and `opening` is its first lines. */
export async function readJsonLines(
  opening: string,
  pieces: AsyncIterable<string>,
  into: Collector,
  options: ReplayOptions,
) {
  const take = recordTaker(opening.trim().split("\n", SAMPLE_SIZE).map(parseLine), into, options);
  let number = 0;
  for await (const piece of pieces) {
    for (const line of piece.slice(0, -1).split("\n")) {
      number++;
      const text = line.trim();
      try {
        if (text) take(parseLine(text));
      } catch (error) {
        into.reject(`Line ${number}`, error);
      }
    }
  }
}

/** The Logs Insights console exports JSON as one list. */
export async function readJsonList(pieces: AsyncIterable<string>, into: Collector, options: ReplayOptions) {
  let text = "";
  for await (const piece of pieces) {
    text += piece;
    if (text.length > LONGEST_TEXT)
      throw invalidArgument("The JSON list is over 64 MB. Make it JSON Lines: jq -c '.[]'");
  }
  const records = parseList(text);
  const take = recordTaker(records.slice(0, SAMPLE_SIZE), into, options);
  records.forEach((record, index) => {
    try {
      take(record);
    } catch (error) {
      into.reject(`Item ${index + 1}`, error);
    }
  });
}

/** Returns undefined for a line that is not JSON. */
function parseLine(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

function parseList(text: string): unknown[] {
  try {
    return JSON.parse(text);
  } catch (cause) {
    const problem = `The log starts like a JSON list, but is not one (${(cause as Error).message}).`;
    throw new DebounceForError("INVALID_RECORD", `${problem} Mend it, or write one object to a line.`, { cause });
  }
}

function recordTaker(sample: unknown[], into: Collector, options: ReplayOptions): (record: unknown) => void {
  let paths: { time: Path; key: Path } | undefined;
  function choose(records: unknown[]) {
    const leaves = records.filter(isObject).flatMap((record) => leavesOf(record, []));
    const fields = new Map(leaves.map((path) => [path.join("."), path]));
    into.columns = chooseColumns([...fields.keys()], options);
    const { time, key } = into.columns;
    return { time: fields.get(time) ?? [], key: fields.get(key ?? time) ?? [] };
  }
  return (record) => {
    if (record === undefined)
      throw new BadRow("it is not valid JSON. Write one whole object to a line, as jq -c does.");
    if (!isObject(record)) throw new BadRow('it is not an object. Write an event as {"time": …, "key": …}.');
    paths ??= choose([...sample, record]);
    into.add(valueAt(record, paths.time), valueAt(record, paths.key));
  };
}

function leavesOf(value: unknown, path: Path): Path[] {
  if (!isObject(value) || path.length >= 8) return [path];
  return Object.entries(value).flatMap(([name, child]) => leavesOf(child, [...path, name]));
}

function valueAt(record: unknown, path: Path): unknown {
  return path.reduce((value, name) => (isObject(value) ? value[name] : undefined), record);
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

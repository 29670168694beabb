import { DebounceForError, invalidArgument, quote } from "../../support/errors.js";
import type { ReplayOptions } from "../options.js";
import { Collector, type EventLog } from "./collector.js";
import { readCsv } from "./csv.js";
import { readJsonDocument, readJsonLines } from "./json.js";
import { type TextSource, withLines } from "./text.js";

export interface ReplayEvent {
  /** Read like a time in a file. */
  time: Date | number | string;
  /** Required unless the option `key` is false. */
  key?: string | number;
}

/** The path of a log or a stream of its bytes, a list of those, or the events themselves. */
export type ReplaySource = TextSource | readonly TextSource[] | Iterable<ReplayEvent> | AsyncIterable<ReplayEvent>;

/** These tell the format and the columns. A header may stand below a title or comments. */
const OPENING_LINES = 50;
/** A list, a bracket alone on the first or second line, or a query's results. */
const JSON_DOCUMENT = /^\[\s*[[{\]]|^(?:.*\n)?[[{]\s*\n|^\{[^\n[]*"results": ?\[ ?\[/;

const isPathOrStream = (source: unknown): source is TextSource =>
  typeof source === "string" || Symbol.asyncIterator in Object(source);

export async function readLog(source: ReplaySource, options: ReplayOptions): Promise<EventLog> {
  const into = new Collector(options);
  const sources = Array.isArray(source) && source.every(isPathOrStream) ? [...new Set(source)] : [source];
  for (const [index, one] of sources.entries()) {
    if (sources.length > 1) into.origin = `${typeof one === "string" ? one : `Log ${index + 1}`}: `;
    await readSource(one, into).catch((error) => {
      if (!into.origin || !(error instanceof DebounceForError)) throw error;
      throw new DebounceForError(error.code, into.origin + error.message, { cause: error });
    });
  }
  return into.finish();
}

async function readSource(source: ReplaySource, into: Collector): Promise<void> {
  if (typeof source === "string") return readFile(source, into);
  if (!isPathOrStream(source) && !(Symbol.iterator in Object(source))) {
    throw invalidArgument(`replay got ${quote(source)} as a log. Pass a path, a stream or a list of { time, key }.`);
  }
  const items = (async function* () {
    yield* source as AsyncIterable<ReplayEvent & string>;
  })();
  let number = 0;
  for await (const item of items) {
    // Only what a stream yields tells whether it carries a file or events.
    if (++number === 1 && (typeof item === "string" || ArrayBuffer.isView(item))) {
      return await readFile(prepend(item, items), into);
    }
    const event: ReplayEvent | undefined = item;
    into.row(
      () => `Event ${number}`,
      () => into.add(event?.time, event?.key),
    );
  }
}

async function* prepend<Item>(first: Item, rest: AsyncIterable<Item>): AsyncGenerator<Item> {
  yield first;
  yield* rest;
}

/** The text tells the format, since a pipe has no name and a `.json` or `.log` file may hold any. */
function readFile(source: TextSource, into: Collector): Promise<void> {
  return withLines(source, into.options.encoding, async (lines) => {
    const opening: string[] = [];
    for (let next = await lines.next(); !next.done; next = await lines.next()) {
      if (opening.push(next.value) === OPENING_LINES) break;
    }
    const text = opening.join("\n").trim();
    if (JSON_DOCUMENT.test(text)) await readJsonDocument(opening, lines, into);
    // JSON Lines may start with a stray line, which is then a bad row like any other.
    else if (/^(.*\n)?\{/.test(text)) await readJsonLines(opening, lines, into);
    else if (text) await readCsv(opening, lines, into);
  });
}

import { createReadStream } from "node:fs";
import { invalidArgument, quote } from "../../support/errors.js";
import type { ReplayOptions } from "../options.js";
import { Collector, type EventLog } from "./collector.js";
import { HEADER_WITHIN_LINES, readCsv } from "./csv.js";
import { readJsonLines, readJsonList } from "./json.js";
import { readText } from "./text.js";

export interface ReplayEvent {
  /** Read like a time in a file. */
  time: Date | number | string;
  /** Required unless the option `key` is false. */
  key?: string | number;
}

/** The path of a log, a stream of its bytes, or the events themselves. */
export type ReplaySource =
  string | AsyncIterable<Uint8Array | string> | Iterable<ReplayEvent> | AsyncIterable<ReplayEvent>;

export async function readLog(source: ReplaySource, options: ReplayOptions): Promise<EventLog> {
  const into = new Collector(options);
  if (typeof source === "string") await readBytes(bytesOf(source), into, options);
  else if (Symbol.asyncIterator in Object(source)) await readStream(source as AsyncIterable<unknown>, into, options);
  else if (Symbol.iterator in Object(source)) await readEvents(source as Iterable<ReplayEvent>, into);
  else throw invalidArgument(`replay got ${quote(source)} as a log. Pass a path, a stream or a list of { time, key }.`);
  return into.finish();
}

async function* bytesOf(path: string): AsyncGenerator<Uint8Array> {
  try {
    yield* createReadStream(path);
  } catch (cause) {
    throw invalidArgument(
      `Cannot read ${quote(path)} (${(cause as Error).message}). Name a CSV or JSON Lines file.`,
      cause,
    );
  }
}

/** Only what a stream yields tells whether it carries a file or events. */
async function readStream(stream: AsyncIterable<unknown>, into: Collector, options: ReplayOptions) {
  const iterator = stream[Symbol.asyncIterator]();
  const { done, value } = await iterator.next();
  async function* all<Item>(): AsyncGenerator<Item> {
    if (!done) yield value as Item;
    yield* { [Symbol.asyncIterator]: () => iterator as AsyncIterator<Item> };
  }
  try {
    await (typeof value === "string" || ArrayBuffer.isView(value)
      ? readBytes(all(), into, options)
      : readEvents(all(), into));
  } finally {
    await iterator.return?.();
  }
}

async function readEvents(events: Iterable<ReplayEvent> | AsyncIterable<ReplayEvent>, into: Collector) {
  let number = 0;
  for await (const event of events) {
    number++;
    try {
      into.add(event?.time, event?.key);
    } catch (error) {
      into.reject(`Event ${number}`, error);
    }
  }
}

/** The text tells the format, since a pipe has no name and a `.json` or `.log` file may hold either. */
async function readBytes(bytes: AsyncIterable<Uint8Array | string>, into: Collector, options: ReplayOptions) {
  const pieces = readText(bytes, options.encoding);
  let opening = "";
  async function* all() {
    yield opening;
    yield* pieces;
  }
  try {
    while (opening.split("\n", HEADER_WITHIN_LINES + 1).length <= HEADER_WITHIN_LINES) {
      const { done, value } = await pieces.next();
      if (done) break;
      opening += value;
    }
    // JSON Lines may start with a stray line, which is then a bad row like any other.
    const firstTwo = opening.trim().split("\n", 2);
    if (/^\s*\[\s*[{\]]/.test(opening)) await readJsonList(all(), into, options);
    else if (firstTwo.some((line) => line.startsWith("{"))) await readJsonLines(opening, all(), into, options);
    else if (opening.trim()) await readCsv(opening, pieces, into, options);
  } finally {
    await pieces.return(undefined);
  }
}

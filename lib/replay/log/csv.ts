import { pipeline } from "node:stream/promises";
import { CsvError, Parser } from "csv-parse";
import { parse } from "csv-parse/sync";
import { DebounceForError, invalidArgument, quote } from "../../support/errors.js";
import type { ReplayOptions } from "../options.js";
import { BadRow } from "./bad-row.js";
import type { Collector } from "./collector.js";
import { chooseColumns, timeCandidates } from "./columns.js";
import { LONGEST_TEXT } from "./text.js";

/** How far down the header may stand, below a title or comments. */
export const HEADER_WITHIN_LINES = 50;
const DELIMITERS = [",", ";", "\t", "|"];

/** `opening` holds the first lines, and `rest` yields the others. */
export async function readCsv(opening: string, rest: AsyncIterable<string>, into: Collector, options: ReplayOptions) {
  const lines = opening.split("\n");
  const { line: headerLine, delimiter, names } = findHeader(lines.slice(0, HEADER_WITHIN_LINES), options);
  const columns = chooseColumns(names, options);
  into.columns = columns;
  const timeAt = names.indexOf(columns.time);
  const keyAt = columns.key === null ? timeAt : names.indexOf(columns.key);

  /** Up to the end of the last record. */
  let filledLines = 0;
  function take(cells: string[], line: number): void {
    const time = cells[timeAt];
    // Exports that were joined together repeat the header.
    if (time?.trim() === columns.time || (!time && cells.every((cell) => cell.trim() === ""))) return;
    try {
      if (cells.length > names.length && cells.slice(names.length).some(Boolean)) {
        const problem = `it has ${cells.length} cells, and the header has ${names.length}.`;
        throw new BadRow(`${problem} Put quotes around a value that holds ${quote(delimiter)}.`);
      }
      into.add(time, cells[keyAt]);
    } catch (error) {
      into.reject(`Line ${line - (cells.join().split("\n").length - 1)}`, error);
    }
  }

  // Records are taken as they are pushed, while `info` is still theirs. The options that tell a record's line copy
  // all of `info` for each, which doubles the time.
  class Reader extends Parser {
    override push(cells: string[] | null): boolean {
      if (cells === null || this.destroyed) return super.push(null);
      filledLines = this.info.lines - this.info.empty_lines;
      try {
        take(cells, headerLine + this.info.lines);
      } catch (error) {
        this.destroy(error as Error);
      }
      return true;
    }
  }
  // The parser is slow on rows of another length than its first, and a header often lacks the rows' last delimiter.
  async function* belowHeader() {
    yield lines.slice(headerLine).join("\n");
    yield* rest;
  }
  const format = { delimiter, record_delimiter: "\n", trim: true, skip_empty_lines: true, relax_column_count: true };
  await pipeline(belowHeader, new Reader({ ...format, max_record_size: LONGEST_TEXT }).resume()).catch((cause) => {
    if (!(cause instanceof CsvError)) throw cause;
    // A quote that is never closed is noticed only far below, so this names the line that its record starts on.
    const line = headerLine + filledLines + Number(cause.empty_lines) + 1;
    const mend = 'A value that holds a quote must stand in quotes, with its own doubled: "5"" pipe".';
    throw new DebounceForError("INVALID_RECORD", `Line ${line}: a quote is out of place or not closed. ${mend}`, {
      cause,
    });
  });
}

/** The header is the widest line that names a time column, and the delimiter is what splits it so. */
function findHeader(lines: string[], options: ReplayOptions) {
  const readings = lines.flatMap((line, index) =>
    DELIMITERS.map((delimiter) => ({ line: index + 1, delimiter, names: cellsOf(line, delimiter) })),
  );
  const widthOf = ({ names }: { names: string[] }) => names.filter(Boolean).length;
  const widestFirst = readings.filter(widthOf).sort((a, b) => widthOf(b) - widthOf(a));
  // A row of data can hold a word such as "updated", but it holds a time too.
  const headers = widestFirst.filter(({ names }) => !names.some((name) => /\d:\d\d|^\d{9}/.test(name)));
  const header = headers.find(({ names }) => timeCandidates(names, options.time).length > 0) ?? headers[0];
  const [widest] = widestFirst;
  if (header && widest && (widthOf(header) > 1 || widthOf(widest) === 1)) return header;
  throw invalidArgument(
    'The log has no header. Put a line above the rows that names their columns, such as "time,key".',
  );
}

function cellsOf(line: string, delimiter: string): string[] {
  const [cells = []] = parse(line.slice(0, 20_000), { delimiter, trim: true, skip_records_with_error: true });
  return cells.map((cell) => cell.trim());
}

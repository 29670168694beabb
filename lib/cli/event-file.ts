import { createReadStream } from "node:fs";
import { MAX_PAYLOAD_BYTES } from "../job/limits.js";
import { refuseRounded } from "../producer/requests.js";
import { DebounceForError, invalidArgument, quote } from "../support/errors.js";

export interface EventLine {
  /** From 1, as an editor counts. */
  line: number;
  json: string;
}

export interface FailedLine {
  line: number;
  code: string;
  message: string;
}

/** The whole file is checked before any of it is published, so it is held in memory. */
const MOST_BYTES = 100 * 1024 * 1024;
/** With this many, it is some other kind of file. */
const MOST_PROBLEMS = 100;

/** Returns the lines that are not blank. */
export async function readEventLines(file: string, encoding = "utf-8"): Promise<EventLine[]> {
  const text = decode(await readBytes(file), encoding);
  const lines = text.split(/\r\n?|\n/).map((json, index) => ({ line: index + 1, json: json.trim() }));
  return lines.filter(({ json }) => json !== "");
}

async function readBytes(file: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of file === "-" ? process.stdin : createReadStream(file)) {
      bytes += chunk.length;
      if (bytes > MOST_BYTES) break;
      chunks.push(chunk);
    }
  } catch (cause) {
    throw invalidArgument(`Cannot read ${quote(file)} (${(cause as Error).message}). Name a JSON Lines file.`, cause);
  }
  if (bytes > MOST_BYTES) throw invalidArgument("The file is over 100 MB. Split it, and publish the parts in order.");
  return Buffer.concat(chunks);
}

/** Strict, since a replaced character would be published as if it had been meant. */
function decode(bytes: Buffer, encoding: string): string {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    const mend = "Save it as UTF-8, or name its encoding, such as --encoding utf-16le for PowerShell's output.";
    throw invalidArgument(`The file cannot be read as ${quote(encoding)} text. ${mend}`, cause);
  }
}

/** Finds what can be found without the job's schema. No message quotes a payload. */
export function problemsOf(lines: EventLine[]): FailedLine[] {
  const problems: FailedLine[] = [];
  for (const line of lines) {
    const problem = problemOf(line);
    if (problem && problems.push(problem) === MOST_PROBLEMS) break;
  }
  return problems;
}

function problemOf({ line, json }: EventLine): FailedLine | undefined {
  try {
    refuseRounded(json);
    const bytes = Buffer.byteLength(JSON.stringify(JSON.parse(json)));
    // The line travels as it is written, so it may not be padded without bound either.
    if (bytes <= MAX_PAYLOAD_BYTES && Buffer.byteLength(json) <= 8 * MAX_PAYLOAD_BYTES) return undefined;
    const message = `The payload is over ${MAX_PAYLOAD_BYTES} bytes of JSON. Publish an id, and let the handler read the data.`;
    return { line, code: "PAYLOAD_TOO_LARGE", message };
  } catch (error) {
    const notJson = "The payload is not JSON. Write it whole on one line, with double quotes, as jq -c does.";
    return { line, code: "INVALID_PAYLOAD", message: error instanceof DebounceForError ? error.message : notJson };
  }
}

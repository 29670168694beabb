import { jsonOrText } from "../format/decode-message.js";
import { MAX_PAYLOAD_BYTES } from "../job/limits.js";
import { refuseRounded } from "../producer/requests.js";
import { withLines } from "../replay/log/text.js";
import { DebounceForError, invalidArgument } from "../support/errors.js";

export interface EventLine {
  /** From 1, as an editor counts. In a JSON list, the item's number. */
  line: number;
  json: string;
}

export interface FailedLine {
  line: number;
  code: string;
  message: string;
}

/** The whole file is checked before any of it is published, so it is held in memory. */
const MAX_BYTES = 100 * 1024 * 1024;
/** With this many, it is some other kind of file. */
const MAX_PROBLEMS = 100;

/** Returns the lines that are not blank, or the items of a file that is one JSON list. */
export async function readEvents(file: string, encoding?: string): Promise<{ lines: EventLine[]; isList: boolean }> {
  const lines: EventLine[] = [];
  await withLines(file === "-" ? process.stdin : file, encoding, async (texts) => {
    let [line, bytes] = [0, 0];
    for await (const text of texts) {
      line++;
      bytes += Buffer.byteLength(text) + 1;
      if (bytes > MAX_BYTES)
        throw invalidArgument("The file is over 100 MB. Split it, and publish the parts in order.");
      if (text.trim()) lines.push({ line, json: text.trim() });
    }
  });

  const first = lines[0]?.json ?? "";
  if (first === "{") {
    const fix = "Put a single payload on one line with jq -c, or take a list out of it with jq -c '.name[]'.";
    throw invalidArgument(`The file has a JSON object over several lines. ${fix}`);
  }
  if (!first.startsWith("[")) return { lines, isList: false };
  const text = lines.map(({ json }) => json).join("\n");
  const list = jsonOrText(text);
  if (Array.isArray(list)) {
    refuseRounded(text);
    return { lines: list.map((item, index) => ({ line: index + 1, json: JSON.stringify(item) })), isList: true };
  }
  if (Array.isArray(jsonOrText(first))) return { lines, isList: false };
  throw invalidArgument("The file starts like a JSON list, but is not valid JSON. jq . FILE shows where.");
}

/** Finds what can be found without the job's schema. No message quotes a payload. */
export function problemsOf(lines: EventLine[]): FailedLine[] {
  const problems: FailedLine[] = [];
  for (const line of lines) {
    const problem = problemOf(line);
    if (problem && problems.push(problem) === MAX_PROBLEMS) break;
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

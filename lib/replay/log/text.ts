import { invalidArgument, quote } from "../../support/errors.js";

/** The most text that is held at once: a line, a CSV record or a JSON list. */
export const LONGEST_TEXT = 64 * 1024 * 1024;

/** Yields text in pieces of whole lines, each line ended by "\n" whatever the file uses. */
export async function* readText(bytes: AsyncIterable<Uint8Array | string>, encoding = "utf-8"): AsyncGenerator<string> {
  const decode = decoderFor(encoding);
  let rest = "";
  for await (const chunk of bytes) {
    const text = typeof chunk === "string" ? chunk : decode(chunk);
    // A "\r" at the very end may be the first half of "\r\n".
    const end = 1 + Math.max(text.lastIndexOf("\n"), text.slice(0, -1).lastIndexOf("\r"));
    if (end > 0) yield unixLines(rest + text.slice(0, end));
    rest = end > 0 ? text.slice(end) : rest + text;
    if (rest.length > LONGEST_TEXT) throw invalidArgument("A line is longer than 64 MB. Write one event to a line.");
  }
  rest += decode();
  if (rest) yield unixLines(`${rest}\n`);
}

const unixLines = (text: string) => text.replace(/\r\n?/g, "\n");

/** Strict, since two keys that differ in a replaced character would become one. */
function decoderFor(encoding: string): (chunk?: Uint8Array) => string {
  let decoder: InstanceType<typeof TextDecoder>;
  try {
    decoder = new TextDecoder(encoding, { fatal: true });
  } catch (cause) {
    throw invalidArgument(`${quote(encoding)} is not an encoding. Use a name such as windows-1252 or utf-16le.`, cause);
  }
  return (chunk) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch (cause) {
      throw invalidArgument(
        `The log is not ${decoder.encoding} text. Unpack it or save it as "CSV UTF-8", or name its encoding: ` +
          "--encoding windows-1252 for Excel's plain CSV, --encoding utf-16le for PowerShell's output.",
        cause,
      );
    }
  };
}

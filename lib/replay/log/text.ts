import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { invalidArgument, quote } from "../../support/errors.js";

/** A path, or a stream of a file's bytes. */
export type TextSource = string | AsyncIterable<Uint8Array | string>;

/** The most text that is held at once: a line, a CSV record or a JSON document. */
export const MAX_TEXT_LENGTH = 64 * 1024 * 1024;

/** Gives `read` the lines, and closes the source however that ends. */
export async function withLines<Result>(
  source: TextSource,
  encoding: string | undefined,
  read: (lines: AsyncIterableIterator<string>) => Promise<Result>,
): Promise<Result> {
  const input = Readable.from(decode(source, encoding));
  try {
    return await read(createInterface({ input, crlfDelay: Infinity })[Symbol.asyncIterator]());
  } finally {
    input.removeAllListeners("error").on("error", () => {});
    input.destroy();
  }
}

async function* decode(source: TextSource, encoding = "utf-8"): AsyncGenerator<string> {
  let lineLength = 0;
  try {
    // Strict, since two keys that differ in a replaced character would become one.
    const decoder = new TextDecoder(encoding, { fatal: true });
    for await (const chunk of typeof source === "string" ? createReadStream(source) : source) {
      const text = typeof chunk === "string" ? chunk : decoder.decode(chunk, { stream: true });
      lineLength = /[\r\n]/.test(text) ? 0 : lineLength + text.length;
      if (lineLength > MAX_TEXT_LENGTH)
        throw invalidArgument("A line is longer than 64 MB. Write one event to a line.");
      // JSON's strings may hold these two, and newer releases of readline end a line at them.
      yield text.replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029");
    }
    yield decoder.decode();
  } catch (cause) {
    const { code, syscall, message } = Object(cause) as NodeJS.ErrnoException;
    if (syscall && typeof source === "string")
      throw invalidArgument(`Cannot read ${quote(source)} (${message}).`, cause);
    if (!code?.startsWith?.("ERR_ENCODING")) throw cause;
    const problem =
      code === "ERR_ENCODING_NOT_SUPPORTED"
        ? `${quote(encoding)} is not an encoding. Use`
        : `The file is not ${encoding} text. Unpack it or save it as UTF-8, or name its encoding:`;
    const names = "--encoding windows-1252 for Excel's plain CSV, --encoding utf-16le for PowerShell's output.";
    throw invalidArgument(`${problem} ${names}`, cause);
  }
}

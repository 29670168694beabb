import { jsonOrText } from "../format/decode-message.js";
import type { Delivered } from "../local/deliver.js";
import { withLines } from "../replay/log/text.js";
import { DebounceForError, invalidArgument } from "../support/errors.js";
import { EXIT, print } from "./output.js";
import { safeText } from "./text.js";
import { describeLog } from "./timeline.js";

interface Flags {
  secret?: string;
  encoding?: string;
  json?: boolean;
}

/** No invocation can be larger, whatever the spaces in it. */
const MAX_CHARACTERS = 6 * 1024 * 1024;

/** Gives a saved Lambda event to a source of the `dev` whose settings are loaded. */
export async function deliver(source: string, file: string, flags: Flags): Promise<void> {
  const port = Number(process.env.DEBOUNCE_FOR_DEV_PORT);
  if (!port) {
    const fix = "Load the settings that `debounce-for dev` prints. For a deployed source, use `aws lambda invoke`.";
    throw new DebounceForError("NOT_WIRED", `deliver reaches only a local run. ${fix}`);
  }
  const body = JSON.stringify({ source, event: await readEvent(file, flags.encoding), secret: flags.secret });
  const response = await fetch(`http://127.0.0.1:${port}/deliver`, { method: "PUT", body });
  const result = (await response.json()) as Delivered & { message: string };
  if (!response.ok) throw invalidArgument(result.message);

  const { reply, problems } = result;
  const http = reply && "statusCode" in reply ? reply : undefined;
  const lines = [...(http ? [`Answered ${http.statusCode}: ${http.body}`] : []), ...problems.map(describeLog)];
  print(flags, result, () => (lines.length > 0 ? lines.map(safeText) : ["Delivered."]));
  if (problems.length > 0 || (http && http.statusCode >= 300)) process.exitCode = EXIT.failed;
}

async function readEvent(file: string, encoding: string | undefined): Promise<unknown> {
  let text = "";
  await withLines(file === "-" ? process.stdin : file, encoding, async (lines) => {
    for await (const line of lines) {
      text += `${line.trim()}\n`;
      if (text.length > MAX_CHARACTERS) throw invalidArgument("The event is over 6 MB, which Lambda would refuse.");
    }
  });
  const event = jsonOrText(text);
  if (typeof event === "object") return event;
  throw invalidArgument("The file is not JSON, or holds several events. Save one, as the source's function gets it.");
}

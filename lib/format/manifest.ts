import type { JobSettings } from "../job/settings.js";
import { DebounceForError, quote } from "../support/errors.js";
import type { Wiring } from "./wiring.js";

/** A deployed app, described well enough to operate it without its code. It is the value of one stack output. */
export interface Manifest {
  /** It lists every job of the app. */
  wiring: Wiring;
  /** The producer function's name. */
  producer: string;
  jobs: JobSettings[];
}

const MANIFEST_FORMAT = 1;
/** A manifest is known by how its value starts, so the output's key is free to change. */
const OPENING = '{"debounceFor":';

export function encodeManifest({ wiring: { name, table, queuePrefix }, producer, jobs }: Manifest): string {
  return JSON.stringify({ debounceFor: MANIFEST_FORMAT, name, table, queuePrefix, producer, jobs });
}

/** Takes a stack's `Outputs`, as DescribeStacks returns them. There is a manifest for each DebounceFor construct. */
export function readManifests(outputs: readonly { OutputKey?: string; OutputValue?: string }[] = []): Manifest[] {
  return outputs.flatMap(({ OutputKey, OutputValue }) => {
    if (!OutputValue?.startsWith(OPENING)) return [];
    const { debounceFor: format, name, table, queuePrefix, producer, jobs } = JSON.parse(OutputValue);
    if (format !== MANIFEST_FORMAT) {
      const problem = `The stack output ${quote(OutputKey)} has format ${quote(format)}, and this release reads ${MANIFEST_FORMAT}.`;
      throw new DebounceForError("UNKNOWN_FORMAT", `${problem} Use the release of debounce-for that deployed it.`);
    }
    const wiring = { name, table, queuePrefix, jobs: jobs.map((job: JobSettings) => job.name) };
    return [{ wiring, producer, jobs }];
  });
}

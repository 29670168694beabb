import type { Backend } from "../aws/backend.js";
import { PAUSE_LINE } from "../format/address.js";
import { wakeLine } from "../protocol/gate/lines.js";
import { resumeJob } from "../protocol/gate/pause.js";

/** It wakes what waits even if the job was not paused, so that a resume which failed halfway can be repeated. */
export async function resume(backend: Backend): Promise<{ changed: boolean }> {
  const changed = await resumeJob(backend);
  await wakeLine(backend, PAUSE_LINE);
  return { changed };
}

import type { Backend } from "../aws/backend.js";
import { PAUSED_QUEUE } from "../format/address.js";
import { resumeJob } from "../protocol/limiter/pause.js";
import { wakeQueue } from "../protocol/limiter/wait-queue.js";

/** It wakes what waits even if the job was not paused, so that a resume which failed halfway can be repeated. */
export async function resume(backend: Backend): Promise<{ changed: boolean }> {
  const changed = await resumeJob(backend);
  await wakeQueue(backend, PAUSED_QUEUE);
  return { changed };
}

import { backendFor } from "../aws/backend.js";
import { emitAppMetric } from "../aws/metrics.js";
import { currentRuntime } from "../aws/runtime.js";
import type { JobSettings } from "../job/settings.js";
import { type JobRepair, repair } from "./repair.js";

/** The healer, which the construct runs every hour. A failure is thrown, so that Lambda retries it and counts it. */
export function createHandler(jobs: readonly JobSettings[]): () => Promise<JobRepair[]> {
  return async () => {
    const backends = jobs.map((job) => backendFor(currentRuntime(), job));
    const repairs = await repair(backends, { overdueOnly: true });
    for (const backend of backends) {
      const { overdue = 0, unannounced = 0 } = repairs.find(({ job }) => job === backend.job.name) ?? {};
      // A metric costs nothing in the hours in which it has no value.
      if (overdue + unannounced > 0) emitAppMetric(backend, "overdueRows", overdue + unannounced);
    }
    return repairs;
  };
}

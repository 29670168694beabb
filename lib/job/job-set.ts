import { DebounceForError, quote } from "../support/errors.js";
import { assertJob, type Job } from "./define-job.js";

/** Checks what only shows when jobs are deployed together, and returns them by name. */
export function jobsByName(jobs: Iterable<Job>, caller: string): Map<string, Job> {
  const byName = new Map<string, Job>();
  const buckets = new Map<string, { job: string; limits: string }>();

  for (const job of jobs) {
    assertJob(job, caller);
    if (byName.has(job.name)) {
      const problem = `Two jobs are named ${quote(job.name)}, and would share their rows and queue.`;
      throw new DebounceForError("DUPLICATE_JOB", `${problem} Rename one, or list it once.`);
    }
    byName.set(job.name, job);

    for (const { bucket } of job.settings.rateLimits) {
      if (bucket === undefined) continue;
      const limits = job.settings.rateLimits
        .filter((limit) => limit.bucket === bucket)
        .map(({ limit, perMs, perKey }) => `${limit} ${perMs} ${perKey}`)
        .sort()
        .join();
      const first = buckets.get(bucket) ?? { job: job.name, limits };
      if (first.limits !== limits) {
        const problem = `Jobs ${quote(first.job)} and ${quote(job.name)} give the bucket ${quote(bucket)} different limits.`;
        throw new DebounceForError("INVALID_JOB", `${problem} Define its limits once and use them in both.`);
      }
      buckets.set(bucket, first);
    }
  }
  return byName;
}

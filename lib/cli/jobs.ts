import { type JobRepair, type RepairOptions, repair as repairJobs } from "../admin/repair.js";
import { resume as resumeJob } from "../admin/resume.js";
import { type JobStatus, status as statusOfJobs } from "../admin/status.js";
import { PAUSE_LAG_MS } from "../job/limits.js";
import { pauseJob } from "../protocol/limiter/pause.js";
import { count, plural } from "../replay/format.js";
import { formatDuration } from "../support/duration.js";
import type { AwsFlags } from "./apps.js";
import { connect } from "./backends.js";
import { leftoverNotes } from "./leftovers.js";
import { interruption, longWork, print, when } from "./output.js";
import { type Column, safeText, table } from "./text.js";

export async function status(job: string | undefined, flags: AwsFlags): Promise<void> {
  const backends = await connect(job, flags);
  const signal = interruption();
  const jobs = await statusOfJobs(backends, longWork(signal));
  const leftBehind = job === undefined && !flags.json ? await leftoverNotes(backends, signal) : [];
  const nowMs = backends[0].runtime.clock.now();
  const titles = {
    waiting: "Waiting",
    retrying: "Retrying",
    overdue: "Overdue",
    running: "Running",
    dead: "Dead",
    timers: "Timers",
  };
  print(flags, jobs, () => {
    const notes = [...jobs.flatMap((ofJob) => notesOf(ofJob, nowMs)), ...leftBehind].map(safeText);
    return [table(columnsOf(titles), jobs), ...(notes.length > 0 ? ["", ...notes] : [])];
  });
}

function notesOf({ job, paused, mostOverdue, timers, dead }: JobStatus, nowMs: number): string[] {
  const notes = [];
  if (paused) notes.push(`${job}: paused. Its events gather until \`resume ${job}\`.`);
  if (mostOverdue) {
    const fix =
      timers === 0 ? `Its queue has no timer: run \`repair ${job}\`.` : "Look for throttles or errors of its consumer.";
    notes.push(
      `${job}: the key ${JSON.stringify(mostOverdue.key)} was due at ${when(mostOverdue.dueAtMs, nowMs)}. ${fix}`,
    );
  }
  if (dead > 0) notes.push(`${job}: run \`dead ${job}\` to see ${plural(dead, "dead letter")}.`);
  return notes;
}

export async function pause(name: string, flags: AwsFlags): Promise<void> {
  const [backend] = await connect(name, flags);
  const changed = await pauseJob(backend);
  const effect = `Runs stop starting within ${formatDuration(PAUSE_LAG_MS)}, and events gather until \`resume ${name}\`.`;
  print(flags, { changed }, () => [changed ? `Paused ${name}. ${effect}` : `${name} was paused already.`]);
}

export async function resume(name: string, flags: AwsFlags): Promise<void> {
  const [backend] = await connect(name, flags);
  const result = await resumeJob(backend);
  print(flags, result, () => [result.changed ? `Resumed ${name}.` : `${name} was not paused.`]);
}

export async function repair(job: string | undefined, flags: AwsFlags & RepairOptions): Promise<void> {
  const jobs = await repairJobs(await connect(job, flags), { ...flags, ...longWork(interruption()) });
  const titles = { overdue: "Overdue", unannounced: "Unannounced", notYetOverdue: "Not yet overdue" };
  const total = jobs.reduce(
    (sum, { overdue, unannounced, notYetOverdue }) => sum + overdue + unannounced + notYetOverdue,
    0,
  );
  const summary = `${plural(total, "row")} ${flags.dryRun ? "would get" : "got"} a new timer.`;
  print(flags, jobs, () => [table<JobRepair>(columnsOf(titles), jobs), "", summary]);
}

function columnsOf<Name extends string>(
  titles: Record<Name, string>,
): Column<{ job: string } & Record<Name, number>>[] {
  const counts = (Object.keys(titles) as Name[]).map((name) => ({
    title: titles[name],
    cell: (row: Record<Name, number>) => count(row[name]),
    align: "right" as const,
  }));
  return [{ title: "Job", cell: (row) => row.job }, ...counts];
}

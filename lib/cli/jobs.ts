import { type JobRepair, type RepairOptions, repair as repairJobs } from "../admin/repair.js";
import { type JobStatus, status as statusOfJobs } from "../admin/status.js";
import { count, plural } from "../replay/format.js";
import type { AwsFlags } from "./apps.js";
import { connect } from "./backends.js";
import { interruption, longWork, print, when } from "./output.js";
import { type Column, safeText, table } from "./text.js";

export async function status(job: string | undefined, flags: AwsFlags): Promise<void> {
  const backends = await connect(job, flags);
  const jobs = await statusOfJobs(backends, longWork(interruption()));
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
    const notes = jobs.flatMap((ofJob) => notesOf(ofJob, nowMs)).map(safeText);
    return [table(columnsOf(titles), jobs), ...(notes.length > 0 ? ["", ...notes] : [])];
  });
}

function notesOf({ job, mostOverdue, timers, dead }: JobStatus, nowMs: number): string[] {
  const notes = [];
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

import * as admin from "../admin/letters.js";
import type { Coverage } from "../admin/read-queue.js";
import { type RejectedRecords, rejected } from "../admin/rejected.js";
import { count, plural, utc } from "../replay/format.js";
import { groupBy } from "../support/collections.js";
import type { ErrorSummary } from "../support/errors.js";
import type { AwsFlags } from "./apps.js";
import { connect } from "./backends.js";
import { EXIT, explain, interruption, longWork, print, tell } from "./output.js";
import { type Column, safeText, table } from "./text.js";

type Flags = AwsFlags & admin.RedriveOptions;

/** What was done, and what would be. */
const OUTCOMES: Record<admin.LetterOutcome, [string, string]> = {
  redriven: ["redriven", "can be redriven"],
  superseded: ["deleted unrun, as its key has moved on", "would be deleted unrun, as its key has moved on"],
  unsettled: [
    "kept, as its event is still in the table; try again later",
    "would stay, as its event is still in the table",
  ],
  policyChanged: [
    "kept, as the job's policy has changed; publish it anew",
    "would stay, as the job's policy has changed",
  ],
  unreadable: ["kept, as it is no message of this job", "would stay, as it is no message of this job"],
  failed: ["kept after an error; it is safe to try again", "could not be checked"],
};
const LONGEST_ERROR = 160;

export async function dead(name: string | undefined, flags: Flags): Promise<void> {
  const backends = await connect(name, flags);
  const apps = name === undefined && flags.key === undefined ? groupBy(backends, ({ wiring }) => wiring.name) : [];
  const signal = interruption();
  const [jobs, records] = await Promise.all([
    Promise.all(backends.map((backend) => admin.dead(backend, { ...flags, ...longWork(signal, backend.job.name) }))),
    Promise.all(apps.map(([backend]) => rejected(backend, { ...flags, ...longWork(signal, "The producer") }))),
  ]);

  print(flags, { jobs, rejected: records }, () => {
    const sections = [
      ...jobs.filter(({ letters }) => letters.length > 0).map((ofJob) => report(ofJob, { ...flags, dryRun: true })),
      ...records.filter((ofApp) => ofApp.records.length > 0).map((ofApp) => reportRejected(ofApp, flags)),
    ];
    return [sections.map((lines) => lines.join("\n")).join("\n\n") || "No dead letters were found."];
  });
  for (const ofJob of jobs) warn(ofJob.job, ofJob, ofJob.letters);
  for (const ofApp of records) warn(`The producer of ${ofApp.app}`, ofApp);
  if (jobs.some(({ letters }) => letters.some(({ outcome }) => outcome === "failed"))) process.exitCode ||= EXIT.failed;
}

export async function redrive(name: string, flags: Flags): Promise<void> {
  const [backend] = await connect(name, flags);
  const result = await admin.redrive(backend, { ...flags, ...longWork(interruption()) });
  const { letters, complete } = result;
  print(flags, result, () => (letters.length > 0 ? report(result, flags) : ["No dead letters were found."]));
  warn(name, result, letters);

  const isCutShort = !complete && letters.length !== flags.limit;
  const stays = ({ outcome }: admin.Letter) => outcome !== "redriven" && outcome !== "superseded";
  if (isCutShort || letters.some(stays)) process.exitCode ||= EXIT.failed;
}

function report({ job, letters }: admin.Letters, { dryRun, payloads }: Flags): string[] {
  const keyOf = ({ group, key }: admin.Letter) => [group, key].filter((part) => part !== undefined).join(" / ");
  const columns: Column<admin.Letter>[] = [
    { title: "Failed", cell: (letter) => utc(letter.failedAtMs) },
    { title: "Key", cell: keyOf },
    { title: "Attempts", cell: (letter) => letter.attempts ?? "", align: "right" },
    {
      title: dryRun ? "A redrive" : "Outcome",
      cell: ({ outcome }) => (dryRun && outcome === "redriven" ? "ready" : outcome),
    },
    {
      title: "Error",
      cell: ({ error, type }) => (error ? short(error) : type === "timer" ? "(a timer that SQS gave up on)" : ""),
    },
  ];
  const totals = groupBy(letters, ({ outcome }) => outcome).map(
    (alike) => `${count(alike.length)} ${OUTCOMES[alike[0].outcome][dryRun ? 1 : 0]}.`,
  );
  const heading = `${job}: ${plural(letters.length, "dead letter")}`;
  return [
    heading,
    ...withPayloads(table(columns, letters), payloads && letters.map(({ payload }) => payload)),
    ...totals,
  ];
}

function reportRejected({ app, records }: RejectedRecords, { payloads }: Flags): string[] {
  const columns: Column<(typeof records)[number]>[] = [
    { title: "Failed", cell: ({ failedAtMs }) => utc(failedAtMs) },
    { title: "Job", cell: ({ job = "" }) => job.slice(0, 48) },
    { title: "Error", cell: ({ error }) => short(error) },
  ];
  return [
    `The producer of ${app}: ${plural(records.length, "rejected record")}`,
    ...withPayloads(table(columns, records), payloads && records.map(({ record }) => record)),
    "These are not redriven. Mend them, and publish them again.",
  ];
}

/** A payload can be of any width, so it gets a line of its own below its row. */
function withPayloads(rows: string, payloads: unknown[] | false | undefined): string[] {
  return rows.split("\n").flatMap((row, index) => {
    const payload = payloads ? payloads[index - 1] : undefined;
    return payload === undefined ? [row] : [row, safeText(`  ${JSON.stringify(payload)}`)];
  });
}

function short({ name, message }: ErrorSummary): string {
  const text = `${name}: ${message}`;
  return text.length > LONGEST_ERROR ? `${text.slice(0, LONGEST_ERROR)}…` : text;
}

function warn(subject: string, { complete, unread }: Coverage, letters: admin.Letter[] = []): void {
  const problem = letters.find((letter) => letter.problem)?.problem;
  if (problem) tell(`error: ${subject}: ${explain(problem)}`);
  const left = `about ${plural(unread, "message")}`;
  if (!complete) tell(`${subject}: stopped before the end of the queue, with ${left} unread.`);
  else if (unread > 0) tell(`${subject}: SQS counts ${left} more. Its count lags, or another reader is hiding them.`);
}

import type { DeadCounts, Letter, LetterOutcome, Letters } from "../admin/dead-letters.js";
import type { Page } from "../admin/failure-filter.js";
import type { RedriveOptions } from "../admin/redrive.js";
import type { RedrivenJob } from "../admin/redrive-job.js";
import type { RecordOutcome, RedrivenRecords } from "../admin/redrive-records.js";
import type { RejectedRecord, RejectedRecords } from "../admin/rejected.js";
import type { Total } from "../admin/totals.js";
import { count, plural, utc } from "../replay/format.js";
import { type Column, safeText, table } from "./text.js";

/** What was done, and what would be if that reads otherwise. */
const OUTCOMES: Record<LetterOutcome, [string, string?]> = {
  redriven: ["redriven"],
  wouldRedrive: ["can be redriven"],
  superseded: ["deleted unrun, as its key has moved on", "would be deleted unrun, as its key has moved on"],
  unsettled: [
    "kept, as its event is still in the table; try again later",
    "would stay, as its event is still in the table",
  ],
  policyChanged: [
    "kept, as the job's policy has changed; publish it anew",
    "would stay, as the job's policy has changed",
  ],
  untracked: [
    "kept, as the table cannot tell whether its key has moved on; publish it anew",
    "would stay, as the table cannot tell whether its key has moved on",
  ],
  unreadable: ["kept, as it is no message of this job", "would stay, as it is no message of this job"],
  failed: ["kept after an error; it is safe to try again", "could not be checked"],
};
const RECORD_OUTCOMES: Record<RecordOutcome, [string, string?]> = {
  redriven: ["redriven"],
  wouldRedrive: ["would be tried"],
  superseded: ["deleted, as its key has a newer event or has had this one"],
  rejected: ["kept, as it was rejected again"],
  noFunction: [
    "kept, as its source or the producer is not deployed; put that back, or call redrive in code",
    "would stay, as its source or the producer is not deployed",
  ],
  unaddressed: [
    "kept, as AWS does not say which source it was for; redrive it with --source and --id",
    "would stay, as AWS does not say which source it was for",
  ],
  pointer: ["kept, as it only points into a stream", "would stay, as it only points into a stream"],
  failed: OUTCOMES.failed,
};
const MAX_ERROR_LENGTH = 160;
/** With these, a report fits on a screen. */
const MAX_ROWS = 20;
const MAX_TOTALS = 10;

/** A page, with the totals of all that match. */
type Listing<Result> = Omit<Result, "totals"> & { count: number; totals: Total[] };

export function reportDead(result: Listing<Letters> & { tenants: DeadCounts["byTenant"] }): string[] {
  const { job, letters, totals, tenants } = result;
  return [
    `${job}: ${plural(result.count, "dead letter")}`,
    ...rowsOf(letterColumns(letters, outcomeColumn("A redrive")), letters, (deadLetter) => deadLetter.payload),
    ...nextPage(result, job),
    ...byError(totals, []),
    ...byTenant(tenants),
    ...new Set(
      letters.flatMap(({ outcome }) => (outcome === "wouldRedrive" ? [] : `${outcome}: ${OUTCOMES[outcome].at(-1)}.`)),
    ),
  ];
}

export function reportRedriven(result: RedrivenJob, options: RedriveOptions): string[] {
  const { job, letters, totals, rejected } = result;
  const ofLetters = [
    `${job}: ${plural(sum(totals), "dead letter")}`,
    ...redriveLines({ rows: letters, totals, columnsOf: letterColumns, payloadOf: (row) => row.payload }, options),
    ...outcomeLines(OUTCOMES, totals, options),
  ];
  const sections = [
    totals.length > 0 ? ofLetters : [],
    rejected?.totals.length ? recordLines(job, rejected, options) : [],
  ];
  return [sections.flatMap((lines) => lines.join("\n") || []).join("\n\n"), ...nextPage(result, job)];
}

export function reportRedrivenRecords(result: RedrivenRecords, options: RedriveOptions): string[] {
  return [...recordLines(result.app, result, options), ...nextPage(result, "--rejected")];
}

function recordLines(subject: string, result: Pick<RedrivenRecords, "records" | "totals">, options: RedriveOptions) {
  const { records, totals } = result;
  return [
    `${subject}: ${plural(sum(totals), "rejected record")}`,
    ...redriveLines({ rows: records, totals, columnsOf: recordColumns, payloadOf: (row) => row.record }, options),
    ...outcomeLines(RECORD_OUTCOMES, totals, options),
  ];
}

interface Redriven<Row> {
  rows: Row[];
  totals: Total<{ outcome: string }>[];
  columnsOf(rows: NoInfer<Row>[], outcome: Column<NoInfer<Row>>): Column<NoInfer<Row>>[];
  payloadOf(row: Row): unknown;
}

function redriveLines<Row extends { outcome: string }>(redriven: Redriven<Row>, options: RedriveOptions): string[] {
  const { rows, totals, columnsOf, payloadOf } = redriven;
  const outcome = outcomeColumn(options.dryRun ? "A redrive" : "Outcome");
  const shown = options.payloads ? rows : rows.slice(0, options.limit ?? MAX_ROWS);
  return [
    ...rowsOf(columnsOf(shown, outcome), shown, payloadOf),
    ...(sum(totals) > shown.length ? [`… and ${count(sum(totals) - shown.length)} more.`] : []),
    ...byError(totals, [outcome]),
  ];
}

function outcomeLines(
  wordings: Record<string, [string, string?]>,
  totals: Total<{ outcome: string }>[],
  { dryRun }: RedriveOptions,
): string[] {
  return Object.entries(wordings).flatMap(([name, [done, wouldBe = done]]) => {
    const number = sum(totals.filter((total) => total.outcome === name));
    return number > 0 ? `${count(number)} ${dryRun ? wouldBe : done}.` : [];
  });
}

export function reportRejected(result: Listing<RejectedRecords>): string[] {
  const { app, records, totals } = result;
  return [
    `The producer${hasSources(records) ? " and the sources" : ""} of ${app}: ${plural(result.count, "rejected record")}`,
    ...rowsOf(recordColumns(records), records, ({ record }) => record),
    ...nextPage(result, "--rejected"),
    ...byError(totals, []),
  ];
}

const hasSources = (records: RejectedRecord[]): boolean => records.some(({ source }) => source !== undefined);

function recordColumns<Row extends RejectedRecord>(records: Row[], outcome?: Column<Row>): Column<Row>[] {
  const sourceColumn: Column<Row> = { title: "Source", cell: ({ source = "" }) => source.slice(0, 48) };
  return [
    { title: "Failed", cell: ({ failedAtMs }) => utc(failedAtMs) },
    { title: "Job", cell: ({ job = "" }) => job.slice(0, 48) },
    ...(hasSources(records) ? [sourceColumn] : []),
    ...(outcome ? [outcome] : []),
    { title: "Error", cell: errorOf },
  ];
}

const outcomeColumn = (title: string): Column<{ outcome: string }> => ({
  title,
  cell: ({ outcome }) => (outcome === "wouldRedrive" ? "ready" : outcome),
});

function letterColumns(letters: Letter[], outcome: Column<Letter>): Column<Letter>[] {
  const tenantColumn: Column<Letter> = { title: "Tenant", cell: ({ tenant = "" }) => tenant };
  return [
    { title: "Failed", cell: (deadLetter) => utc(deadLetter.failedAtMs) },
    { title: "Key", cell: ({ group, key }) => [group, key].filter((part) => part !== undefined).join(" / ") },
    ...(letters.some(({ tenant }) => tenant !== undefined) ? [tenantColumn] : []),
    { title: "Attempts", cell: (deadLetter) => deadLetter.attempts ?? "", align: "right" },
    outcome,
    { title: "Error", cell: errorOf },
  ];
}

const sum = (totals: { count: number }[]) => totals.reduce((all, total) => all + total.count, 0);

/** With `=`, since an id can start with a dash. */
const nextPage = ({ next }: Page, subject: string): string[] =>
  next === undefined ? [] : [`For more, run the same command again with --after=${next}, for ${subject} alone.`];

function rowsOf<Row>(columns: Column<Row>[], rows: Row[], payloadOf: (row: Row) => unknown): string[] {
  const [titles = "", ...lines] = table(columns, rows).split("\n");
  // A payload can be of any width, so it gets a line of its own below its row.
  const below = rows.map(payloadOf).map((payload) => (payload === undefined ? [] : `  ${JSON.stringify(payload)}`));
  return [titles, ...lines.flatMap((line, index) => [line, below[index] ?? []].flat()).map(safeText)];
}

function byTenant(tenants: DeadCounts["byTenant"]): string[] {
  if (tenants.length < 2) return [];
  const columns: Column<(typeof tenants)[number]>[] = [
    { title: "Count", cell: (total) => count(total.count), align: "right" },
    { title: "Tenant", cell: ({ tenant }) => tenant },
  ];
  const rest = sum(tenants.slice(MAX_TOTALS));
  return [
    table(columns, tenants.slice(0, MAX_TOTALS)),
    ...(rest ? [`… and ${count(rest)} of other tenants.`] : []),
    "",
  ];
}

function byError<Row extends Total>(totals: Row[], others: Column<NoInfer<Row>>[]): string[] {
  if (sum(totals) === 1) return [];
  const columns: Column<Row>[] = [
    { title: "Count", cell: (total) => count(total.count), align: "right" },
    ...others,
    { title: "Errors like", cell: errorOf },
  ];
  const rest = sum(totals.slice(MAX_TOTALS));
  return [
    "",
    table(columns, totals.slice(0, MAX_TOTALS)),
    ...(rest ? [`… and ${count(rest)} with other errors.`] : []),
    "",
  ];
}

function errorOf({ error, type }: Pick<Total, "error"> & Partial<Pick<Letter, "type">>): string {
  if (!error) return type === "timer" ? "(a timer that SQS gave up on)" : "(a message that holds no event)";
  const text = `${error.name}: ${error.message}`;
  return text.length > MAX_ERROR_LENGTH ? `${text.slice(0, MAX_ERROR_LENGTH)}…` : text;
}

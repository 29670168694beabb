// Publishes an app's rejected records again, and removes the row of each that is published.

import assert from "node:assert";
import type { App } from "../aws/backend.js";
import type { RecordToRepublish, Republish, Republished } from "../producer/republish.js";
import { arrivalOf, rejectAgain, rejectedRecordsOf, type StoredRecord } from "../protocol/rejected-records.js";
import { groupBy, inParallel } from "../support/collections.js";
import { defined } from "../support/defined.js";
import { type ErrorSummary, summarize } from "../support/errors.js";
import { MAX_FAILURES, MAX_LISTED, type Page } from "./failure-filter.js";
import { describeRecord, type RejectedOptions, type RejectedRecord, walkRejected } from "./rejected.js";
import { type Total, Totals } from "./totals.js";

export interface RedriveRecordsOptions extends RejectedOptions {
  /**
   * Lists the records that would be tried. It calls no `on` and changes nothing, so it cannot tell whether they would pass.
   * @default false
   */
  dryRun?: boolean;
}

/** `redriven` and `superseded` records are removed, and the others stay. docs/guides/producer.md explains each. */
export type RecordOutcome = Republished["outcome"] | "wouldRedrive" | "noFunction" | "unaddressed" | "pointer";

/** If it was rejected again, `error` is the new one. */
export interface RedrivenRecord extends RejectedRecord {
  outcome: RecordOutcome;
  /** Why the outcome is `failed`. */
  problem?: ErrorSummary;
}

export interface RedrivenRecords extends Page {
  /** The app's name. */
  app: string;
  /** The first 1,000, and all that have `failed`. */
  records: RedrivenRecord[];
  /** Of all, by error and outcome. */
  totals: Total<{ outcome: RecordOutcome }>[];
}

/** Finds what publishes the records of a source, or with no source those of the producer. */
export type FindRepublish = (source: string | undefined) => Promise<Republish | undefined>;

/** With these, a batch fits an invocation's 6 MB and its timeout. */
const MAX_BATCH_RECORDS = 100;
const MAX_BATCH_BYTES = 3_000_000;

/** With `job`, it takes only the records for the producer that name that job. */
export async function redriveRecords(
  app: App,
  { job, source: chosen, ...options }: RedriveRecordsOptions & { job?: string },
  findRepublish: FindRepublish,
): Promise<RedrivenRecords> {
  const store = rejectedRecordsOf(app);
  const records: RedrivenRecord[] = [];
  const totals = new Totals<{ outcome: RecordOutcome }>();
  const problems: ErrorSummary[] = [];
  const mustStop = () => problems.length >= MAX_FAILURES;

  function note(stored: StoredRecord, body: string | undefined, outcome: RecordOutcome, problem?: ErrorSummary): void {
    totals.add({ outcome }, stored.summary.error);
    if (problem) problems.push(problem);
    if (records.length >= MAX_LISTED && !problem) return;
    const shown = describeRecord(stored, options.payloads ? body : undefined);
    records.push({ ...shown, outcome, ...(problem && { problem }) });
  }

  async function settle({ stored, body }: Loaded, result: Republished): Promise<void> {
    try {
      if (result.outcome === "failed") return note(stored, body, "failed", result.error);
      if (result.outcome === "rejected") {
        return note({ ...stored, summary: await rejectAgain(app, stored, result.error) }, body, "rejected");
      }
      await store.remove(stored);
      note(stored, body, result.outcome);
    } catch (error) {
      note(stored, body, "failed", summarize(error));
    }
  }

  async function send(republish: Republish, source: string | undefined, batch: Loaded[]): Promise<void> {
    const failAll = (error: ErrorSummary) => batch.map((): Republished => ({ outcome: "failed", error }));
    const results = mustStop()
      ? failAll(defined(problems[0], "only a problem stops the redrive"))
      : await republish(batch.map((loaded) => toRepublish(loaded, source))).catch((error) => failAll(summarize(error)));
    await inParallel([...batch.entries()], ([index, loaded]) => {
      assert(results[index], "each record has a result");
      return settle(loaded, results[index]);
    });
  }

  /** One batch after another, so that the events of a key keep their order. */
  async function redriveInOrder(source: string | undefined, ofSource: StoredRecord[]): Promise<void> {
    const republish = await findRepublish(source);
    let batch: Loaded[] = [];
    let bytes = 0;
    for (const stored of ofSource) {
      const { obstacle } = stored.summary;
      const passedOver = obstacle === "unaddressed" && source !== undefined ? undefined : obstacle;
      if (passedOver || !republish || options.dryRun) {
        const outcome = passedOver ?? (republish ? "wouldRedrive" : "noFunction");
        note(stored, options.payloads ? await store.bodyOf(stored) : undefined, outcome);
        continue;
      }
      const body = await store.bodyOf(stored);
      // Another redrive or a clear has dealt with the record, and has not finished removing it.
      if (body === undefined) {
        await store.remove(stored);
        note(stored, undefined, "superseded");
        continue;
      }
      const size = Buffer.byteLength(body);
      if (batch.length === MAX_BATCH_RECORDS || (batch.length > 0 && bytes + size > MAX_BATCH_BYTES)) {
        await send(republish, source, batch);
        batch = [];
        bytes = 0;
      }
      batch.push({ stored, body });
      bytes += size;
    }
    if (republish && batch.length > 0) await send(republish, source, batch);
  }

  async function redriveAll(group: StoredRecord[]): Promise<void> {
    const sourceOf = ({ summary }: StoredRecord) => summary.source ?? chosen;
    for (const ofSource of groupBy(group.sort(inOrderOfArrival), (stored) => sourceOf(stored) ?? "")) {
      await redriveInOrder(sourceOf(ofSource[0]), ofSource);
    }
  }

  function isWanted({ job: named, source, obstacle }: StoredRecord["summary"]): boolean {
    if (job !== undefined) return named === job;
    // Whoever names both a source and a record's id knows whom the record was for.
    return chosen === undefined || source === chosen || (obstacle === "unaddressed" && options.ids !== undefined);
  }

  // Rows of one time come in any order, and may go on in the next group. So those of the last time wait for it.
  const waiting: StoredRecord[] = [];
  const page = await walkRejected(app, { ...options, isWanted, mustStop }, (group) => {
    waiting.push(...group);
    const lastAtMs = waiting.map(arrivedAtMsOf).at(-1);
    const earlier = waiting.findIndex((stored) => arrivedAtMsOf(stored) === lastAtMs);
    return redriveAll(waiting.splice(0, earlier));
  });
  await redriveAll(waiting);
  records.sort((a, b) => (a.id < b.id ? -1 : 1));
  return { app: app.wiring.name, records, totals: totals.all, ...page };
}

interface Loaded {
  stored: StoredRecord;
  body: string;
}

/** An unaddressed record is the bare event, since its source was not known when it was kept. */
function toRepublish({ stored: { summary }, body }: Loaded, source: string | undefined): RecordToRepublish {
  const json = summary.obstacle === "unaddressed" ? `{"source":${JSON.stringify(source)},"event":${body}}` : body;
  return { json, origin: summary.origin };
}

const arrivedAtMsOf = ({ summary }: StoredRecord): number => arrivalOf(summary.origin);

function inOrderOfArrival(a: StoredRecord, b: StoredRecord): number {
  return arrivedAtMsOf(a) - arrivedAtMsOf(b) || (a.summary.origin.position < b.summary.origin.position ? -1 : 1);
}

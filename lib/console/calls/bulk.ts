// Redrives or clears dead letters and rejected records: `select` counts them, the page asks, and the action takes those.
import * as v from "valibot";
import { clearDead, countDead, type LetterOutcome } from "../../admin/dead-letters.js";
import { redrive as redriveLetters } from "../../admin/redrive.js";
import { type RecordOutcome, redriveRecords } from "../../admin/redrive-records.js";
import { clearRejected, countRejected } from "../../admin/rejected.js";
import type { ErrorSummary } from "../../support/errors.js";
import { backendOf } from "../session.js";
import { republisherFor } from "../shown-errors.js";
import { type CallContext, defineCall, text } from "./call.js";
import { failureFilter, failureId, failureOwner, filterOptions } from "./failure-filter.js";

/** `gone` are those that someone else has redriven or cleared since the count. `interrupted` were in hand when an error came. */
export type BulkOutcome = LetterOutcome | RecordOutcome | "cleared" | "gone" | "interrupted";

export interface BulkResult {
  counts: Partial<Record<BulkOutcome, number>>;
  /** Why the first of them `failed` or was `interrupted`. The action then goes no further than the ids that it has at hand. */
  problem?: string;
  /** How many it has not come to. */
  untouched: number;
}

type Part = { totals: { outcome: BulkOutcome; count: number }[]; complete: boolean; problem?: ErrorSummary };

/** So many are read at a time, so that any number fit in memory. */
const IDS_AT_ONCE = 100;

export const select = defineCall(
  "change",
  { ...failureOwner, ...failureFilter, ids: v.optional(v.array(failureId)) },
  async ({ job, isRejected, ...filter }, context) => {
    const options = { ...filterOptions(filter, context), withIds: true };
    const { ids = [] } = await (isRejected ? countRejected : countDead)(backendOf(context.session, job), options);
    return { selection: context.selections.keep({ job, isRejected, ids: ids.toSorted() }), count: ids.length };
  },
);

export const redrive = defineCall("change", { selection: text }, async (input, context) => {
  const { session, selections } = context;
  const { job, isRejected, ids } = selections.take(input.selection);
  const backend = backendOf(session, job);
  if (!isRejected) {
    return inParts(ids, context, async (part) => {
      const { letters, totals, complete } = await redriveLetters(backend, { ids: part });
      return { totals, complete, problem: letters.find((deadLetter) => deadLetter.problem)?.problem };
    });
  }
  const findRepublish = republisherFor(session.republisherOf(backend), session.payloads);
  return inParts(ids, context, async (part) => {
    const { records, totals, complete } = await redriveRecords(backend, { ids: part }, findRepublish);
    return { totals, complete, problem: records.find((record) => record.problem)?.problem };
  });
});

export const clear = defineCall("change", { selection: text }, async (input, context) => {
  const { job, isRejected, ids } = context.selections.take(input.selection);
  const backend = backendOf(context.session, job);
  return inParts(ids, context, async (part) => {
    const { cleared, complete } = await (isRejected ? clearRejected : clearDead)(backend, { ids: part });
    return { totals: [{ outcome: "cleared", count: cleared }], complete };
  });
});

async function inParts(
  ids: string[],
  { work, explain }: CallContext,
  act: (part: string[]) => Promise<Part>,
): Promise<BulkResult> {
  const counts: BulkResult["counts"] = {};
  let done = 0;
  function add(outcome: BulkOutcome, count: number): void {
    if (count > 0) counts[outcome] = (counts[outcome] ?? 0) + count;
    done += count;
  }
  const result = (problem?: unknown): BulkResult => ({
    counts,
    problem: problem === undefined ? undefined : explain(problem),
    untouched: ids.length - done,
  });

  while (done < ids.length && !work.signal.aborted) {
    const end = endOfPart(ids, done);
    try {
      const { totals, complete, problem } = await act(ids.slice(done, end));
      for (const { outcome, count } of totals) add(outcome, count);
      if (complete) add("gone", end - done);
      if (problem || !complete) return result(problem);
    } catch (error) {
      add("interrupted", end - done);
      return result(error);
    }
    work.onProgress({ stage: "acting", count: done });
  }
  return result();
}

/** Ids sort by arrival. Those that arrived in one millisecond stay in one part, since only a redrive can put them in order. */
function endOfPart(ids: string[], start: number): number {
  const arrivalAt = (index: number) => ids[index]?.split(".")[1];
  let end = Math.min(ids.length, start + IDS_AT_ONCE);
  while (end < ids.length && arrivalAt(end) === arrivalAt(end - 1)) end++;
  return end;
}

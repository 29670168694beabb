// Sends a job's dead letters through its policy again.
import type { Backend } from "../aws/backend.js";
import { send } from "../aws/queue.js";
import { timerQueue } from "../format/wiring.js";
import { rulesOf } from "../policies/index.js";
import {
  deadLettersOf,
  type LetterSummary,
  redriveDeadLetter,
  redriveToken,
  removeDeadLetter,
  type StoredDeadLetter,
} from "../protocol/dead-letters.js";
import { groupBy, inParallel } from "../support/collections.js";
import { summarize } from "../support/errors.js";
import {
  type DeadOptions,
  describe,
  foreseeRedrive,
  type Letter,
  type LetterOutcome,
  type Letters,
  walkLetters,
} from "./dead-letters.js";
import { MAX_FAILURES, MAX_LISTED, oldestFirst } from "./failure-filter.js";
import { Totals } from "./totals.js";

export interface RedriveOptions extends DeadOptions {
  /**
   * Says what would happen, and redrives nothing.
   * @default false
   */
  dryRun?: boolean;
}

export async function redrive(backend: Backend, options: RedriveOptions): Promise<Letters> {
  const letters: Letter[] = [];
  const totals = new Totals<{ outcome: LetterOutcome }>();
  const newTokens = new Set<string>();
  let taken = 0;
  let failures = 0;

  async function visit(stored: StoredDeadLetter): Promise<void> {
    const { summary } = stored;
    const isListed = taken++ < MAX_LISTED;
    // Before the redrive, which removes the payload.
    const deadLetter = await describe(backend, stored, "failed", { payloads: options.payloads && isListed });
    try {
      if (summary.type === "dead-letter") newTokens.add(redriveToken(summary));
      deadLetter.outcome = options.dryRun ? await foreseeRedrive(backend, summary) : await redriveOne(backend, stored);
    } catch (error) {
      failures++;
      deadLetter.problem = summarize(error);
    }
    if (isListed || deadLetter.problem) letters.push(deadLetter);
    totals.add({ outcome: deadLetter.outcome }, deadLetter.error, deadLetter.key);
  }

  // An event that was redriven a moment ago can have failed again. Another turn for it could go on for ever.
  const isWanted = (summary: LetterSummary) => summary.type !== "dead-letter" || !newTokens.has(summary.token);
  const mustStop = () => failures >= MAX_FAILURES;
  const page = await walkLetters(backend, "redrive", { ...options, isWanted, mustStop }, (group) =>
    inParallel(sequencesOf(backend, group), async (sequence) => {
      for (const stored of sequence) await visit(stored);
    }),
  );
  return { job: backend.job.name, letters: letters.sort(oldestFirst), totals: totals.all, ...page };
}

/** A redriven event can run at once. So where a job keeps an order, the events of one key go back one after another. */
function sequencesOf({ job }: Backend, letters: StoredDeadLetter[]): StoredDeadLetter[][] {
  if (!rulesOf(job).isOrdered && rulesOf(job).layout !== "serialSet") return letters.map((deadLetter) => [deadLetter]);
  const addressOf = ({ id, summary }: StoredDeadLetter) =>
    summary.type === "dead-letter" ? { keyId: summary.keyId, item: summary.item ?? "" } : { keyId: id, item: "" };
  const inOrder = letters.toSorted((a, b) => (addressOf(a).item < addressOf(b).item ? -1 : 1));
  return groupBy(inOrder, (deadLetter) => addressOf(deadLetter).keyId);
}

async function redriveOne(backend: Backend, stored: StoredDeadLetter): Promise<LetterOutcome> {
  const { runtime, wiring, job } = backend;
  const { summary } = stored;
  if (summary.type === "unreadable") return "unreadable";
  const body = await deadLettersOf(backend, job.name).bodyOf(stored);
  // With no body, another redrive or a clear has dealt with the dead letter, and has not finished removing it.
  let outcome: LetterOutcome = "superseded";
  if (body !== undefined && summary.type === "dead-letter") outcome = await redriveDeadLetter(backend, summary, body);
  if (body !== undefined && summary.type === "timer") {
    await send(runtime, timerQueue(wiring.queuePrefix, job.name), body);
    outcome = "redriven";
  }
  if (outcome === "redriven" || outcome === "superseded") await removeDeadLetter(backend, job.name, stored);
  return outcome;
}

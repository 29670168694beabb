// A run that is due starts, unless something blocks it. Every moment between the two must have an excuse.
import { isSet } from "../jobs.js";
import { MOST_COST } from "../scenario.js";
import { highest, isClean, secondsOf } from "./facts.js";
import { excludes, usesOf } from "./limits.js";
import { latestDueMs } from "./timing.js";

/** How soon a run starts once nothing blocks it, and how soon after a fault has healed or a lease has ended. */
const PROMPT_MS = 5000;
const RECOVERY_MS = 30_000;
const LEASE_MARGIN_MS = 10_000;

const span = (why, fromMs, untilMs, graceMs = PROMPT_MS) => ({ why, fromMs, untilMs, graceMs });

export function* late(facts) {
  const troubles = [...troublesOf(facts)];
  const limits = usesOf(facts);
  const { count = 0, bytes = 0, schemaMs = 0 } = facts.scenario.load ?? {};
  // A heavy set takes time to read and parse, and its partition takes 1 KB a millisecond.
  const slackMs = facts.skewMs + count * (2 * Math.ceil((bytes + 1) / 1024) + schemaMs);
  const done = new Set();
  for (const run of facts.runs) {
    const isOwed = run.events.some((event) => event.isAcked && !done.has(event));
    for (const event of run.succeeded) done.add(event);
    // A redrive that died is like a publish that did.
    const isHalfRedriven =
      facts.letters.some(({ event, at }) => at < run.start && run.events.includes(event)) &&
      facts.operationsOf("redrive", run.job).some(({ isDone, process }) => !isDone || process.isInDoubt);
    if (!isOwed || isHalfRedriven || run.start > facts.repairedAt) continue;

    const job = facts.jobs[run.job];
    const windowMs = Math.max(job.windowMs, facts.laterJobs[run.job].windowMs);
    const ownWaitMs = Math.max(windowMs, ...run.events.map(({ timing }) => timing?.delayMs ?? timing?.windowMs ?? 0));
    // A place in a rate limit can be spent on a run that a fault then prevents.
    const wastedMs = Math.max(0, ...job.rates.map(({ perMs }) => perMs));
    const excuses = [
      ...troubles.map((t) => ({ ...t, untilMs: t.untilMs + wastedMs + (t.why === "lateWrite" ? ownWaitMs : 0) })),
      ...otherRuns(facts, run),
      ...crashes(facts, run),
      ...fullLimits(limits, job, run),
      ...operators(facts, run, windowMs, wastedMs),
    ].sort((a, b) => a.fromMs - b.fromMs);

    let last = span("its due time", 0, latestDueMs(facts, run));
    const endOf = ({ untilMs, graceMs }) => untilMs + graceMs + slackMs;
    for (const excuse of excuses) if (excuse.fromMs <= endOf(last) && endOf(excuse) > endOf(last)) last = excuse;
    if (run.startMs > endOf(last)) {
      const since = `${last.why} at ${secondsOf(facts, last.untilMs)}`;
      yield `late: event ${run.events[0].id} ran at ${secondsOf(facts, run.startMs)}, and was free since ${since}`;
    }
  }
}

/** Faults are not traced to the keys that they hit: each excuses every run. */
function* troublesOf({ disturbances, invocations }) {
  for (const { fault, fromMs, untilMs } of disturbances) yield span(fault, fromMs, untilMs, RECOVERY_MS);
  for (const process of invocations.filter((invocation) => !isClean(invocation))) {
    const { name, bornMs, hasWritten, hasReturned, hasRun, unanswered } = process;
    if (hasWritten) yield span(`the lease of ${name}`, bornMs, process.deadlineMs + LEASE_MARGIN_MS, RECOVERY_MS);
    // Only its receiver can show a message early, and for that it must live and reach SQS.
    const diedFirst = !hasReturned && !hasRun && disturbances.length > 0;
    if (diedFirst || unanswered) yield span(`the messages of ${name}`, bornMs, bornMs + process.hiddenMs, RECOVERY_MS);
  }
  // An entry of a batch can fail while the call succeeds.
  for (const { name, bornMs, hiddenMs } of invocations.filter((process) => isClean(process) && process.unanswered)) {
    yield span(`the messages of ${name}`, bornMs, bornMs + hiddenMs, RECOVERY_MS);
  }
}

function* otherRuns(facts, run) {
  const job = facts.jobs[run.job];
  for (const other of facts.runs) {
    if (other === run) return;
    const { startMs, endMs, process } = other;
    const why = `the run of event ${other.events[0].id}`;
    const isInLane = other.job === run.job && other.key === run.key;
    const isRetry = isInLane && (isSet(job) || other.events[0] === run.events[0]);
    if (isRetry || excludes(facts, other, run)) yield span(why, process.bornMs, endMs);
    if (other.waitMs && (isInLane || other.holdsAll))
      yield span(`the wait after ${why}`, startMs, endMs + other.waitMs);
    if (isRetry && other.failed.length > 0) {
      const backoffMs = 1.25 * job.backoffMs * 2 ** (other.attempt - 1);
      if (isClean(process)) yield span(`the backoff after ${why}`, startMs, endMs + backoffMs);
      else
        yield span(`the backoff after ${why}`, startMs, process.deadlineMs + LEASE_MARGIN_MS + backoffMs, RECOVERY_MS);
    }
  }
}

/** A process that dies with a suspect's lease spends an attempt, wherever it had got to. */
function* crashes({ invocations, jobs }, run) {
  if (run.attempt === 1) return;
  const backoffMs = 1.25 * jobs[run.job].backoffMs * 2 ** (run.attempt - 2);
  for (const { name, bornMs, deadlineMs } of invocations.filter(
    (c) => c.job === run.job && !isClean(c) && c.hasWritten,
  )) {
    yield span(`the backoff after ${name}`, bornMs, deadlineMs + backoffMs, RECOVERY_MS);
  }
}

/** A limit is full while it has no room for the dearest run, which may be the first in line. */
function* fullLimits(limits, job, run) {
  for (const uses of limits) {
    const index = uses.findIndex((use) => use.run === run);
    if (index < 0) continue;
    const { limit, name } = uses[index];
    const dearest = limit.hasCost ? (isSet(job) ? limit.limit : MOST_COST) : 1;
    const held = uses.slice(0, index).map(({ run: { startMs, endMs }, cost }) => {
      return { cost, startMs, freedMs: limit.perMs ? startMs + 1.01 * limit.perMs : endMs };
    });
    for (const [position, { startMs }] of held.entries()) {
      const holders = held.slice(0, position + 1).filter(({ freedMs }) => freedMs > startMs - PROMPT_MS);
      let used = 0;
      const lastToGo = holders
        .sort((a, b) => b.freedMs - a.freedMs)
        .find(({ cost }) => {
          used += cost;
          return used + dearest > limit.limit;
        });
      if (lastToGo) yield span(`room in ${name}`, startMs, Math.max(startMs, lastToGo.freedMs));
    }
  }
}

function* operators({ operations, operationsOf }, run, windowMs, wastedMs) {
  for (const { type, job, startMs, endMs } of operations.filter(({ start }) => start < run.start)) {
    if (type === "cancel" && wastedMs) yield span("a cancel", startMs, endMs + wastedMs);
    if (job !== run.job) continue;
    if (type === "redrive") yield span("a redrive", 0, endMs + windowMs);
    if (type === "pause") {
      yield span(
        "the pause",
        startMs,
        highest(operationsOf("resume", job), (resume) => resume.endMs),
      );
    }
  }
}

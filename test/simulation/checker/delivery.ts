// What becomes of each event.
import { keepsLast } from "../jobs.js";
import { AMPLE_ATTEMPTS } from "../scenario.js";
import { callsOf, cameBefore, indexBy, isRanked, keyOf, pairsBy } from "./facts.js";

/** Each time that an event was dealt with: when that began, and until when its row could still be written. */
function endings({ runs, letters, events, operations }) {
  const ran = ({ succeeded, start, process }) => succeeded.map((event) => ({ event, start, until: process.silent }));
  const cancelled = (cancel) =>
    events
      .filter((event) => keyOf(event) === keyOf(cancel) && event.start < cancel.end)
      .map((event) => ({ event, start: cancel.end, until: cancel.end }));
  return [
    ...runs.flatMap(ran),
    ...letters.map(({ event, at, message }) => ({ event, start: at, until: Infinity, isRedriven: message.deleted })),
    ...operations.filter(({ type }) => type === "cancel").flatMap(cancelled),
  ];
}

function standsFor(job, { event: other, start, until }, event, skewMs) {
  if (keepsLast(job)) {
    if (isRanked(job) && other.rank !== event.rank) return other.rank > event.rank;
    return !cameBefore(other, event) && start > event.start;
  }
  if (job.kind !== "unique") return false;
  if (job.isVersioned && other.rank > event.rank) return true;
  if (job.until === "started") return start > event.start;
  const isInPeriod = other.start < event.end && event.startMs <= other.endMs + job.forMs + skewMs;
  if (job.until === "expired" && event.outcome !== "accepted" && isInPeriod) return true;
  return until > event.start && (event.outcome !== "accepted" || job.forMs !== undefined);
}

/** A cancel accounts for no event that was published after it. Nor does a dead letter that a redrive has removed. */
export function* lost(facts) {
  const endingsByKey = indexBy(endings(facts), ({ event }) => keyOf(event));
  for (const event of facts.events.filter(({ isAcked }) => isAcked)) {
    const ended = endingsByKey.get(keyOf(event)) ?? [];
    const policies = [facts.jobs[event.job], facts.laterJobs[event.job]];
    const wasRedriven = ended.some((ending) => ending.event === event && ending.isRedriven);
    const accountsFor = (ending) => {
      if (ending.event === event) return !ending.isRedriven;
      if (wasRedriven && policies[0].kind === "unique" && !cameBefore(ending.event, event)) return true;
      // Across policies, either of two equal versions may be kept.
      const isTie = facts.isChanged(event.job) && policies[0].isVersioned && ending.event.rank === event.rank;
      if (isTie && ending.start > event.start) return true;
      return policies.some((job) => standsFor(job, ending, event, facts.skewMs));
    };
    if (!ended.some(accountsFor)) yield `lost: event ${event.id} was acknowledged, and nothing accounts for it`;
  }
}

/** A run that was under way is not stopped, and a write that lands late or a redrive may bring an event back. */
export function* notCancelled({ operations, runs, operationsOf, struck }) {
  for (const cancel of operations.filter(({ type, isDone }) => type === "cancel" && isDone)) {
    if (struck("lateWrite") || operationsOf("redrive", cancel.job).length > 0) continue;
    for (const { event } of callsOf(runs.filter(({ process }) => process.born > cancel.end))) {
      const wasWaiting = keyOf(event) === keyOf(cancel) && event.isAcked && event.end < cancel.start;
      if (wasWaiting) yield `cancel: event ${event.id} ran after it was cancelled`;
    }
  }
}

export function* notUnique({ events, runs, letters, jobs, operationsOf, skewMs }) {
  const accepted = events.filter(({ outcome, job }) => outcome === "accepted" && jobs[job].kind === "unique");
  for (const [a, b] of pairsBy(accepted, keyOf)) {
    const { until, forMs } = jobs[a.job];
    const isCancelled = operationsOf("cancel", a.job).some(
      (c) => c.key === a.key && c.end > a.start && c.start < b.end,
    );
    if (!cameBefore(a, b) || isCancelled) continue;
    if (until === "expired" && b.endMs - a.startMs < forMs - skewMs) {
      yield `unique: event ${b.id} was accepted within the period of event ${a.id}`;
    }
    if (until !== "finished" || forMs) continue;
    const hadEnded =
      runs.some((run) => run.succeeded.includes(a) && run.end < b.end) ||
      letters.some(({ event, at }) => event === a && at < b.end);
    if (!hadEnded) yield `unique: event ${b.id} was accepted before event ${a.id} had finished`;
  }
}

/** Neither waiting nor a neighbour may spend an event's attempts. Only an injected fault can pass for its own crash. */
export function* undeserved({ letters, runs, jobs, injected }) {
  const { crash = 0, failedCall = 0, lambdaTimeout = 0, lateWrite = 0 } = injected;
  const faults = crash + failedCall + lambdaTimeout + lateWrite;
  const failed = runs.flatMap((run) => run.failed.map((event) => ({ event, run })));
  const failuresByEvent = indexBy(failed, ({ event }) => event);
  for (const { event } of letters) {
    const { attempts } = jobs[event.job];
    const failures = (failuresByEvent.get(event) ?? []).map(({ run }) => run);
    if (failures.some(({ act }) => act === "failPermanently")) continue;
    if (failures.length + faults < attempts) {
      yield `attempts: event ${event.id} was dead-lettered after ${failures.length} failures`;
    }
    // Splitting a batch may take up to half of them.
    const own = failures.filter(({ isPoisoned }) => !isPoisoned).length;
    if (!event.poison && attempts >= AMPLE_ATTEMPTS && own + faults < attempts / 2) {
      yield `neighbour: event ${event.id} was dead-lettered for a bad event in its batch`;
    }
  }
}

// The order in which a key's or a group's events run.
import { isSamePolicy, isSet, keepsLast } from "../jobs.js";
import { DAY_MS } from "../scenario.js";
import { pairsBy } from "./collections.js";
import { callsOf, cameBefore, isRanked, keyOf } from "./facts.js";
import { DOUBTFUL, keyPlace } from "./faults.js";
import { broken, COPIED, excuse, KEPT, KEY_MOVED, POLICY_CHANGED, PREVIOUS_RELEASE } from "./verdicts.js";

/** How long a row remembers a version or a source's time. */
const REMEMBERED_MS = 14 * DAY_MS;
/** How many of the events that have run a row remembers. */
const REMEMBERED_EVENTS = { key: 4, set: 16 };

/** A case is two runs of a key that keeps its last event, or an event in a run of a batch that keeps all. */
export function* order(facts) {
  const calls = callsOf(facts.runs.filter(({ settings }) => keepsLast(settings)));
  for (const [first, second] of pairsBy(calls, ({ event }) => keyOf(event))) {
    if (first.event !== second.event) yield judgeNewest(facts, first, second);
  }
  for (const run of facts.runs.filter(({ settings }) => settings.kind === "list")) yield* judgeSequence(facts, run);
}

function judgeNewest(facts, { event: a, run: earlier }, { event: b, run }) {
  const { jobs, laterJobs, isChangedBy, skewMs } = facts;
  const job = jobs[a.job];
  const goneBack = broken(`event ${b.id} ran after the newer event ${a.id}`);
  const isByRank = isRanked(job) && a.rank !== b.rank;
  // Across a deploy only versions are ordered, and only by the policy that ran them.
  const keepsVersions = job.isVersioned && [job, laterJobs[a.job]].every(keepsLast);
  if (isChangedBy(a.job, run.startMs) && !(isByRank && keepsVersions && isSamePolicy(earlier.settings, run.settings))) {
    return POLICY_CHANGED;
  }
  const hasMoved = [a, b].some((event) => facts.hasMovedBy(event, run.startMs));
  if (isByRank) {
    if (run.startMs - a.startMs >= REMEMBERED_MS - skewMs) return excuse("a version is remembered for 14 days");
    if (mayHaveShortenedTtl(facts, run, b)) return PREVIOUS_RELEASE;
    if (hasMoved && !wasRememberedFor(facts, earlier, a, run)) return UNFINISHED_MOVE;
    return b.rank < a.rank ? goneBack : KEPT;
  }
  if (hasMoved) return KEY_MOVED;
  if (!b.isAcked) return excuse("its publish failed");
  return cameBefore(b, a) ? goneBack : KEPT;
}

const UNFINISHED_MOVE = excuse("its key had moved, and the higher version had not succeeded in the other shard");

/** One definition runs a key's versions in one shard. The other learns of a version only once that has ended. */
function wasRememberedFor({ isStored }, earlier, event, run) {
  if (earlier.settings === run.settings) return true;
  return earlier.succeeded.includes(event) && isStored(earlier) && earlier.process.silent < run.process.born;
}

/** A publisher of release 0.2 that repeats a write can cut the TTL of its row to 15 minutes. */
function mayHaveShortenedTtl({ faultsOn, previousRelease }, run, event) {
  const isRepeat = ({ fault, process }) =>
    DOUBTFUL.includes(fault) && process.role === "publisher" && process.release === previousRelease;
  return faultsOn([keyPlace(run)], 0, event.startMs - 14 * 60_000).some(isRepeat);
}

/** An event is handled only once each earlier one has ended, or stands before it in the same run. */
function* judgeSequence({ deadLetters, eventsBeside, runsBefore }, run) {
  const ahead = new Set([
    ...runsBefore(run).flatMap(({ succeeded }) => succeeded),
    ...deadLetters.filter(({ at }) => at < run.start).map(({ event }) => event),
  ]);
  for (const event of run.events) {
    const passed = eventsBeside(run).find((other) => other.isAcked && cameBefore(other, event) && !ahead.has(other));
    yield passed ? broken(`event ${event.id} was handled ahead of the earlier event ${passed.id}`) : KEPT;
    ahead.add(event);
  }
}

/** An event that has succeeded does not run again. A case is a success. */
export function* repeat(facts) {
  for (const run of facts.runs) for (const event of run.succeeded) yield judgeRepeat(facts, run, event);
}

function judgeRepeat(facts, run, event) {
  const { runsOf, runsBefore, isStored, faultsIn, touches, isChangedBy, redrivesBefore } = facts;
  const again = runsOf(event).find(({ start }) => start > run.start);
  if (!event.isAcked) return excuse("its publish failed");
  if (!isStored(run)) return excuse("a fault struck the invocation that had to store the success");
  if (isChangedBy(run.job, (again ?? run).startMs)) return POLICY_CHANGED;
  if (redrivesBefore(again ?? run, [event]).length > 0) return excuse("it was redriven");
  if (facts.mayHaveCopy(run, event)) return COPIED;
  if (mayBeHalfMoved(facts, event, again ?? run)) return excuse("a fault may have left a copy in its former shard");

  const isOnPublish = (fault) =>
    DOUBTFUL.includes(fault.fault) && fault.fromMs >= event.startMs && fault.fromMs <= event.endMs;
  const wasRepeated = faultsIn(event.process).some(
    (fault) => isOnPublish(fault) && touches(fault, [keyPlace(run), ...facts.keyPlacesOf(event)]),
  );
  if (!wasRepeated || event.end < run.process.born) {
    return again ? broken(`event ${event.id} ran again after it had succeeded`) : KEPT;
  }

  // The publish was still repeating its write. That may store the event again, but not on top of a newer one that ran.
  const between = again ? runsBefore(again).filter(({ start }) => start >= run.start) : [];
  const ran = new Set(between.flatMap(({ events }) => events));
  const newer = [...ran].find((other) => keyOf(other) === keyOf(event) && other.start > run.start);
  const isRemembered = ran.size <= REMEMBERED_EVENTS[isSet(run.settings) ? "set" : "key"];
  return keepsLast(run.settings) && newer && isRemembered
    ? broken(`event ${event.id} ran, then event ${newer.id}, and then ${event.id} again`)
    : excuse("it ran while its publish was repeating a write");
}

/** An event with a version is copied to its key's new shard, and then removed from the former one. */
function mayBeHalfMoved({ hasMovedBy, keyPlacesOf, invocations }, event, run) {
  if (!run.settings.isVersioned || !hasMovedBy(event, run.startMs)) return false;
  const places = keyPlacesOf(event);
  return invocations.some(
    ({ written, born, silent, hasReturned, isInDoubt }) =>
      places.every((place) => written.has(place)) &&
      silent > event.start &&
      born < run.start &&
      (!hasReturned || isInDoubt),
  );
}

// The steps that call debounce-for/admin. Each tells the checker what the call must do, and checks what it returns.
import { defineJob, publish } from "debounce-for";
import { createProducer } from "debounce-for/producer";
import { expect, vi } from "vitest";
import { currentRuntime } from "../../lib/aws/runtime.js";
import { dueBy, dueOf, range } from "./times.js";

/** The options of every call that scans the table or reads a queue. */
const longWork = () => ({ onProgress: vi.fn(), signal: new AbortController().signal });

const ofMainJob = ({ checker, options }) => checker.events.filter(({ queue }) => queue.options === options);
const inState = (events, ...states) => events.filter(({ state }) => states.includes(state));
/** The events that are in the table. A key has room for one, so a newer event pushes out one that is running. */
const stored = (events) => inState(events, "waiting", "running").filter((event) => !event.newer && !event.isCancelled);

/** How a call names a key of the script, and the events that it then means. */
function select(play, letter, { wholeGroup = play.options.batch?.keep === "all" } = {}) {
  const { key: keyOf, batch } = play.options;
  const payload = play.event(letter);
  const key = wholeGroup ? undefined : batch ? letter : keyOf?.(payload);
  const group = batch?.groupBy?.(payload);
  const inGroup = ofMainJob(play).filter(({ queue }) => group === undefined || queue.runKey === group);
  return { key, group, inGroup, events: inGroup.filter((event) => key === undefined || event.key === key) };
}

async function cancelSelected(play, { key, group, events }, all) {
  const result = await play.api.cancel(play.job, key, { group, all });
  play.checker.note(`cancel ${key ?? group ?? ""}: ${JSON.stringify(result)}`);
  expect(result.cancelled).toBeGreaterThanOrEqual(inState(events, "waiting").length);
  expect(result.cancelled).toBeLessThanOrEqual(stored(events).length);
  for (const event of inState(events, "waiting", "running")) {
    event.queue.wasInterrupted = true;
    Object.assign(play.checker.runIn(event.queue) ?? {}, { mustAbort: false });
    if (event.state === "waiting") event.state = "cancelled";
    else event.isCancelled = true;
  }
}

export const cancel = (letter) => (play) => cancelSelected(play, select(play, letter, { wholeGroup: false }));
export const cancelAll = (letter) => (play) => cancelSelected(play, select(play, letter, { wholeGroup: true }), true);

function makeDue(event, nowMs) {
  dueBy(event, range(nowMs));
  Object.assign(event, { backoff: undefined, wasFlushed: true, isExemptFromThrottle: true });
  event.queue.held = range(0);
}

export const flush = (letter) => async (play) => {
  const { checker } = play;
  const { key, group, events, inGroup } = select(play, letter);
  const result = await play.api.flush(play.job, key, { group });
  checker.note(`flush ${key ?? group ?? ""}: ${JSON.stringify(result)}`);
  expect(result.flushed).toBeGreaterThanOrEqual(inState(events, "waiting").length);
  if (stored(events).length === 0) expect(result.flushed).toBe(0);
  for (const event of inState(events, "waiting")) makeDue(event, checker.now());
  // "In a batch job the rest of the set runs with it."
  if (play.options.batch && stored(events).length > 0) {
    for (const event of inState(inGroup, "waiting")) if (!event.backoff) makeDue(event, checker.now());
    for (const { queue } of inState(inGroup, "running")) checker.runIn(queue).wasFlushed = true;
  }
};

export async function flushAll(play) {
  const { checker } = play;
  const result = await play.api.flushAll(play.job, longWork());
  checker.note(`flushAll: ${JSON.stringify(result)}`);
  const waiting = inState(ofMainJob(play), "waiting");
  for (const event of waiting) if (event.runs > 0 && !event.wasAborted) makeDue(event, checker.now());
  for (const { queue } of waiting) queue.held = range(0);
}

export async function pause({ api, job, checker }) {
  expect(await api.pause(job)).toEqual({ changed: true });
  checker.note("pause");
  checker.pause = { job: job.name, atMs: checker.now() };
}

export async function resume({ api, job, checker }) {
  expect(await api.resume(job)).toEqual({ changed: true });
  checker.note("resume");
  checker.pause = undefined;
}

/** The spare timers must make nothing run early or twice. */
export async function repair({ api, job, checker }) {
  const nothingOverdue = [expect.objectContaining({ job: job.name, overdue: 0, unannounced: 0 })];
  expect(await api.repair(job, { dryRun: true, overdueOnly: true })).toEqual(nothingOverdue);
  expect(await api.repair(job, longWork())).toEqual(nothingOverdue);
  checker.note("repair");
}

const deadLettersOf = (play) => inState(ofMainJob(play), "dead").filter((event) => !event.wasRedriven);
const idsOf = (list) => list.map(({ payload }) => payload.id).sort();

export async function dead(play) {
  const { letters } = await play.api.dead(play.job, { payloads: true, limit: 50, ...longWork() });
  expect(idsOf(letters)).toEqual(idsOf(deadLettersOf(play)));
  expect((await play.api.dead(play.job, { key: "no such key" })).letters).toEqual([]);
}

export const redrive = (letter) => async (play) => {
  const { api, job, checker, options } = play;
  const key = options.key && letter;
  const expected = deadLettersOf(play).filter((event) => key === undefined || event.key === key);
  const dryRun = await api.redrive(job, { key, dryRun: true, payloads: true });
  expect(idsOf(dryRun.letters)).toEqual(idsOf(expected));
  const { letters } = await api.redrive(job, { key, payloads: true, limit: 50, ...longWork() });
  expect(idsOf(letters)).toEqual(idsOf(expected));

  const keepsOne = options.debounce || options.unique || (options.batch && options.key);
  for (const event of expected.toSorted((a, b) => a.payload.version - b.payload.version)) {
    const { outcome } = letters.find(({ payload }) => payload.id === event.id);
    const later = checker.events.slice(checker.events.indexOf(event) + 1);
    const hasNewer = later.some(
      (other) => other.queue === event.queue && other.key === event.key && !other.wasTurnedAway,
    );
    const isSuperseded = keepsOne && hasNewer;
    expect(outcome, `the redrive of ${event.id}`).toBe(isSuperseded ? "superseded" : "redriven");
    event.wasRedriven = true;
    if (!isSuperseded) checker.published(job.name, event.payload, {}, { isRedrive: true });
  }
};

export async function status(play) {
  const { api, job, checker, options } = play;
  const [result] = await api.status(job, longWork());
  expect(result).toMatchObject({
    paused: checker.pause !== undefined,
    overdue: 0,
    running: checker.runs.filter((run) => run.queue.options === options && run.endMs === undefined).length,
    dead: deadLettersOf(play).length,
  });
  expect(result.waiting).toBeGreaterThanOrEqual(inState(ofMainJob(play), "waiting").length);
  expect(result.waiting).toBeLessThanOrEqual(stored(ofMainJob(play)).length);
}

export async function list(play) {
  const { keys } = await play.api.list(play.job, { limit: 50, ...longWork() });
  const listed = keys.flatMap(({ key, events }) => Array(events).fill(key));
  expect(listed.sort()).toEqual(
    stored(ofMainJob(play))
      .map(({ queue }) => queue.runKey)
      .sort(),
  );
}

export async function inspect(play) {
  const { checker, options } = play;
  const { key, group, events } = select(play, "a");
  const { waiting } = await play.api.inspect(play.job, key, { group, payloads: true });
  expect(idsOf(waiting)).toEqual(idsOf(stored(events)));
  for (const { payload, reason } of waiting) {
    const event = events.findLast(({ id }) => id === payload.id);
    const isPossible = {
      window: options.debounce || options.batch,
      maxWait: options.debounce || options.batch,
      delay: checker.waitingIn(event.queue).some((other) => other.hasOwnTime),
      retry: event.queue.hasFailed,
      retryAfter: checker.runs.some((run) => run.endMs !== undefined),
      rateLimit: options.rateLimit,
      concurrency: options.concurrency,
      lock: options.withoutOverlapping?.lock,
      paused: checker.pause,
      running: event.state === "running",
      busy: checker.runIn(event.queue),
      due: checker.waitingIn(event.queue).some((other) => dueOf(other).earliestMs <= checker.now()),
    };
    expect(isPossible[reason], `${payload.id} waits for the reason "${reason}"`).toBeTruthy();
  }
}

export async function rejected({ api, job, event }) {
  await createProducer([job])({ job: job.name, payload: event("a7"), dealy: "5s" });
  const { records } = await api.rejected(job, { payloads: true, limit: 50, ...longWork() });
  expect(records).toMatchObject([{ job: job.name, record: { payload: { id: "a7" } } }]);
}

/** Leaves an event behind, of a job that is deployed only while the event is published. */
async function leaveBehind(name, payload) {
  const [wiring] = currentRuntime().wirings();
  wiring.jobs.push(name);
  await publish(defineJob({ name }), payload);
  wiring.jobs.pop();
}

export async function clearLeftover({ api, job, event }) {
  await leaveBehind("removed", event("f1"));
  expect(await api.leftovers(job, longWork())).toMatchObject([{ name: "removed", waiting: 1 }]);
  expect(await api.clearLeftover(job, "removed", longWork())).toMatchObject({ waiting: 1 });
}

export async function drainLeftover(play) {
  await leaveBehind("renamed", play.event("d1"));
  const options = { publish: (payload) => play.publish(payload), ...longWork() };
  expect(await play.api.drainLeftover(play.job, "renamed", options)).toMatchObject({ published: 1, failed: 0 });
}

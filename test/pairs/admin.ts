// The steps that call debounce-for/admin. Each tells the model what the call must do, and checks what it returns.
import { defineJob, publish } from "debounce-for";
import { createProducer } from "debounce-for/producer";
import { expect } from "vitest";
import { currentRuntime } from "../../lib/aws/runtime.js";
import { isUnfinished, isWaiting } from "./model.js";
import { dueOf, range } from "./times.js";

/** The options of every call that scans the table or reads a queue. */
const longWork = () => ({ onProgress() {}, signal: new AbortController().signal });

const eventsOf = ({ model, options }) => model.eventsOf(options);
const deadLettersOf = (play) => eventsOf(play).filter((event) => event.state === "dead" && !event.wasRedriven);
const idsOf = (list) => list.map(({ payload }) => payload.id).sort();
/** A key's row has room for one event, so a newer one pushes out the one that is running. */
const isStored = (event) => isUnfinished(event) && !event.newer && !event.isCancelled;

/** A count may include the events of a run under way, or not. */
function expectCountOf(events, count) {
  expect(count).toBeGreaterThanOrEqual(events.filter(isWaiting).length);
  expect(count).toBeLessThanOrEqual(events.filter(isStored).length);
}

/** How a call names a key of the script, and the events that it then means. */
function select(play, letter, isWholeGroup = play.options.batch?.keep === "all") {
  const { key: keyOf, batch } = play.options;
  const payload = play.event(letter);
  const key = isWholeGroup ? undefined : batch ? letter : keyOf?.(payload);
  const group = batch?.groupBy?.(payload);
  const inGroup = eventsOf(play).filter(({ queue }) => group === undefined || queue.runKey === group);
  return { key, group, inGroup, events: inGroup.filter((event) => key === undefined || event.key === key) };
}

export const cancel =
  (letter, { all = false } = {}) =>
  async (play) => {
    const { key, group, events } = select(play, letter, all);
    const result = await play.api.cancel(play.job, key, { group, all });
    play.recorder.note(`cancel ${key ?? group ?? "all"}: ${JSON.stringify(result)}`);
    expectCountOf(events, result.cancelled);
    play.model.cancel(events);
  };

export const flush = (letter) => async (play) => {
  const { key, group, events, inGroup } = select(play, letter);
  const result = await play.api.flush(play.job, key, { group });
  play.recorder.note(`flush ${key ?? group ?? "all"}: ${JSON.stringify(result)}`);
  expect(result.flushed).toBeGreaterThanOrEqual(events.filter(isWaiting).length);
  if (!events.some(isStored)) return expect(result.flushed).toBe(0);
  play.model.flush(events);
  if (!play.options.batch) return;
  // "In a batch job the rest of the set runs with it."
  play.model.flush(inGroup.filter((event) => !event.backoff));
  const { run } = events[0].queue;
  if (run) run.wasFlushed = true;
};

export async function flushAll(play) {
  play.recorder.note(`flushAll: ${JSON.stringify(await play.api.flushAll(play.job, longWork()))}`);
  const waiting = eventsOf(play).filter(isWaiting);
  play.model.flush(waiting.filter((event) => event.runs > 0 && !event.wasAborted));
  for (const { queue } of waiting) {
    if (queue.held.latestMs > play.model.now()) queue.flushedAtMs = play.model.now();
    queue.held = range(0);
  }
}

export async function pause({ api, job, model, recorder }) {
  recorder.note("pause");
  expect(await api.pause(job)).toEqual({ changed: true });
  model.pause = { job: job.name, atMs: model.now() };
}

export async function resume({ api, job, model, recorder }) {
  recorder.note("resume");
  expect(await api.resume(job)).toEqual({ changed: true });
  model.pause = undefined;
}

/** The model is not told: the spare timers must make nothing run early or twice. */
export async function repair({ api, job, recorder }) {
  recorder.note("repair");
  const nothingOverdue = [{ job: job.name, overdue: 0, unannounced: 0 }];
  expect(await api.repair(job, { dryRun: true, overdueOnly: true })).toMatchObject(nothingOverdue);
  expect(await api.repair(job, longWork())).toMatchObject(nothingOverdue);
}

export async function dead(play) {
  const { letters } = await play.api.dead(play.job, { payloads: true, limit: 50, ...longWork() });
  expect(idsOf(letters)).toEqual(idsOf(deadLettersOf(play)));
  expect((await play.api.dead(play.job, { key: "no such key" })).letters).toEqual([]);
}

/** With no letter, it redrives every key. */
export const redrive = (letter) => async (play) => {
  const { api, job, options } = play;
  const key = options.key && letter;
  const expected = deadLettersOf(play).filter((event) => key === undefined || event.key === key);
  const dryRun = await api.redrive(job, { key, dryRun: true, payloads: true });
  expect(idsOf(dryRun.letters)).toEqual(idsOf(expected));
  const { letters } = await api.redrive(job, { key, payloads: true, limit: 50, ...longWork() });
  const outcomes = letters.map(({ payload, outcome }) => `${payload.id} ${outcome}`).sort();
  play.recorder.note(`redrive: ${outcomes.join(", ")}`);
  expect(outcomes).toEqual(expected.map((event) => `${event.id} ${play.model.redrive(event)}`).sort());
};

export async function status(play) {
  const { api, job, model, options } = play;
  const [result] = await api.status(job, longWork());
  expect(result).toMatchObject({
    paused: model.pause !== undefined,
    overdue: 0,
    running: model.runs.filter((run) => run.queue.options === options && run.endMs === undefined).length,
    dead: deadLettersOf(play).length,
  });
  expectCountOf(eventsOf(play), result.waiting);
}

export async function list(play) {
  const { keys } = await play.api.list(play.job, { limit: 50, ...longWork() });
  const stored = eventsOf(play).filter(isStored);
  const listed = keys.flatMap(({ key, events }) => Array(events).fill(key));
  expect(listed.sort()).toEqual(stored.map(({ queue }) => queue.runKey).sort());
}

export async function inspect(play) {
  const { model, options } = play;
  const { key, group, events } = select(play, "a");
  const { waiting } = await play.api.inspect(play.job, key, { group, payloads: true });
  expect(idsOf(waiting)).toEqual(idsOf(events.filter(isStored)));
  for (const { payload, reason } of waiting) {
    const { state, queue } = events.findLast(({ id }) => id === payload.id);
    const isPossible = {
      window: options.debounce || options.batch,
      maxWait: options.debounce || options.batch,
      delay: queue.waiting.some((event) => event.hasOwnTime),
      retry: queue.hasFailed,
      retryAfter: queue.held.latestMs > model.now() || model.holds.length > 0,
      rateLimit: options.rateLimit,
      concurrency: options.concurrency,
      lock: options.withoutOverlapping?.lock,
      paused: model.pause,
      running: state === "running",
      busy: queue.run,
      due: queue.waiting.some((event) => dueOf(event).earliestMs <= model.now()),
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
  expect(await api.leftovers(job, longWork())).toContainEqual({ name: "removed", waiting: 1, queues: [] });
  expect(await api.clearLeftover(job, "removed", longWork())).toMatchObject({ waiting: 1 });
}

export async function drainLeftover(play) {
  await leaveBehind("renamed", play.event("d1"));
  const options = { publish: (payload) => play.publish(payload), ...longWork() };
  expect(await play.api.drainLeftover(play.job, "renamed", options)).toMatchObject({ published: 1, failed: 0 });
}

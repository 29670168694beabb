import { createProducer } from "debounce-for/producer";
import { expect, test } from "vitest";
import { send } from "../../lib/aws/queue.js";
import { rejectedQueue } from "../../lib/format/wiring.js";
import { POLICIES, rig } from "./rig.js";

async function withLetters(length) {
  const app = await rig({ batch: { window: "1s", maxSize: 200 } });
  await app.kill(...Array.from({ length }, (_, n) => ({ id: n, n })));
  return app;
}

test("it lists each letter with its error, and its payload only on request", async () => {
  const app = await rig(POLICIES.debounce);
  await app.kill({ id: "a", n: 1, secret: "hunter2" });
  const listed = await app.dead();
  expect(listed.letters).toMatchObject([
    { type: "event", key: "a", attempts: 1, failedAtMs: app.now() - 10_000, error: { message: "The index is down" } },
  ]);
  expect(JSON.stringify(listed)).not.toContain("hunter2");
  expect((await app.dead({ payloads: true })).letters[0].payload).toEqual({ id: "a", n: 1, secret: "hunter2" });
});

test("a listing says what a redrive would do, and not that it was done", async () => {
  const app = await withLetters(1);
  const outcome = "wouldRedrive";
  expect(await app.dead()).toMatchObject({ letters: [{ outcome }], totals: [{ outcome, count: 1 }] });
});

test("errors that differ only in a key or an id are counted together", async () => {
  const app = await rig(POLICIES.unique);
  const statuses = { kettle: 503, pan: 503, lamp: 503, stool: 404 };
  app.onRun = ({ id, n }) => Promise.reject(new Error(`"${id}" got ${statuses[id]} in request 7f${n}c-${n}`));
  for (const [n, id] of Object.keys(statuses).entries()) await app.publish({ id, n });
  await app.travel();
  expect((await app.redrive()).totals).toEqual([
    { count: 3, outcome: "redriven", error: { name: "Error", message: expect.stringContaining("got 503") } },
    { count: 1, outcome: "redriven", error: { name: "Error", message: expect.stringContaining("got 404") } },
  ]);
});

test("it stops at 100 letters unless told otherwise, and leaves all visible", async () => {
  const app = await withLetters(115);
  expect(await app.dead()).toMatchObject({ letters: { length: 100 }, complete: false, unread: 15 });
  const all = await app.dead({ limit: 115 });
  expect(all).toMatchObject({ complete: true, unread: 0 });
  expect(new Set(all.letters.map(({ key }) => key)).size).toBe(115);
  expect(await app.take(app.deadUrl)).toHaveLength(115);
});

test("letters are visible again after a signal, an error, and a reading that took too long", async () => {
  const app = await withLetters(25);
  const controller = new AbortController();
  const stopped = await app.dead({ signal: controller.signal, onProgress: () => controller.abort() });
  expect(stopped).toMatchObject({ letters: { length: 10 }, complete: false, unread: 15 });

  let receives = 0;
  const before = (name) => name === "ReceiveMessage" && ++receives === 2 && Promise.reject(new Error("Down"));
  await expect(app.newProcess({ before }).dead()).rejects.toThrow("Down");

  expect(await app.dead({ onProgress: () => app.skip("3m") })).toMatchObject({
    letters: { length: 20 },
    complete: false,
  });
  expect(await app.take(app.deadUrl)).toHaveLength(25);
});

test("it reads on after an empty reply, and counts what another reader hides", async () => {
  const app = await withLetters(2);
  let receives = 0;
  const before = (name, input) => {
    if (name === "ReceiveMessage" && receives++ === 0) input.QueueUrl = rejectedQueue(app.wiring.queuePrefix);
  };
  expect((await app.newProcess({ before }).dead()).letters).toHaveLength(2);
  await app.take(app.deadUrl);
  expect(await app.dead()).toMatchObject({ letters: [], unread: 2 });
});

test("the producer's queue is listed in each form that reaches it", async () => {
  const app = await rig(POLICIES.debounce);
  const url = rejectedQueue(app.wiring.queuePrefix);
  const record = { job: "job0", payload: { secret: "hunter2" } };
  await app.run(() => createProducer(app.jobs)(record));
  const failure = { requestPayload: record, requestContext: { condition: "RetriesExhausted" } };
  const bodies = [{ ...failure, responsePayload: { errorMessage: "Throttled" } }, failure, record];
  for (const body of [...bodies.map((value) => JSON.stringify(value)), "hunter2"]) await send(app.runtime, url, body);

  expect(JSON.stringify(await app.rejected())).not.toContain("hunter2");
  const { records } = await app.rejected({ payloads: true });
  expect(records).toMatchObject([
    { job: "job0", record, error: { name: "INVALID_KEY" } },
    { job: "job0", record, error: { name: "RetriesExhausted", message: "Throttled" } },
    { job: "job0", record, error: { name: "RetriesExhausted" } },
    { job: "job0", record, error: { name: "Unexplained" } },
    { record: "hunter2" },
  ]);
  expect(await app.rejected({ limit: 2 })).toMatchObject({ records: { length: 2 }, unread: 3, complete: false });
  expect((await app.rejected()).totals[0]).toMatchObject({ count: 2, error: { name: "Unexplained" } });
  expect(await app.take(url)).toHaveLength(5);
});

import { cancel } from "debounce-for";
import { pause } from "debounce-for/admin";
import { expect, test } from "vitest";
import { isWrite, sends } from "../support/faults.js";
import { timeline, timelineOf } from "../support/timeline.js";
import { expectRan, keyIn, play } from "./steps.js";

const isEntryWrite = (request) => isWrite(request) && keyIn(request).sk.startsWith("run#");
const isQueueTimer = sends('"keyId":"!');
const rowsWithoutTtl = async (t) => (await t.rows()).filter(({ ttl }) => ttl === undefined);

// A consumer can die after it has written an entry and woken the wait queue, and before it has sent that queue's timer.
test("the queue still empties if a copy of the run's timer came before the entry was there", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "5s" } });
  await t.play("a1@0", 1);
  await t.publish("b1");
  const { MessageBody: timer } = t.sent().at(-1);
  t.faults.on(isEntryWrite, (send) => t.deliver([timer]).then(() => send()));
  t.faults.lose(isQueueTimer);
  await t.until(1000);
  expect([t.handled(), await rowsWithoutTtl(t), t.faults.pending()]).toEqual([["a1", "b1"], [], 0]);
});

test("…and if the run is cancelled", async () => {
  const t = await timeline({});
  t.faults.lose(isQueueTimer);
  await play(t, "a1@0,delay=48h -a@1000", 2000);
  expect([await rowsWithoutTtl(t), t.faults.pending()]).toEqual([[], 0]);
  expect(await cancel(t.job, "a")).toMatchObject({ cancelled: 0 });
});

test("a copy of the run's timer that comes just before the entry does not cost the run its start at a rate", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "30s" } });
  // The run's permit will be on its way, and its entry gone, 8 s after the copy.
  await t.play("a1@0", 21.5);
  await t.publish("b1");
  const { MessageBody: timer } = t.sent().at(-1);
  t.faults.on(isEntryWrite, (send) => {
    t.deliver([timer]);
    return t.sleep("20ms").then(() => send());
  });
  await t.until(100);
  expectRan(t, "a1@0 b1@30");
  await t.expectSettled();
});

test("a hold on a concurrency limit ends on time, although the slot's lease would have lasted longer", async () => {
  const holdsOnce = (_event, run, t) =>
    t.sleep("8s").then(() => t.calls.length === 1 && run.retryAfter("25s", { all: true }));
  const options = { concurrency: { limit: 1, bucket: "shared" } };
  const t = await timelineOf({ paused: options, other: options }, holdsOnce);
  await t.play("a1@0 b1@1 other:x1@1.5", 2);
  await pause(t.job);
  await t.until(100);
  expect(t.ran()).toBe("paused:a1@0 other:x1@33");
});

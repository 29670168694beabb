// Races and duplicates that the simulation has found in the limiter.
import { pause, resume } from "debounce-for/admin";
import { expect, test } from "vitest";
import { backendFor } from "../../lib/aws/backend.js";
import { currentRuntime } from "../../lib/aws/runtime.js";
import { refundAll } from "../../lib/protocol/limiter/admit.js";
import { LimitStore } from "../../lib/protocol/limiter/limit-store.js";
import { chargesOf } from "../../lib/protocol/limiter/limits.js";
import { inNewProcess, isWrite, sends, timeOutOneTry } from "../support/faults.js";
import { START_MS, takes, timeline, timelineOf } from "../support/timeline.js";
import { by, publishAll, startOf } from "./steps.js";
import { eventsFor, tenant } from "./tenant-steps.js";

const readsAnnouncements = ({ command, ExpressionAttributeValues: values }) =>
  command === "Query" && values[":from"].S === "new#";

test("a round that learns of a hold's end does not go by the holds that it has read before", async () => {
  const t = await timeline({ tenant: by });
  await pause(t.job, { tenant: "a" });
  const stalled = t.faults.stall(readsAnnouncements);
  await t.play("a1@10", 11);
  const goOn = await stalled;
  await resume(t.job, { tenant: "a" });
  await t.until(12);
  goOn();
  await t.until(15);
  expect(t.handled()).toEqual(["a1"]);
});

test("copies of the message that started a round do not multiply while it lasts", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "1m" } });
  const stalled = t.faults.stall(readsAnnouncements);
  await t.play("a1@0 b1@1", 2);
  const goOn = await stalled;
  const before = t.sent().length;
  const { MessageBody: body } = t.sent().at(-1);
  await t.deliver([body, body, body]);
  await t.until(12);
  expect(t.sent().length - before).toBe(1);
  goOn();
  await t.until(70);
  expect(t.handled()).toEqual(["a1", "b1"]);
});

test("a request for a round does not rely on the round of a message that SQS has already deleted", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "10s" } });
  await t.play("a1@0", 1);
  const isWake = (request) => sends("!dispatcher")(request);
  t.faults.lose(isWake);
  await t.play("b1@1", 2);
  const request = t.sent().at(-1).MessageBody;
  // The second delivery of a deleted message starts a round, dies in it, and never comes again.
  const stalled = t.faults.stall(readsAnnouncements);
  void t.deliver([JSON.stringify({ ...JSON.parse(request), id: "deleted" })]);
  await stalled;
  await t.deliver([request]);
  await t.until(60);
  expect(t.handled()).toEqual(["a1", "b1"]);
});

test("a slot that has ended by another consumer's clock is not refunded, since that would free the other's", async () => {
  const t = await timeline({ concurrency: { limit: 20 } });
  const [charge] = chargesOf(t.job.settings, "=a", {});
  const withStore = (aheadMs, work) =>
    inNewProcess(
      async () => {
        const store = new LimitStore(backendFor(currentRuntime(), t.job.settings));
        await store.load([charge]);
        const result = work(store);
        await store.commit();
        return result;
      },
      { aheadMs },
    );
  const take = (aheadMs, reservation) =>
    withStore(aheadMs, (store) =>
      store.reserve({ atMs: 0, maxLostRaces: 1, reserved: new Map() }, charge, reservation),
    );
  const ending = { untilMs: START_MS + 5000, cost: 1 };
  const others = { untilMs: START_MS + 60_000, cost: 1 };

  await take(0, ending);
  await take(6000, others);
  await refundAll(backendFor(currentRuntime(), t.job.settings), [{ charge, reservation: ending }]);
  expect(await withStore(0, (store) => store.stateOf(charge).reservations)).toMatchObject([others]);
});

const isDispatcherMessage = ({ MessageBody }) => MessageBody.includes("!dispatcher");

test("timers that find a round under way leave one timer between them, so that SQS's copies cannot pile up", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "1m" } });
  const stalled = t.faults.stall(readsAnnouncements);
  await t.play("a1@0 b1@1", 2);
  await stalled;
  const before = t.sent().length;
  const { wake: _, ...message } = JSON.parse(t.sent().at(-1).MessageBody);
  for (const id of ["x", "y", "z"]) await t.deliver([JSON.stringify({ ...message, token: "", id })]);
  expect(t.sent().length - before).toBe(1);
  await t.until(70);
  expect(t.handled()).toEqual(["a1", "b1"]);
});

test("copies of the dispatcher's own timer do not go round while a round lasts, and the next round replaces it", async () => {
  const t = await timeline({ tenant: by, rateLimit: { limit: 1, per: "1m" } });
  await t.play("a1@0", 1);
  t.faults.lose((request) => sends("!dispatcher")(request) && request.DelaySeconds > 0);
  await t.play("b1@1", 2);
  const timer = t.sent().findLast(isDispatcherMessage).MessageBody;
  const stalled = t.faults.stall(readsAnnouncements);
  void t.deliver([JSON.stringify({ ...JSON.parse(timer), id: "wake", wake: "" })]);
  const goOn = await stalled;
  const before = t.sent().length;
  for (let copies = 0; copies < 3; copies++) await t.deliver([timer]);
  await t.until(12);
  expect(t.sent().length - before).toBe(1);
  goOn();
  await t.until(70);
  expect(t.handled()).toEqual(["a1", "b1"]);
});

test("a request for another round counts only once its timer has been sent", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "10s" } });
  await t.play("a1@0", 1);
  t.faults.lose(sends("!dispatcher"));
  await t.play("b1@1", 2);
  const request = t.sent().at(-1).MessageBody;
  // One consumer dies in its round, and another as it sends the timer for the end of that round's lease.
  for (const diesAt of [readsAnnouncements, sends("!dispatcher")]) {
    const stalled = t.faults.stall(diesAt);
    void t.deliver([diesAt === readsAnnouncements ? request : JSON.stringify({ ...JSON.parse(request), token: "" })]);
    await stalled;
  }
  await t.deliver([request]);
  await t.until(60);
  expect(t.handled()).toEqual(["a1", "b1"]);
});

test("a run whose entry was never written starts within 30 s of the last fault, with time left for its requests", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "10s" } });
  await t.play("a1@0", 1);
  // Its message fails at 1, 6, 16 and 31 s, and then stays hidden for the longest time.
  t.faults.fail(({ Key }) => Key?.sk.S.startsWith("run#"), 4);
  await t.play("b1@1", 100);
  expect(t.faults.pending()).toBe(0);
  expect(startOf(t, "b1")).toBeLessThanOrEqual(31 + 29);
});

test("an announcement that lands late, on top of a newer one, is not taken for the one that the round has read", async () => {
  const t = await timeline({ rateLimit: { limit: 1, per: "10s" } });
  const timedOut = timeOutOneTry(
    t.runtime.dynamo,
    (request) => isWrite(request) && request.Key.sk.S.startsWith("new#"),
  );
  const stalled = t.faults.stall(({ command, Key }) => command === "DeleteItem" && Key.sk.S.startsWith("run#"));
  await t.play("a1@0 b1@7.3", 7.5);
  // The round has read the queue and sent b1 its permit, so it will keep no pointer to the queue that c1 now joins.
  const goOn = await stalled;
  await t.play("c1@7.5", 8);
  const landLate = await timedOut;
  await landLate();
  goOn();
  await t.until(60);
  expect(t.handled()).toEqual(["a1", "b1", "c1"]);
});

test.each([
  ["slots", { concurrency: { limit: 1, bucket: "pool" } }],
  ["a rate", { rateLimit: { limit: 1, per: "4s", bucket: "pool" } }],
])("a lost wake-up costs no more after two jobs have long taken turns at %s", async (_, limit) => {
  const t = await timelineOf({ x: { tenant, ...limit }, y: { tenant, ...limit } }, takes("4s"));
  const [x, y] = t.jobs;
  await publishAll(t, eventsFor("a", 25), x);
  await publishAll(t, eventsFor("b", 25), y);
  await t.until(150);
  t.faults.lose(sends('"wake":"pool'));
  await t.until(2000);
  const pauses = t.calls.slice(1).map(({ at }, index) => at - t.calls[index].at);
  // A lease, and the 30 s that a fault may cost after it.
  expect(Math.max(...pauses)).toBeLessThanOrEqual(55 + 30);
  await t.expectSettled();
});

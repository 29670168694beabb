import { PGlite } from "@electric-sql/pglite";
import { publish, publishAfterCommit, publishMany } from "debounce-for";
import { defer, withDefer } from "debounce-for/defer";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { errorOf, refusal } from "../support/errors.js";
import { isWrite } from "../support/faults.js";
import { timeline, timelineOf } from "../support/timeline.js";

let db;
beforeAll(async () => {
  db = await PGlite.create();
  // The constraint is checked by COMMIT, after the transaction's callback has returned.
  await db.exec("create table products (id text unique deferrable initially deferred)");
});
beforeEach(() => db.exec("truncate products"));
afterAll(() => db.close());

const everyEvent = { withoutOverlapping: true, key: undefined };
const saved = async () => (await db.query("select id from products order by id")).rows.map(({ id }) => id);
const transaction = (work) => publishAfterCommit(() => db.transaction(work));
const rollBack = () => Promise.reject(new Error("Out of stock"));

async function save(t, tx, id) {
  await tx.query("insert into products values ($1)", [id]);
  return publish(t.job, { id });
}

async function savepoint(tx, work) {
  await tx.exec("savepoint s");
  await publishAfterCommit(work).catch(() => tx.exec("rollback to s"));
  await tx.exec("release s");
}

async function handledBy(t) {
  await t.travel("1m");
  return t.handled();
}

function latch() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

test("events are held until the commit, so that a handler finds what was saved", async () => {
  const found = [];
  const t = await timeline(everyEvent, async () => found.push(await saved()));
  const result = await transaction(async (tx) => {
    expect(await save(t, tx, "a1")).toEqual({ accepted: true, outcome: "held" });
    expect(await publishMany(t.job, [{ id: "b1" }])).toMatchObject({ held: 1, accepted: 0 });
    expect(t.faults.requests).toEqual([]);
    return "done";
  });
  expect([result, await handledBy(t), found]).toEqual(["done", ["a1", "b1"], [["a1"], ["a1"]]]);
});

test.each([
  ["a rollback", rollBack, /Out of stock/],
  ["a COMMIT that fails", (tx) => tx.exec("insert into products values ('a1')"), /duplicate key/],
])("%s leaves no token, lock, message or count", async (_name, ending, message) => {
  const t = await timeline({ unique: { until: "finished" } });
  await expect(transaction((tx) => save(t, tx, "a1").then(() => ending(tx)))).rejects.toThrow(message);
  expect([await saved(), t.faults.requests, t.metrics]).toEqual([[], [], []]);
  expect((await t.publish("a2")).outcome).toBe("accepted");
});

test("a bad event throws inside the transaction, in time to roll it back", async () => {
  const t = await timeline({ debounce: { window: "5s" } });
  const error = await errorOf(() => transaction((tx) => save(t, tx, "a1").then(() => publish(t.job, {}))));
  expect([error.code, await saved(), await handledBy(t)]).toEqual(["INVALID_KEY", [], []]);
});

test("nested scopes follow their savepoints, and events keep their order", async () => {
  const t = await timeline(everyEvent);
  await transaction(async (tx) => {
    await save(t, tx, "a1");
    await savepoint(tx, () => save(t, tx, "b1"));
    await savepoint(tx, async () => {
      await savepoint(tx, () => save(t, tx, "c1"));
      await rollBack();
    });
    await save(t, tx, "d1");
    expect(t.faults.requests).toEqual([]);
  });
  expect([await saved(), await handledBy(t)]).toEqual(Array(2).fill(["a1", "b1", "d1"]));
});

test("a savepoint that was released goes down with its transaction", async () => {
  const t = await timeline(everyEvent);
  await errorOf(() => transaction((tx) => savepoint(tx, () => save(t, tx, "a1")).then(rollBack)));
  expect([await saved(), await handledBy(t)]).toEqual([[], []]);
});

test("a rolled-back event does not replace the one before it", async () => {
  const t = await timelineOf({ x: { debounce: { window: "5s" } }, y: everyEvent });
  await transaction(async (tx) => {
    for (const id of ["a1", "a2"]) await save(t, tx, id);
    await publish(t.jobs[1], { id: "b1" });
    await savepoint(tx, () => save(t, tx, "a3").then(rollBack));
  });
  await t.until(10);
  expect([t.ran(), t.counters().debounced]).toEqual(["y:b1@0 x:a2@5", 1]);
});

test("concurrent transactions publish exactly what each committed", async () => {
  const t = await timeline(everyEvent);
  const ids = [..."abcdefgh"];
  await Promise.allSettled(ids.map((id, n) => transaction((tx) => save(t, tx, id).then(() => n % 2 && rollBack()))));
  expect([await saved(), (await handledBy(t)).sort()]).toEqual(Array(2).fill([..."aceg"]));
});

test("scopes that interleave do not mix, with each other or with a plain publish", async () => {
  const t = await timeline(everyEvent);
  const [first, second] = [latch(), latch()];
  const scope = (id, ending) => publishAfterCommit(() => publish(t.job, { id }).then(ending));
  const committing = scope("a1", () => first);
  const failing = errorOf(() => scope("b1", () => second.then(rollBack)));
  await publish(t.job, { id: "c1" });
  expect(await handledBy(t)).toEqual(["c1"]);
  first.open();
  await committing;
  second.open();
  await failing;
  expect(await handledBy(t)).toEqual(["c1", "a1"]);
});

test.each([
  ["goes out after a commit", () => {}, "accepted", ["a1"]],
  ["is discarded after a rollback", rollBack, "discarded", []],
])("a publish that outlives its scope %s", async (_name, ending, outcome, handled) => {
  const t = await timeline(everyEvent);
  const later = latch();
  let publishing;
  await errorOf(() =>
    publishAfterCommit(() => {
      publishing = later.then(() => publish(t.job, { id: "a1" }));
      return ending();
    }),
  );
  later.open();
  expect([(await publishing).outcome, await handledBy(t)]).toEqual([outcome, handled]);
});

test("an inner scope that outlives the outer one decides for itself", async () => {
  const t = await timeline(everyEvent);
  const later = latch();
  let inner;
  await publishAfterCommit(async () => {
    inner = publishAfterCommit(() => publish(t.job, { id: "b1" }).then(() => later));
    await publish(t.job, { id: "a1" });
    await t.travel("0s");
  });
  expect(await handledBy(t)).toEqual(["a1"]);
  later.open();
  await inner;
  expect(await handledBy(t)).toEqual(["a1", "b1"]);
});

test("a publish that was deferred inside a transaction follows its outcome", async () => {
  const t = await timeline(everyEvent);
  const deferPublish = async (id) => void defer(() => publish(t.job, { id }));
  await withDefer(async () => {
    await transaction(() => deferPublish("a1"));
    await errorOf(() => transaction(() => deferPublish("b1").then(rollBack)));
  })();
  expect(await handledBy(t)).toEqual(["a1"]);
});

test("if publishing fails after the commit, the error says so and lists the events", async () => {
  const t = await timeline({ debounce: { window: "5s" } });
  t.faults.fail((request) => isWrite(request) && request.Key.pk.S.endsWith("b"));
  const error = await errorOf(() => transaction((tx) => save(t, tx, "a1").then(() => save(t, tx, "b1"))));
  expect(error.message).toMatch(/has committed: publish only them again/);
  expect(error.failed).toMatchObject([{ index: 1, job: "job", payload: { id: "b1" } }]);
  expect([await saved(), await handledBy(t)]).toEqual([["a1", "b1"], ["a1"]]);
});

test("a transaction that has already begun is refused, with the mend", async () => {
  expect(await errorOf(() => publishAfterCommit(Promise.resolve()))).toEqual(refusal("INVALID_ARGUMENT", /function/));
});

import { publishMany } from "debounce-for";
import { describe, expect, test } from "vitest";
import { isWrite } from "../support/faults.js";
import { distinct, overlaps, takes, timeline, times, version } from "../support/timeline.js";

const batch = (more) => ({ batch: { window: "10s", maxSize: 3, ...more } });
const slow = takes("20s");
const sizes = (t) => t.calls.map(({ ids }) => ids.length);

// biome-ignore format: a table
test.each([
  ["a set keeps each key's last event, and runs a window after the last of all", batch(), undefined, "a1@0 b1@3 a2@6", "a2+b1@16"],
  ["a full batch does not wait", batch(), undefined, "a1@0 b1@1 c1@2", "a1+b1+c1@2"],
  ["repeats of a key do not fill it", batch(), undefined, "a1@0 a2@1 a3@2", "a3@12"],
  ["what follows a full batch has its own window", batch(), undefined, "a1@0 b1@1 c1@2 d1@3", "a1+b1+c1@2 d1@13"],
  ["maxWait bounds a trickle", batch({ maxWait: "20s" }), undefined, "a1@0 a2@8 b1@16 b2@24", "a2+b1@20 b2@34"],
  ["an item published during a run is kept for the next", batch(), slow, "a1@0 b1@12", "a1@10 b1@30"],
  ["…also one whose key is in that run", batch(), slow, "a1@0 b1@0 a2@12", "a1+b1@10 a2@30"],
  ["a batch that fills during a run starts when that ends", batch(), slow, "a1@0 b1@27 c1@28 d1@29", "a1@10 b1+c1+d1@30"],
  ["a backlog loses nothing to a TTL", batch(), undefined, "pause@0 a1@0 b1@900 resume@1800", "a1+b1@1800"],
  ["groups are timed and filled apart", batch({ groupBy: ({ id }) => id[0] }), undefined, "xa1@0 ya1@1 xb1@2 xc1@3", "xa1+xb1+xc1@3 ya1@11"],
  ["a lower version does not replace", { ...batch(), version }, undefined, "a5@0 b1@0 a4@0", "a5+b1@10"],
  ["a lower version does not restart the window", { ...batch(), version }, undefined, "a5@0 a4@8", "a5@10"],
  ["a lower version does not follow, during the run or after", { ...batch(), version }, slow, "a5@0 a4@15 a3@60 b1@60", "a5@10 b1@70"],
  ["a version outlives its token", { ...batch(), version }, undefined, "a5@0 a4@1000", "a5@10"],
])("%s", async (_name, options, handler, script, ran) => {
  const t = await timeline(options, handler);
  await t.play(script, 2000);
  expect(t.ran()).toBe(ran);
  expect(overlaps(t.calls)).toEqual([]);
  await t.expectSettled();
});

test("a lower version whose write is slow does not follow either", async () => {
  const t = await timeline({ ...batch(), version });
  await t.play("a5@0", 9);
  const stalled = t.faults.stall(isWrite);
  const publishing = t.publish("a4");
  const resume = await stalled;
  await t.until(11);
  resume();
  await publishing;
  await t.until(100);
  expect(t.ran()).toBe("a5@10");
  await t.expectSettled();
});

test("the handler gets the events in order of arrival, and the group as its key", async () => {
  const t = await timeline(batch({ maxSize: 9, groupBy: () => 42 }));
  await t.play("d1@0 a1@1 c1@2 b1@3 a2@4", 100);
  expect(t.calls).toMatchObject([{ ids: ["d1", "c1", "b1", "a2"], run: { key: "42", events: 5 } }]);
});

test("a stream from many publishers runs in full batches, with a few messages for each", async () => {
  const t = await timeline(batch({ maxSize: 50 }));
  await t.play(times(220, (index) => `k${index}_1@${index / 100}`).join(" "), 100);
  expect([sizes(t), new Set(t.handled()).size]).toEqual([[50, 50, 50, 50, 20], 220]);
  expect(t.usage().messagesSent).toBeLessThanOrEqual(25);
});

test("an import runs in full batches, with a message or two for each", async () => {
  const t = await timeline(batch({ maxSize: 300 }));
  await publishMany(t.job, distinct(700));
  await t.until(100);
  expect(t.calls.map(({ ids, at }) => `${ids.length}@${at}`)).toEqual(["300@0", "300@0", "100@10"]);
  expect([new Set(t.handled()).size, t.usage().messagesSent]).toEqual([700, 4]);
});

test("no row grows with the set", async () => {
  const t = await timeline(batch({ maxSize: 1000 }));
  await publishMany(t.job, distinct(100));
  expect(Math.max(...(await t.rows()).map((row) => JSON.stringify(row).length))).toBeLessThan(400);
});

test("keys that keep coming back do not starve the others", async () => {
  const t = await timeline(
    batch({ window: "0s" }),
    (events, _run, t) => t.calls.length < 8 && publishMany(t.job, events),
  );
  await publishMany(t.job, distinct(12));
  await t.until(100);
  expect(new Set(t.handled().slice(0, 12)).size).toBe(12);
  await t.expectSettled();
});

test("a batch of large payloads is cut short at 16 MiB", async () => {
  const t = await timeline(batch({ maxSize: 100 }));
  await publishMany(
    t.job,
    distinct(70).map((event) => ({ ...event, text: "x".repeat(250 * 1024) })),
  );
  await t.until(100);
  expect(sizes(t)).toEqual([66, 4]);
});

describe("failures", () => {
  const options = { ...batch(), retry: { attempts: 2, backoff: "30s" } };
  const failing = (id, how) => (events, run) => {
    for (const event of events) if (event.id === id) run.failItem(event, new Error(`${id} is bad`), how);
  };
  const throwing = () => Promise.reject(new Error("down"));

  // biome-ignore format: a table
  test.each([
    ["only a failed item is retried, and then dead-lettered", failing("a1"), "a1@0 b1@0", "a1+b1@10 a1@40", ["a1"]],
    ["a permanent failure is not retried", failing("a1", { permanent: true }), "a1@0 b1@0", "a1+b1@10", ["a1"]],
    ["a failed item sits out its backoff while others run", failing("a1"), "a1@0 b1@15", "a1@10 b1@25 a1@40", ["a1"]],
    ["a newer event replaces a failed item", failing("a1"), "a1@0 a2@15", "a1@10 a2@25", []],
    ["a throw fails every item once none has run alone, and each has its own attempts", throwing, "a1@0 b1@30", "a1@10! a1+b1@40! b1@40! a1@40! a1+b1@40! a1@40! b1@70!", ["a1", "b1"]],
    ["failPermanently fails every item", (_events, run) => run.failPermanently("no"), "a1@0 b1@0", "a1+b1@10", ["a1", "b1"]],
  ])("%s", async (_name, handler, script, ran, dead) => {
    const t = await timeline(options, handler);
    await t.play(script, 1000);
    expect([t.ran(), t.dead().sort()]).toEqual([ran, dead]);
    await t.expectSettled();
  });

  test("an item's dead letter has its own key and error", async () => {
    const t = await timeline(options, failing("b1"));
    await t.play("a1@0 b1@0", 100);
    expect(t.deadLetters(t.job)).toMatchObject([{ key: "b", attempts: 2, error: { message: "b1 is bad" } }]);
    expect(t.counters()).toMatchObject({ succeeded: 1, retried: 1, deadLettered: 1 });
  });

  test("failItem refuses a copy, so that a failure is never taken for a success", async () => {
    const t = await timeline(options, ([event], run) => run.failItem({ ...event }, new Error("bad")));
    await t.play("a1@0", 100);
    expect(t.deadLetters(t.job)[0].error.message).toMatch(/not in this batch.*Pass the element itself/);
  });

  test("a failed batch is retried whole and under its id, whatever the jitter", async () => {
    const t = await timeline(
      { ...options, ...batch({ maxSize: 20 }) },
      (_events, run) => run.attempt < 2 && throwing(),
    );
    let draws = 0;
    t.runtime.random = () => (draws++ * 0.37) % 1;
    await publishMany(t.job, distinct(20));
    await t.until(100);
    expect(sizes(t)).toEqual([20, 20]);
    expect(t.calls[1].run.id).toBe(t.calls[0].run.id);
  });
});

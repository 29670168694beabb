// Batches whose keys are spread over shards.
import { cancel, defineJob, publishMany } from "debounce-for";
import { dead, flush, inspect, list, redrive } from "debounce-for/admin";
import { describe, expect, test } from "vitest";
import { keyedItemRow } from "../../lib/format/address.js";
import { possibleShardsOf, shardOf } from "../../lib/format/shards.js";
import { eventIdFrom } from "../../lib/format/tokens.js";
import { busiestSpan, distinct, key, timeline, times, version } from "../support/timeline.js";
import { deployableTimeline } from "./deploys.js";
import { mostAtOnce } from "./steps.js";

const batch = { window: "10s", maxSize: 100, shards: 4 };
const inShop = { ...batch, groupBy: () => "shop" };
const idsOf = (events) => events.map(({ id }) => id).sort();
const EVENTS = distinct(24);

test("the shard of a name never changes between releases", () => {
  expect(["a", "b"].map(possibleShardsOf)).toEqual([
    [0, 1, 2, 91],
    [0, 1, 9, 97],
  ]);
});

test("names are spread evenly, and one more shard takes names only into itself", () => {
  const names = times(8000, String);
  const sizes = Object.values(Object.groupBy(names, (name) => shardOf(name, 8))).map(({ length }) => length);
  expect([sizes.length, Math.min(...sizes) > 900, Math.max(...sizes) < 1100]).toEqual([8, true, true]);
  const moved = names.filter((name) => shardOf(name, 8) !== shardOf(name, 9));
  expect(new Set(moved.map((name) => shardOf(name, 9)))).toEqual(new Set([8]));
});

test.each([0, 101, 1.5, "4"])("shards: %j is refused", (shards) => {
  expect(() => defineJob({ name: "job", key, batch: { ...batch, shards } })).toThrow(/batch.shards .* from 1 to 100/);
});

test("withoutOverlapping: true is refused, since shards overlap", () => {
  expect(() => defineJob({ name: "job", key, batch, withoutOverlapping: true })).toThrow(/side by side.*\{ lock/);
});

test("each shard has a partition, and its runs go side by side under the group's name", async () => {
  const t = await timeline({ batch: inShop }, (_events, _run, t) => t.sleep("5s"));
  await publishMany(t.job, EVENTS);
  expect(new Set((await t.rows()).map(({ pk }) => pk)).size).toBe(4);
  expect((await list(t.job)).keys).toMatchObject([{ key: "shop", events: 24 }]);
  await t.until(60);
  expect(t.calls.map(({ at, run }) => `${run.key}@${at}`)).toEqual(times(4, () => "shop@10"));
  expect(t.handled().sort()).toEqual(idsOf(EVENTS));
  await t.expectSettled();
});

test("a key's newer event replaces the one that waits, and waits for the key's run", async () => {
  const t = await timeline({ batch }, (_events, _run, t) => t.sleep("20s"));
  await t.play("a1@0 a2@1 a3@12", 100);
  expect(t.ran()).toBe("a2@11 a3@31");
});

test("a lock and a rate for each key go by the group", async () => {
  const locked = await timeline({ batch: inShop, withoutOverlapping: { lock: "shop" } }, (_e, _r, t) => t.sleep("5s"));
  await publishMany(locked.job, EVENTS);
  await locked.until(100);
  expect([locked.calls.length, mostAtOnce(locked.calls)]).toEqual([4, 1]);
  await locked.stop();

  const t = await timeline({ batch: inShop, rateLimit: { limit: 1, per: "20s", perKey: true } });
  await publishMany(t.job, EVENTS);
  await t.until(100);
  expect([t.calls.length, busiestSpan(t.calls, 20)]).toEqual([4, 1]);
});

test("a dead letter names its key and group, and is redriven into its shard", async () => {
  let isDown = true;
  const t = await timeline({ batch: inShop }, (_events, run) => isDown && run.failPermanently(new Error("Down")));
  await publishMany(t.job, EVENTS);
  await t.until(60);
  for (const event of EVENTS.slice(0, 6)) {
    expect((await dead(t.job, { key: key(event) })).letters).toMatchObject([{ key: key(event), group: "shop" }]);
  }
  isDown = false;
  await t.publish("k3_2");
  const { letters } = await redrive(t.job);
  expect(letters.filter(({ outcome }) => outcome !== "redriven")).toMatchObject([
    { key: "k3_", outcome: "superseded" },
  ]);
});

test("inspect, flush and cancel find a key, or a whole group, with no shard given", async () => {
  const t = await timeline({ batch: inShop });
  const group = { group: "shop" };
  await publishMany(t.job, EVENTS);
  for (const event of EVENTS.slice(0, 6)) {
    expect(await inspect(t.job, key(event), group)).toMatchObject({ total: 1 });
    expect(await cancel(t.job, key(event), group)).toMatchObject({ cancelled: 1 });
  }
  await flush(t.job, key(EVENTS[23]), group);
  await t.until(1);
  expect(t.calls.map(({ ids }) => ids.includes(EVENTS[23].id))).toEqual([true]);
  const left = 18 - t.handled().length;
  expect(await inspect(t.job, undefined, group)).toMatchObject({ total: left });
  expect(await cancel(t.job, undefined, { ...group, all: true })).toMatchObject({ cancelled: left });
});

describe.each([
  [undefined, 32],
  [32, 3],
  [8, 1],
])("a deploy from %s shards to %s", (from, to) => {
  async function deploy(options = {}) {
    const t = await deployableTimeline({ job: { batch, ...options } });
    const [before, after] = [from, to].map((shards) => t.build({ changes: { batch: { ...batch, shards } } }));
    t.deploy(before);
    await before.call("publishMany", "job", EVENTS);
    return { t, before, after };
  }

  test("loses nothing, and every event that waits can be found", async () => {
    const { t, after } = await deploy();
    t.deploy(after);
    expect(await after.call("inspect", "job")).toMatchObject({ total: 24 });
    for (const event of EVENTS.slice(0, 6)) {
      expect(await after.call("cancel", "job", key(event))).toMatchObject({ cancelled: 1 });
    }
    await t.until(60);
    expect(t.calls.flatMap(({ ids }) => ids).sort()).toEqual(idsOf(EVENTS.slice(6)));
  });

  test("runs no waiting version after a higher one", async () => {
    const { t, after } = await deploy({ version });
    t.deploy(after);
    const newer = EVENTS.map((event) => ({ id: `${key(event)}2` }));
    await after.call("publishMany", "job", newer, { window: "0s" });
    await t.until(60);
    expect(t.calls.flatMap(({ ids }) => ids).sort()).toEqual(idsOf(newer));
  });

  test("runs a flushed version at once, under its own id", async () => {
    const t = await deployableTimeline({ job: { batch, version } });
    const [before, after] = [from, to].map((shards) => t.build({ changes: { batch: { ...batch, shards } } }));
    t.deploy(after);
    for (const event of EVENTS.slice(0, 6)) await before.call("publish", "job", event, { id: event.id });
    await after.call("flush", "job");
    await t.until(2);
    const ids = t.calls.flatMap(({ input, run }) => input.map((event) => [event.id, run.idOf(event)]));
    expect(ids.sort()).toEqual(idsOf(EVENTS.slice(0, 6)).map((id) => [id, eventIdFrom(`job ${id}`)]));
  });
});

describe("a deploy from 2 shards to 8, and its rollback,", () => {
  const SOME = EVENTS.slice(0, 8);
  const withVersion = (number, events = SOME) => events.map((event) => ({ id: `${key(event)}${number}` }));
  const outcomesOf = ({ letters }) => letters.map(({ key, outcome }) => `${key} ${outcome}`).sort();
  const failOld = ([{ id }], run) => id.endsWith("1") && run.failPermanently(new Error("Down"));

  async function start(options, handler = undefined) {
    const t = await deployableTimeline({ job: { batch, ...options } }, handler);
    const builds = [2, 8, undefined].map((shards) => t.build({ changes: { batch: { ...batch, shards } } }));
    t.deploy(builds[0]);
    return [t, ...builds];
  }

  test("forget no version that has run, or been cancelled", async () => {
    const [t, two, eight] = await start({ version });
    await two.call("publishMany", "job", withVersion(5), { delay: "10m" });
    t.deploy(eight);
    await eight.call("publishMany", "job", withVersion(9), { window: "0s" });
    await t.until(60);
    t.deploy(two);
    await t.until(700);
    expect(t.calls.flatMap(({ ids }) => ids).sort()).toEqual(idsOf(withVersion(9)));

    await two.call("publishMany", "job", withVersion(20), { delay: "10m" });
    for (const event of SOME) await eight.call("cancel", "job", key(event));
    expect(await eight.call("publishMany", "job", withVersion(15))).toMatchObject({ outdated: 8 });
  });

  test.each(["after the deploy", "after the rollback"])(
    "redrive only what no newer event has followed, %s",
    async (when) => {
      const [t, two, eight] = await start({}, failOld);
      await two.call("publishMany", "job", SOME);
      await t.until(30);
      t.deploy(eight);
      await eight.call("publishMany", "job", withVersion(2, SOME.slice(0, 4)));
      await t.until(60);
      const build = when === "after the deploy" ? eight : two;
      expect(await build.call("inspect", "job", key(SOME[7]))).toMatchObject({ lastOutcome: "deadLettered" });
      const expected = SOME.map((event, index) => `${key(event)} ${index < 4 ? "superseded" : "redriven"}`);
      expect(outcomesOf(await build.call("redrive", "job"))).toEqual(expected);
    },
  );

  test("keep a dead letter while its key has an event in its old shard", async () => {
    const [t, two, eight] = await start({}, failOld);
    await two.call("publishMany", "job", SOME);
    await t.until(30);
    await two.call("publishMany", "job", withVersion(2), { delay: "10m" });
    const outcomes = (await eight.call("redrive", "job")).letters.map(({ outcome }) => outcome);
    expect(new Set(outcomes)).toEqual(new Set(["unsettled", "superseded"]));
  });

  const moved = EVENTS.find((event) => shardOf(keyedItemRow(key(event)), 8) >= 2);

  test("keep the dead letter of a key's last event when an earlier one runs in its old shard", async () => {
    const failNew = ([{ id }], run, t) => id.endsWith("2") && t.calls.length === 1 && run.failPermanently(new Error());
    const [t, two, eight] = await start({}, failNew);
    await two.call("publish", "job", moved, { delay: "10m" });
    await t.until(1);
    t.deploy(eight);
    await eight.call("publishMany", "job", withVersion(2, [moved]));
    await t.until(700);
    expect(outcomesOf(await eight.call("redrive", "job"))).toEqual([`${key(moved)} redriven`]);
  });

  describe("during a run of the old definition,", () => {
    /** Version 1 runs from 10 s and fails for good at 15 s. Version 2 runs in the key's new shard from 11 s. */
    async function runSideBySide(newerTakes) {
      const handler = ([{ id }], run, t) =>
        id.endsWith("1") ? t.sleep("5s").then(() => run.failPermanently(new Error("Down"))) : t.sleep(newerTakes);
      const [t, two, eight] = await start({ version }, handler);
      await two.call("publish", "job", moved);
      await t.until(11);
      t.deploy(eight);
      await eight.call("publishMany", "job", withVersion(2, [moved]), { window: "0s" });
      await t.until(60);
      expect(t.calls.map(({ at }) => at)).toEqual([10, 11]);
      return [t, eight];
    }

    test("redrive no version after a higher one that has ended first", async () => {
      const [, eight] = await runSideBySide("1s");
      expect(outcomesOf(await eight.call("redrive", "job"))).toEqual([`${key(moved)} superseded`]);
    });

    test("let the key's tombstone expire if a higher version ends after a dead letter", async () => {
      const [t] = await runSideBySide("9s");
      const { ttl } = (await t.rows()).find(({ sk }) => sk.startsWith("past#"));
      expect(ttl - t.now() / 1000).toBeLessThan(15 * 86_400);
    });
  });

  test("keep the dead letters from before the job had shards", async () => {
    const [t, two, , none] = await start({}, failOld);
    t.deploy(none);
    await none.call("publishMany", "job", SOME);
    await t.until(30);
    expect(outcomesOf(await two.call("redrive", "job"))).toEqual(SOME.map((event) => `${key(event)} policyChanged`));
  });
});

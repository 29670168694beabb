import { describe, expect, test } from "vitest";
import { errorOf, refusal } from "../support/errors.js";
import { distinct, key, overlaps, takes, timeline, timelineOf, times, version } from "../support/timeline.js";
import { changesRow, errorNamed, expectRan, isRead, keyIn, publishAll, startOf } from "../timelines/steps.js";

const debounce = { window: "5s" };
const withoutOverlapping = { lock: "product" };

describe.each([
  { timeout: "30s", leaseS: 55 },
  { timeout: "14m", leaseS: 865 },
])("with a timeout of $timeout", ({ timeout, leaseS }) => {
  test("a run that waited for a lock starts when it is due, not when the holder's lease would end", async () => {
    const jobs = { x: { withoutOverlapping, timeout }, y: { withoutOverlapping, debounce } };
    const t = await timelineOf(jobs, takes("20s"));
    await t.play("x:a1@0 y:a2@1 y:a3@2 y:a4@19", 1000);
    expectRan(t, "x:a1@0 y:a4@24");
  });

  test.each(["a1@0", "a1@0 a2@1 a3@13 a4@14"])("%s runs within 30 s of the end of throttled reads", async (script) => {
    const t = await timeline({ debounce, timeout });
    const isThrottled = (request) => isRead(request) && t.seconds() >= 5 && t.seconds() < 12;
    t.faults.on(isThrottled, () => Promise.reject(errorNamed("ThrottlingException")), Infinity);
    await t.play(script, 42);
    expect(t.handled()).toEqual([script.split(/[ @]/).at(-2)]);
  });

  test("a killed run is tried again within 30 s of its lease's end", async () => {
    const t = await timeline({ debounce, timeout }, (_event, _run, t) => t.calls.length === 1 && t.crash());
    await t.play("a1@0", 5 + leaseS + 30);
    expect(t.calls).toHaveLength(2);
    expect(t.calls[1].at).toBeGreaterThanOrEqual(5 + leaseS - 10);
  });
});

test.each([1, 2, 3])("later events do not wait out another's backoff if write %i after its run fails", async (nth) => {
  let writes = 0;
  const t = await timeline({ withoutOverlapping: true, retry: { backoff: "1h" } }, async ({ id }, run, t) => {
    if (id !== "a1" || run.attempt > 1 || writes > 0) return;
    await t.sleep("2s");
    t.faults.fail((request) => changesRow(request) && ++writes === nth);
    throw new Error("a1 failed");
  });
  await t.play("a1@0 a2@1 a3@400", 5000);
  expect(startOf(t, "a2")).toBeLessThanOrEqual(100);
  expect(startOf(t, "a3")).toBeLessThanOrEqual(402);
  expect(new Set(t.handled())).toEqual(new Set(["a1", "a2", "a3"]));
});

test("the runs of one crashed invocation are each tried again alone, with no delay between them", async () => {
  const crashesAll = (_event, _run, t) => t.seconds() < 10 && t.sleep("1s").then(t.crash);
  const t = await timeline({ debounce }, crashesAll);
  await publishAll(t, distinct(8));
  await t.until(200);
  expect(t.calls.map(({ at }) => at)).toEqual([...times(8, () => 5), ...times(8, () => 60)]);
});

describe("a batch", () => {
  const batch = { window: "5s", maxSize: 50 };

  test("runs although its schema takes 250 ms for each event", async () => {
    let parse = async () => {};
    const validate = (value) => parse().then(() => ({ value }));
    const t = await timeline({ batch, schema: { "~standard": { version: 1, vendor: "test", validate } } });
    t.pause();
    await publishAll(t, distinct(50));
    // One after another, as work for the processor would be.
    let last = Promise.resolve();
    parse = () => {
      last = last.then(() => t.sleep("250ms"));
      return last;
    };
    await t.play("resume@1", 120);
    expect(t.counters()).toMatchObject({ succeeded: 50, deadLettered: 0 });
  });

  test("counts the events that were removed when one could not be", async () => {
    let stuck;
    const t = await timeline({ batch }, (_events, _run, t) => {
      const isStuck = (request) => {
        if (!changesRow(request) || !keyIn(request).sk.startsWith("item#")) return false;
        stuck ??= keyIn(request).sk;
        return keyIn(request).sk === stuck && t.seconds() < 20;
      };
      t.faults.fail(isStuck, Infinity);
    });
    await publishAll(t, distinct(49));
    await t.until(19);
    expect(t.counters().succeeded).toBe(48);
    await t.until(1000);
    expect(t.counters().succeeded).toBe(49);
    await t.expectSettled();
  });

  test("that fails while events keep coming reads in step with its attempts", async () => {
    const options = { batch: { window: "1s", maxSize: 10 }, retry: { backoff: "1h" } };
    const t = await timeline(options, () => Promise.reject(new Error("The index is down")));
    await t.play(times(80, (index) => `k${index}_1@${2 * index}`).join(" "), 200);
    const attempts = t.calls.flatMap(({ ids }) => ids).length;
    expect(attempts).toBeGreaterThan(0);
    expect(t.usage().tableReads).toBeLessThanOrEqual(5 * (80 + attempts));
  });

  test("gives each event an id that stays when others join it", async () => {
    const seen = [];
    const t = await timeline({ batch, retry: { backoff: "10s" } }, (events, run, t) => {
      seen.push(...events.map((event) => [event.id, run.idOf(event)]));
      if (t.calls.length === 1) throw new Error("The index is down");
    });
    await t.play("a1@0 b1@10 a2@100", 200);
    expect(seen.map(([id]) => id).toSorted()).toEqual(["a1", "a1", "a2", "b1"]);
    expect([new Set(seen.map(String)).size, new Set(seen.map(([, id]) => id)).size]).toEqual([3, 3]);
  });

  test("asks again for unprocessed keys only after a wait, which grows", async () => {
    const t = await timeline({ batch, version });
    t.runtime.random = () => 0.5;
    const asked = [];
    const refuse = async (_send, { RequestItems }) => {
      asked.push(t.now());
      return { output: { Responses: {}, UnprocessedKeys: RequestItems } };
    };
    t.faults.on(({ command }) => command === "BatchGetItem", refuse, 4);
    await publishAll(t, distinct(3));
    await t.until(100);
    expect([asked.length, t.handled().length]).toEqual([4, 3]);
    expect(asked[1] - asked[0]).toBeGreaterThan(0);
    expect(asked[3] - asked[2]).toBeGreaterThan(asked[1] - asked[0]);
  });

  test("without groups cannot share a lock with a keyed job", async () => {
    const jobs = { x: { debounce, withoutOverlapping }, y: { batch, withoutOverlapping } };
    expect(await errorOf(() => timelineOf(jobs))).toEqual(refusal("INVALID_JOB", /groupBy/));
  });

  test("that is grouped by the other job's key excludes it", async () => {
    const jobs = { x: { debounce, withoutOverlapping }, y: { batch: { ...batch, groupBy: key }, withoutOverlapping } };
    const t = await timelineOf(jobs, takes("20s"));
    await t.play("x:a1@0 y:a2@1", 100);
    expectRan(t, "x:a1@5 y:a2@25");
    expect(overlaps(t.calls)).toEqual([]);
  });
});

import { publish } from "debounce-for";
import { describe, expect, test } from "vitest";
import { fails, overlaps, START_MS, stream, takes, timeline, version } from "../support/timeline.js";

const debounce = (window, maxWait) => ({ debounce: { window, maxWait } });

// biome-ignore format: a table
test.each([
  ["the last event runs, a window after it", debounce("20s"), "a1@0 a2@3 a3@9", "a3@29"],
  ["each key has its own burst", debounce("20s"), "a1@0 b1@4 a2@12", "b1@24 a2@32"],
  ["a job with no key has one", { ...debounce("20s"), key: undefined }, "a1@0 b1@4", "b1@24"],
  ["a gap longer than the window starts a new burst", debounce("20s"), "a1@0 a2@21", "a1@20 a2@41"],
  ["a wait is rounded up to whole seconds", debounce("300ms"), "a1@0 a2@0.2", "a2@1"],
  ["a window of nothing runs at once", debounce("0s"), "a1@0 a2@1", "a1@0 a2@1"],
  ["maxWait cuts a stream that never rests", debounce("20s", "50s"), stream(12, 11), "a5@50 a10@105 a12@141"],
  ["maxWait fires with no event to prompt it", debounce("20s", "45s"), "a1@0 a2@15 a3@30 a4@44", "a4@45"],
  ["maxWait shortens a late event's own timer", debounce("20s", "25s"), "a1@0 a2@18", "a2@25"],
  ["maxWait starts over with each burst", debounce("20s", "30s"), "a1@0 a2@45", "a1@20 a2@65"],
  ["maxWait is five minutes by default", debounce("20s"), stream(20, 19), "a16@300 a20@381"],
  ["…or ten windows, if that is longer", debounce("1m"), stream(13, 55), "a11@600 a13@720"],
  ['maxWait "never" lets a stream go on', debounce("20s", "never"), stream(20, 19), "a20@381"],
  ["a window may outlast SQS's longest delay", debounce("2h"), "a1@0 a2@1000", "a2@8200"],
  ["a backlog past the token's TTL runs once", debounce("20s"), "pause@0 a1@0 a2@400 a3@800 resume@7200", "a3@7200"],
  ["a lower version does not replace", { ...debounce("20s"), version }, "a5@0 a4@10", "a5@20"],
  ["a lower version does not follow", { ...debounce("20s"), version }, "a5@0 a4@319", "a5@20"],
  ["an equal version is taken", { ...debounce("20s"), version }, "a5@0 a05@10", "a05@30"],
  ["a version outlives its token", { ...debounce("20s"), version }, "a5@0 a4@3000", "a5@20"],
])("%s", async (_name, options, script, ran) => {
  const t = await timeline(options);
  await t.play(script, Number(ran.split("@").at(-1)) + 3600);
  expect(t.ran()).toBe(ran);
  await t.expectSettled();
});

// biome-ignore format: a table
test.each([
  ["one follow-up starts when the run ends", "a1@0 a2@6 a3@9", "a1@4 a3@34"],
  ["a follow-up still gets its whole window", "a1@0 a2@6 a3@33", "a1@4 a3@37"],
  ["other keys do not wait", "a1@0 b1@0 c1@6", "a1@4 b1@4 c1@10"],
])("during a slow run, %s", async (_name, script, ran) => {
  const t = await timeline({ ...debounce("4s"), timeout: "10m" }, takes("30s"));
  await t.play(script, 2000);
  expect(t.ran().split(" ").sort()).toEqual(ran.split(" "));
  expect(overlaps(t.calls)).toEqual([]);
  expect(t.usage().messagesSent).toBeLessThanOrEqual(6);
  await t.expectSettled();
});

describe("a failing event", () => {
  const retry = { attempts: 3, backoff: "20s" };

  // biome-ignore format: a table
  test.each([
    ["is retried, each wait twice the last", fails("a1", 2), "a1@0", "a1@4! a1@24! a1@64", []],
    ["is dead-lettered after its last attempt", fails("a1"), "a1@0", "a1@4! a1@24! a1@64!", ["a1"]],
    ["gives way to a newer one, which does not wait for the retry", fails("a1"), "a1@0 a2@6", "a1@4! a2@10", []],
    ["leaves its key free", fails("a1"), "a1@0 a2@70", "a1@4! a1@24! a1@64! a2@74", ["a1"]],
  ])("%s", async (_name, handler, script, ran, dead) => {
    const t = await timeline({ ...debounce("4s"), retry }, handler);
    await t.play(script, 1000);
    expect([t.ran(), t.dead()]).toEqual([ran, dead]);
    await t.expectSettled();
  });

  test("waits ten seconds at first, and at most 15 minutes, by default", async () => {
    const t = await timeline(debounce("1s"), fails("a1"));
    await t.play("a1@0", 3100);
    expect(t.calls.map(({ at }) => at)).toEqual([1, 11, 31, 71, 151, 311, 631, 1271, 2171, 3071]);
  });

  test("is never retried early, whatever the jitter", async () => {
    const t = await timeline({ ...debounce("4s"), retry }, fails("a1"));
    t.runtime.random = () => 0.999;
    await t.play("a1@0", 1000);
    expect(t.ran()).toBe("a1@4! a1@29! a1@79!");
  });

  test("leaves its successor a full set of attempts", async () => {
    const t = await timeline({ ...debounce("4s"), retry }, () => Promise.reject(new Error("down")));
    await t.play("a1@0 a2@30", 1000);
    expect([t.ran(), t.dead()]).toEqual(["a1@4! a1@24! a2@34! a2@54! a2@94!", ["a2"]]);
  });

  test("is not dead-lettered if a newer one came during its last attempt", async () => {
    const t = await timeline({ ...debounce("4s"), retry: { attempts: 1 } }, async (event, run, t) => {
      await t.sleep("10s");
      fails("a1")(event, run);
    });
    await t.play("a1@0 a2@6", 100);
    expect([t.ran(), t.dead()]).toEqual(["a1@4! a2@14", []]);
    await t.expectSettled();
  });

  test("has its payload and its last error in the dead letter", async () => {
    const t = await timeline({ ...debounce("4s"), retry }, fails("a2"));
    await t.play("a1@0 a2@0", 100);
    const error = { name: "Error", message: "a2 failed on attempt 3", stack: expect.stringContaining("timeline.ts") };
    expect(t.deadLetters(t.job)).toEqual([
      { payload: { id: "a2" }, key: "a", attempts: 3, error, failedAtMs: START_MS + 64_000 },
    ]);
  });
});

describe("cost", () => {
  test("a lone event is one message, two reads and three writes", async () => {
    const t = await timeline(debounce("20s"));
    await t.play("a1@0", 100);
    expect(t.usage()).toEqual({ messagesSent: 1, tableReads: 2, tableWrites: 3 });
  });

  test("from the third event on, a publish is one write", async () => {
    const t = await timeline(debounce("20s"));
    await t.play(stream(1000, 0.015), 100);
    expect(t.ran()).toBe("a1000@35.015");
    expect(t.usage()).toEqual({ messagesSent: 3, tableReads: 4, tableWrites: 1004 });
    expect(t.counters()).toMatchObject({ published: 1000, debounced: 999, succeeded: 1 });
  });

  test("one process sends one timer for its publishes, even side by side", async () => {
    const t = await timeline(debounce("20s"));
    await Promise.all(Array.from({ length: 30 }, () => publish(t.job, { id: "a1" })));
    expect(t.usage()).toEqual({ messagesSent: 1, tableReads: 0, tableWrites: 30 });
  });

  test("a long stream is about one message a window", async () => {
    const t = await timeline(debounce("20s", "never"));
    await t.play(stream(100, 4), 500);
    expect(t.ran()).toBe("a100@416");
    expect(t.usage().messagesSent).toBeLessThanOrEqual((1.5 * 400) / 20);
  });
});

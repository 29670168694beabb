import { publish, publishMany } from "debounce-for";
import { defer } from "debounce-for/defer";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createRuntime, withRuntime } from "../../lib/aws/runtime.js";
import { distinct, fails, START_MS, stream, timeline, timelineOf } from "../support/timeline.js";
import { publishAll, sumOf } from "../timelines/steps.js";

const HOUR_S = 3600;
const debounce = { window: "5s" };
const batch = { window: "5s", maxSize: 50 };
const downUntil = (endS) => (_event, _run, t) => {
  if (t.seconds() < endS) throw new Error("The index is down");
};

describe("with the default retries", () => {
  test.each([600, 4 * HOUR_S])("an outage of %i s dead-letters nothing, and all runs soon after", async (endS) => {
    const t = await timeline({ debounce }, downUntil(endS));
    await t.play("a1@0 b1@60 c1@590", endS + 1200);
    expect([t.handled().toSorted(), t.dead()]).toEqual([["a1", "b1", "c1"], []]);
    await t.expectSettled();
  });

  test("an event that always fails is dead-lettered after about six hours", async () => {
    const t = await timeline({ debounce }, fails("a1"));
    await t.play("a1@0", 5 * HOUR_S);
    expect(t.dead()).toEqual([]);
    await t.until(8 * HOUR_S);
    expect(t.dead()).toEqual(["a1"]);
  });

  test("an outage does not turn a batch into a call for each event", async () => {
    const t = await timeline({ batch }, downUntil(HOUR_S));
    await publishAll(t, distinct(50));
    await t.until(1.5 * HOUR_S);
    expect(t.counters()).toMatchObject({ succeeded: 50, deadLettered: 0 });
    expect(t.calls.length).toBeLessThan(50);
  });

  test.each([
    ["throw", () => Promise.reject(new Error("Bad event"))],
    ["time out", (run, t) => t.sleep("1h", run.signal)],
    ["crash", (_run, t) => t.crash()],
  ])("an event that makes its batch %s is dead-lettered alone", async (_name, misbehave) => {
    const isBad = ({ id }) => id === "k7_1";
    const t = await timeline({ batch }, (events, run, t) => events.some(isBad) && misbehave(run, t));
    await publishAll(t, distinct(20));
    await t.until(HOUR_S);
    expect(t.counters().succeeded).toBe(19);
    await t.until(24 * HOUR_S);
    expect(t.dead()).toEqual(["k7_1"]);
    await t.expectSettled();
  });
});

test("maxBackoff caps the wait between attempts", async () => {
  const t = await timeline({ debounce, retry: { attempts: 5, backoff: "10s", maxBackoff: "25s" } }, fails("a1"));
  await t.play("a1@0", 200);
  expect(t.ran()).toBe("a1@5! a1@15! a1@35! a1@60! a1@85!");
});

describe("FailingRuns", () => {
  test.each([
    ["debounce", { debounce }],
    ["debounce, where each event has one attempt before the next", { debounce, retry: { backoff: "5m" } }],
    ["batch", { batch }],
  ])("counts a key that always fails while its events keep coming: %s", async (_name, options) => {
    const t = await timeline(options, downUntil(Infinity));
    await t.play(stream(7, 120), 840);
    expect([sumOf(t, "FailingRuns") > 0, t.dead()]).toEqual([true, []]);
  });

  test("does not count failures that each have a success between them", async () => {
    const t = await timeline({ debounce }, (event, run) => fails(event.id, 1)(event, run));
    await t.play(stream(4, 60), 300);
    expect([t.counters().retried, sumOf(t, "FailingRuns")]).toEqual([4, 0]);
  });
});

describe("onFailure", () => {
  const retry = { attempts: 2 };
  const failure = (key, id, attempts, message) => [
    { key, payload: { id }, attempts, error: expect.objectContaining({ message: expect.stringMatching(message) }) },
  ];

  test.each([
    ["the last attempt", { debounce }, fails("a1"), [failure("a", "a1", 2, "attempt 2")]],
    ["a retry that succeeds", { debounce }, fails("a1", 1), []],
    ["a crash", { debounce }, ({ id }, _run, t) => id === "a1" && t.crash(), [failure("a", "a1", 2, /./)]],
    [
      "failPermanently",
      { debounce },
      ({ id }, run) => id === "b1" && run.failPermanently(new Error("Gone")),
      [failure("b", "b1", 1, "Gone")],
    ],
    [
      "one event of a batch",
      { batch },
      (events, run) => events.map((event) => event.id === "b1" && run.failItem(event, new Error("Gone"))),
      [failure("b", "b1", 2, "Gone")],
    ],
  ])("is called once for each dead letter: %s", async (_name, options, handler, calls) => {
    const onFailure = vi.fn();
    const t = await timeline({ ...options, retry }, handler, { onFailure });
    await t.play("a1@0 b1@1", 2000);
    expect(onFailure.mock.calls).toMatchObject(calls);
    expect(t.dead()).toHaveLength(calls.length);
  });

  test("is only logged if it throws", async () => {
    const onFailure = () => Promise.reject(new Error("The pager is down"));
    const t = await timeline({ debounce, retry }, fails("a1"), { onFailure });
    await t.play("a1@0", 2000);
    expect([t.calls.length, t.dead()]).toEqual([2, ["a1"]]);
    expect(JSON.stringify(t.logs())).toContain("The pager is down");
    await t.expectSettled();
  });
});

describe("logs", () => {
  const validate = ({ id }) => ({ issues: [{ message: `${id} is no order number` }] });
  const schema = { "~standard": { version: 1, vendor: "test", validate } };
  const secret = { id: "4111-1111" };

  test.each([
    ["publishMany", (job) => publishMany(job, [secret])],
    ["a deferred publish", (job) => defer(() => publish(job, secret))],
    ["a deferred publishMany", (job) => defer(() => publishMany(job, [secret]))],
  ])("have only the code of a value that a schema refused in %s", async (_name, send) => {
    const jobs = { first: { debounce }, second: { debounce, schema } };
    const t = await timelineOf(jobs, (_event, _run, t) => send(t.jobs[1]));
    await t.play("a1@0", 10);
    expect(JSON.stringify(t.logs())).not.toContain(secret.id);
    expect(JSON.stringify(t.logs())).toMatch(/INVALID_PAYLOAD|PUBLISH_FAILED/);
  });

  test("have the timestamp and level by which Lambda filters JSON lines", async () => {
    const t = await timeline({ debounce, retry: { attempts: 2 } }, (event, run) => {
      if (event.id === "b1") defer(() => Promise.reject(new Error("The mail is down")));
      fails("a1")(event, run);
    });
    await t.play("a1@0 b1@20", 100);
    expect(t.logs().map(({ level, timestamp }) => [level, timestamp])).toEqual(
      Object.entries({ 5: "WARN", 15: "ERROR", 25: "ERROR" }).map(([atS, level]) => [
        level,
        new Date(START_MS + 1000 * atS).toISOString(),
      ]),
    );
  });

  test.each([
    ["true", 0],
    ["false", 1],
  ])("with POWERTOOLS_METRICS_DISABLED=%s have %i lines of metrics for a publish", async (value, lines) => {
    vi.stubEnv("POWERTOOLS_METRICS_DISABLED", value);
    const t = await timelineOf({ [`disabled-${value}`]: { debounce } });
    const { log: _log, ...world } = t.runtime;
    const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
    onTestFinished(() => {
      write.mockRestore();
      vi.unstubAllEnvs();
    });
    await withRuntime(createRuntime(world), () => publish(t.job, { id: "a1" }));
    expect(write.mock.calls.filter(([line]) => String(line).includes('"_aws"'))).toHaveLength(lines);
  });
});

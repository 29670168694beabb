import { defineJob } from "debounce-for";
import { describe, expect, test } from "vitest";
import { writes } from "../support/faults.js";
import { fails, key, START_MS, takes, timeline, version } from "../support/timeline.js";
import { changesRow, errorNamed, finish, keepAll } from "../timelines/steps.js";

const DAY_S = 86_400;
const debounce = { debounce: { window: "1s" } };
const batch = { batch: { window: "1s", maxSize: 5 } };
const unique = { unique: { until: "finished" } };
const timedOut = () => Promise.reject(errorNamed("TimeoutError"));

/** Publishes an event whose first try times out in the network. Returns the function that lets that try land. */
async function publishHeld(t, id) {
  let held;
  t.faults.on(changesRow, (send) => {
    held = send;
    return timedOut();
  });
  await finish(t, t.publish(id));
  return () => held().catch((error) => expect(error.name).toBe("ConditionalCheckFailedException"));
}

/** Publishes an event whose first try lands at once. The returned function ends the wait for its reply. */
async function publishUnanswered(t, id) {
  let published;
  const giveUp = await new Promise((landed) => {
    t.faults.on(changesRow, async (send) => {
      await send();
      await new Promise(landed);
      return timedOut();
    });
    published = t.publish(id);
  });
  return () => {
    giveUp();
    return finish(t, published);
  };
}

describe("a first try that lands after its repeat", () => {
  test.each(Object.entries({ debounce, batch }))("%s: it replaces no newer event", async (_name, options) => {
    const t = await timeline(options);
    const land = await publishHeld(t, "a1");
    await t.publish("a2");
    await land();
    await t.until(100);
    expect(t.handled()).toEqual(["a2"]);
  });

  test.each(Object.entries({ debounce, batch, unique }))("%s: it does not run after one", async (_name, options) => {
    const t = await timeline(options);
    const land = await publishHeld(t, "a1");
    await t.play("a2@5", 10);
    await land();
    // SQS may deliver a timer twice, and another key's event wakes a batch's set.
    await t.until(11);
    await finish(t, t.deliver([t.sent()[0].MessageBody]));
    await t.play("b1@11", 100);
    expect(t.handled()).toEqual(["a1", "a2", "b1"]);
    await t.expectSettled();
  });

  test("a failed event that was moved to its next time does not come back once it has run", async () => {
    const t = await timeline({ withoutOverlapping: true }, fails("a1", 1));
    let held;
    await t.publish("a1");
    t.faults.on(writes("event"), (send) => {
      held = send;
      return timedOut();
    });
    await t.until(30);
    await held().catch((error) => expect(error.name).toBe("ConditionalCheckFailedException"));
    await t.play("a2@31", 100);
    expect(t.handled()).toEqual(["a1", "a2"]);
  });

  test("a batch that keeps every event has it once, in its place", async () => {
    const t = await timeline(keepAll());
    const land = await publishHeld(t, "a1");
    await t.play("a2@1", 10);
    await land();
    await t.play("a3@11", 100);
    expect(t.handled()).toEqual(["a1", "a2", "a3"]);
  });
});

describe.each(Object.entries({ debounce, batch }))(
  "%s: the repeat of a write whose reply was lost",
  (_name, options) => {
    test("runs one event if another publish overlapped it", async () => {
      const t = await timeline(options);
      const giveUp = await publishUnanswered(t, "a1");
      await t.publish("a2");
      await giveUp();
      await t.until(100);
      expect(t.handled()).toHaveLength(1);
    });

    test("loses no event that came during its run", async () => {
      const t = await timeline(options, takes("5s"));
      await t.publish("a0");
      const giveUp = await publishUnanswered(t, "a1");
      await t.play("a2@2", 3);
      await giveUp();
      await t.until(100);
      expect(t.calls.map(({ at }) => at > 2)).toEqual([false, true]);
    });

    test("does not run again after a newer event", async () => {
      const t = await timeline(options);
      await t.publish("a0");
      const giveUp = await publishUnanswered(t, "a1");
      await t.play("a2@2", 4);
      await giveUp();
      await t.until(100);
      expect(t.handled()).toEqual(["a1", "a2"]);
    });
  },
);

describe.each(Object.entries({ debounce, batch }))("%s remembers order", (_name, options) => {
  const ingress = (id, sentS) => ({
    Records: [
      {
        eventSource: "aws:sqs",
        messageId: id,
        body: JSON.stringify({ job: "job", payload: { id } }),
        attributes: { SentTimestamp: `${START_MS + 1000 * sentS}` },
      },
    ],
  });

  test("by version, for 14 days", async () => {
    const t = await timeline({ ...options, version });
    await t.play(`a3@0 a1@3600 a2@${13.9 * DAY_S}`, 14 * DAY_S);
    expect([t.handled(), t.outcomes]).toEqual([["a3"], ["accepted", "outdated", "outdated"]]);
    await t.until(30 * DAY_S);
    expect(await t.rows()).toEqual([]);
  });

  test("by a source's time, when a message is delivered again", async () => {
    const t = await timeline(options);
    await t.until(2);
    await t.producer(ingress("a1", 0));
    await t.producer(ingress("a2", 1));
    for (const atS of [362, 13.9 * DAY_S]) {
      await t.until(atS);
      await t.producer(ingress("a1", 0));
    }
    await t.travel("1m");
    expect(t.handled()).toEqual(["a2"]);
  });

  test("and keeps no row for long that has neither", async () => {
    const t = await timeline(options);
    await t.play("a1@0", 3600);
    expect([t.handled(), await t.rows()]).toEqual([["a1"], []]);
  });

  test("by a version of 40 digits, exactly", async () => {
    const t = await timeline({ ...options, version: (event) => 10n ** 39n + BigInt(version(event)) });
    await t.play("a10@0 a9@0 a11@0 a10@60", 100);
    expect([t.handled(), t.outcomes]).toEqual([["a11"], ["accepted", "outdated", "accepted", "outdated"]]);
  });
});

test.each([
  ["bigints of different lengths", 10n ** 39n, 10n ** 39n - 1n],
  ["a bigint and a number", 2n ** 53n + 1n, Number.MAX_SAFE_INTEGER],
  ["a number and a bigint", 10, 9n],
  ["a fraction and a bigint", 9.5, 9n],
  ["negative bigints", -9n, -10n],
])("versions compare by value: %s", async (_name, higher, lower) => {
  const t = await timeline({ ...debounce, version: ({ id }) => ({ 1: lower, 2: higher })[version({ id })] });
  await t.play("a2@0 a1@0 b1@0 b2@0", 10);
  expect(t.handled().toSorted()).toEqual(["a2", "b2"]);
});

test.each([
  ["debounce", "batch", { debounce: { window: "1m" } }, { batch: { window: "1s", maxSize: 1 } }],
  ["batch", "debounce", { batch: { window: "1m", maxSize: 5 } }, debounce],
])("a version that waits under %s does not run after a higher one under %s", async (_from, _to, before, after) => {
  const t = await timeline({ ...after, version });
  await t.publish("a1", defineJob({ name: t.job.name, key, version, ...before }));
  await t.play("a2@1", 200);
  expect(t.handled().at(-1)).toBe("a2");
  await t.expectSettled();
});

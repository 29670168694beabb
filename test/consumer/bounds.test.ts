// Every loop that repeats a write has a bound.
import { cancel, publish } from "debounce-for";
import { flush } from "debounce-for/admin";
import { expect, test } from "vitest";
import { errorOf, refusal } from "../support/errors.js";
import { isWrite, writes } from "../support/faults.js";
import { START_MS, timeline } from "../support/timeline.js";
import { errorNamed, finish } from "../timelines/steps.js";

const options = { debounce: { window: "10m" } };
const failsWith = (name) => () => Promise.reject(errorNamed(name));
/** So many writes find that someone else was first. A loop with no bound would outlast them, and succeed. */
const loseRaces = (t) => t.faults.on(isWrite, failsWith("ConditionalCheckFailedException"), 100);

test.each([
  ["flush", flush],
  ["cancel", cancel],
])("%s gives up on a head that keeps changing, and says so", async (_name, call) => {
  const t = await timeline(options);
  await t.publish("a1");
  loseRaces(t);
  expect(await errorOf(() => call(t.job, "a"))).toEqual(refusal("TIMEOUT", /changed by others/));
});

test("a publish that cannot fence its unanswered write fails", async () => {
  const t = await timeline(options);
  t.faults.on(isWrite, failsWith("TimeoutError"));
  loseRaces(t);
  const error = await errorOf(() => finish(t, publish(t.job, { id: "a1" })));
  expect(error).toEqual(refusal("PUBLISH_FAILED", /changed by others/));
});

test("a timer whose head keeps becoming due earlier is sent twice at most", async () => {
  const t = await timeline(options);
  await t.play("a1@0 a2@1", 2);
  const { MessageBody: timer } = t.sent().at(-1);
  let dueAtMs = START_MS + 500_000;
  const makeEarlier = async (send) => {
    const reply = await send();
    dueAtMs -= 5000;
    reply.output.Attributes.retryAtMs = { N: String(dueAtMs) };
    return reply;
  };
  t.faults.on(writes("mark"), makeEarlier, 20);
  const before = t.sent().length;
  await t.deliver([timer]);
  expect(
    t
      .sent()
      .slice(before)
      .map(({ DelaySeconds }) => DelaySeconds),
  ).toEqual([599, 1]);
});

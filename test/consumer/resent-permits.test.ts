// A permit that one invocation cannot use is sent again. It must come back while what it has reserved is still good.
// SQS delays by whole seconds. The periods here are not whole, so that a permit comes under a second before its start.
import { expect, test } from "vitest";
import { writes } from "../support/faults.js";
import { takes, timeline, times } from "../support/timeline.js";

/** In SQS, a permit is a message with the field `ticket`. One that reserves something has `limits` there. */
const resentPermits = (t) =>
  t
    .sent()
    .map(({ MessageBody }) => JSON.parse(MessageBody))
    .filter(({ ticket, resentAtMs }) => ticket?.limits && resentAtMs);

/** Just before each of the next three claims, a newer event of the key "b" comes. */
function loseThreeClaims(t) {
  const newer = ["b2", "b3", "b4"];
  t.faults.on(writes("lease"), (send) => t.publish(newer.shift()).then(() => send()), newer.length);
}

test("a permit keeps its start at a rate when its invocation is kept for the run after a crash", async () => {
  const crashesOnce = (_event, _run, t) => t.calls.length === 1 && t.crash();
  const t = await timeline({ rateLimit: { limit: 2, per: "3300ms" } }, crashesOnce);
  // The crashed run is tried again at about 55 s. An odd number of runs are ahead of it, so it shares its start with one.
  await t.play(`bad1@0 ${times(20, (index) => `k${index}_1@${index < 11 ? 50 : 56}`).join(" ")}`, 500);

  const starts = t.calls.slice(1).map(({ at }) => at);
  // The backlog uses every start of the rate, so each run is one period after the run two places before it.
  const gaps = starts.slice(2).map((at, index) => at - starts[index]);
  expect([resentPermits(t).length, starts.length, gaps.filter((gap) => gap > 3.4)]).toEqual([1, 21, []]);
  await t.expectSettled();
});

test("a permit keeps its start at a rate when it loses three claims in a row", async () => {
  const t = await timeline({ debounce: { window: "0s" }, rateLimit: { limit: 1, per: "2800ms" } });
  await t.play("a1@0 b1@0.1 c1@0.2", 0.5);
  loseThreeClaims(t);
  await t.until(60);
  expect([resentPermits(t).length, t.ran()]).toEqual([1, "a1@0 b4@2.856 c1@5.712"]);
  await t.expectSettled();
});

test("a permit for a slot that is free now does not leave it idle when it loses three claims in a row", async () => {
  const limits = { concurrency: { limit: 1 }, rateLimit: { limit: 5, per: "10s" } };
  const t = await timeline({ debounce: { window: "0s" }, ...limits }, takes("3s"));
  await t.play("a1@0 b1@1", 2);
  loseThreeClaims(t);
  await t.until(60);
  expect([resentPermits(t).length, t.ran()]).toEqual([1, "a1@0 b4@3"]);
  await t.expectSettled();
});

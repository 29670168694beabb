// A round plans on a limit's row as it read it. Here another job takes the capacity before the round can write the row.
import { expect, test } from "vitest";
import { isWrite, sends } from "../support/faults.js";
import { takes, timelineOf } from "../support/timeline.js";
import { publishAll } from "./steps.js";
import { eventsFor, publishAt, tenant } from "./tenant-steps.js";

const priority = ({ headStart = "0s" }) => headStart;
const urgent = { id: "urgent1", tenant: "u", headStart: "1m" };
const writesTurns = (request) =>
  isWrite(request) && JSON.stringify(request.ExpressionAttributeValues).includes("turns");
const pool = { limit: 2, bucket: "pool" };

test.each([
  ["a bucket", pool],
  ["a bucket and a limit for each tenant", [pool, { limit: 50, by: tenant }]],
  ["a bucket with `by`", { ...pool, by: () => "all" }],
])("a run keeps its place at %s when another job takes the slot that was planned for it", async (_, concurrency) => {
  const options = { tenant, priority, concurrency };
  const t = await timelineOf({ x: options, y: options }, takes("10s"));
  const [x, y] = t.jobs;
  await publishAt(t, 0, { id: "running1", tenant: "r" }, x);
  await publishAt(t, 3, { id: "later1", tenant: "r" }, x);
  await publishAt(t, 4, { id: "first1", tenant: "a" }, x);
  await publishAt(t, 6, { id: "second1", tenant: "b" }, y);
  await publishAt(t, 8, { id: "third1", tenant: "c" }, x);
  await t.until(9);
  const stalled = t.faults.stall(writesTurns);
  await publishAt(t, 10.5, urgent, y);
  await t.until(12);
  // The other slot is free at 13 s. Whatever the round sends next, a permit or a wake-up, is held up until after that.
  const slowMessage = t.faults.stall(sends('"job":"x"'));
  (await stalled)();
  await t.until(14);
  (await slowMessage)();
  await t.until(100);
  expect(t.handled()).toEqual(["running1", "later1", "urgent1", "first1", "second1", "third1"]);
  await t.expectSettled();
});

test("the later runs of a round do not pass one whose start at a rate another job has taken", async () => {
  const options = { tenant, priority, rateLimit: { limit: 1, per: "1s", bucket: "pool" } };
  const t = await timelineOf({ x: options, y: options });
  const [x, y] = t.jobs;
  const backlog = eventsFor("a", 20);
  for (const [index, event] of backlog.entries()) await publishAt(t, index / 100, event, x);
  await t.until(4);
  let letGo;
  t.faults.stall(writesTurns).then((go) => {
    letGo = go;
  });
  while (!letGo) await t.travel("100ms");
  await publishAll(t, [urgent], y);
  await t.travel("1500ms");
  letGo();
  await t.until(100);
  expect(t.handled().filter((id) => id !== urgent.id)).toEqual(backlog.map(({ id }) => id));
  await t.expectSettled();
});

import { expect, test } from "vitest";
import { runFleet } from "../bench/fleet.js";
import { busiestSpan, times } from "../support/timeline.js";

const backlog = (rateLimit, count) =>
  runFleet({ rateLimit }, (fleet) => fleet.publish(times(count, (id) => ({ id, tenant: 0 }))));

test("containers that race spend nothing of one limit on runs that another holds back", async () => {
  const rateLimit = [
    { limit: 200, per: "1h" },
    { limit: 10, per: "1s" },
  ];
  const { starts } = await backlog(rateLimit, 200);
  const calls = starts.map(({ atMs }) => ({ at: (atMs - starts[0].atMs) / 1000 }));
  expect(busiestSpan(calls, 1)).toBeLessThanOrEqual(10);
  expect(calls.at(-1).at).toBeLessThanOrEqual(25);
});

test("an event costs no more writes in a larger backlog", async () => {
  const rateLimit = { limit: 20, per: "1s" };
  const [small, large] = [await backlog(rateLimit, 100), await backlog(rateLimit, 500)];
  expect(large.writes).toBeLessThanOrEqual(Math.min(8, 1.25 * small.writes));
});

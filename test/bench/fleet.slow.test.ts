import { expect, test } from "vitest";
import { runFleet } from "./fleet.js";

test("a fleet's requests take time, and its containers take ten messages each, fifty at once", async () => {
  const events = Array.from({ length: 510 }, (_, id) => ({ id, tenant: 0 }));
  const { starts, writes } = await runFleet({ debounce: { window: "0s" } }, (fleet) => fleet.publish(events));
  // A container's first run asks whether the job is paused, and its other nine ask together.
  const first = starts.filter(({ atMs }) => atMs <= starts[0].atMs + 5);
  // The last ten wait for a settle, and then for their own read and claim.
  expect([first.length, starts.at(-1).atMs - starts[0].atMs, writes]).toEqual([500, 20, 3]);
});

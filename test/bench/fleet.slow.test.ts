import { expect, test } from "vitest";
import { runFleet } from "./fleet.js";

test("a fleet's requests take time, and its containers take ten messages each, fifty at once", async () => {
  const events = Array.from({ length: 510 }, (_, id) => ({ id, tenant: 0 }));
  const { starts, writes } = await runFleet({ debounce: { window: "0s" } }, (fleet) => fleet.publish(events));
  const first = starts.filter(({ atMs }) => atMs === starts[0].atMs);
  // The last ten wait for a settle, and then for their own read and claim.
  expect([first.length, starts.at(-1).atMs - starts[0].atMs, writes]).toEqual([500, 15, 3]);
});

import { expect, test } from "vitest";
import { distinct, timeline } from "../support/timeline.js";
import { publishAll } from "./steps.js";

test("in a batch of 200 in which every other event is bad, the others are handled at the first retry", async () => {
  const isBad = ({ id }) => Number(/\d+/.exec(id)) % 2 === 1;
  const t = await timeline({ batch: { window: "1s", maxSize: 200 } }, (events) => {
    if (events.some(isBad)) throw new Error("Bad");
  });
  await publishAll(t, distinct(200));
  await t.until(15);
  expect([t.handled().length, t.dead()]).toEqual([100, []]);
});

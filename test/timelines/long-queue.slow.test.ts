import { expect, test } from "vitest";
import { stream, takes, timeline, times } from "../support/timeline.js";

test("a thousand events on one key cost a linear number of messages", async () => {
  const t = await timeline({ withoutOverlapping: true, retry: { attempts: 1 } }, takes("1s"));
  await t.play(stream(1000, 0.1), 1100);
  expect(t.handled()).toEqual(times(1000, (index) => `a${index + 1}`));
  expect(t.calls.at(-1).at).toBe(999);
  expect(t.usage().messagesSent).toBeLessThanOrEqual(2500);
  expect(t.usage().tableReads).toBeLessThanOrEqual(5000);
  await t.expectSettled();
});

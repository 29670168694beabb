import { expect, test } from "vitest";
import { backoffMs } from "../../lib/policies/retry.js";

const DAY_MS = 86_400_000;

test.each([
  [10_000, 1, 0, 10_000],
  [10_000, 4, 0.5, 90_000],
  [10_000, 1000, 0, 900_000],
  [2 * DAY_MS, 3, 0, 2 * DAY_MS],
  [0, 1000, 0.5, 0],
])("a backoff of %d ms, after attempt %d and with a draw of %d, is %d ms", (backoff, attempt, random, ms) => {
  expect(backoffMs({ backoffMs: backoff }, attempt, random)).toBe(ms);
});

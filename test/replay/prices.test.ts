import { expect, test } from "vitest";
import { readUnitsFor, sqsRequestsFor, writeUnitsFor } from "../../lib/replay/prices.js";

test("sizes round up to whole units", () => {
  expect([0, 1024, 1025].map(writeUnitsFor)).toEqual([1, 1, 2]);
  expect([0, 4096, 4097].map(readUnitsFor)).toEqual([1, 1, 2]);
  expect([0, 65_536, 65_537].map(sqsRequestsFor)).toEqual([1, 1, 2]);
});

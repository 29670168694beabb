import fc from "fast-check";
import { expect, test } from "vitest";
import { maxRunSize, nextStep } from "../../lib/policies/search.js";

/** Runs a batch that has failed before, until some events are blamed. */
function searchThrough(size, isBad, isOrdered) {
  let waiting = Array.from({ length: size }, (_, index) => index);
  let search;
  for (let calls = 1; waiting.length > 0; calls++) {
    const taken = waiting.slice(0, maxRunSize(search, size));
    const rest = waiting.slice(taken.length);
    const failedWhole = taken.some(isBad);
    const step = nextStep(search, {
      size: taken.length,
      failedWhole,
      warrantsSearch: true,
      hasMore: rest.length > 0,
      isOrdered,
    });
    if (failedWhole && step.blame !== "none") return { blamed: taken, calls };
    if (!failedWhole) waiting = rest;
    else if (!step.keepsCursor) waiting = [...rest, ...taken];
    search = step.search;
  }
}

test("one bad event is blamed alone, after a few calls for each doubling of its batch", () => {
  const property = fc.property(fc.integer({ min: 2, max: 2000 }), fc.nat(), fc.boolean(), (size, nth, isOrdered) => {
    const { blamed, calls } = searchThrough(size, (event) => event === nth % size, isOrdered);
    expect(blamed).toEqual([nth % size]);
    expect(calls).toBeLessThanOrEqual(5 + 2 * Math.log2(size));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("an outage costs a batch five calls, whatever its size", () => {
  const { blamed, calls } = searchThrough(1000, () => true, false);
  expect([blamed.length, calls]).toEqual([1000, 5]);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { book, openUse, roomAtMs } from "../../lib/protocol/gate/room.js";

const run = fc.record({ gapMs: fc.nat(30), cost: fc.integer({ min: 1, max: 3 }) });

test("a rate's row stays small, and admits no more than the limit in any span and little less", () => {
  const runs = fc.array(run, { minLength: 400, maxLength: 400 });
  const property = fc.property(fc.integer({ min: 3, max: 300 }), runs, (most, asked) => {
    const limit = { limit: most, perMs: 10_000 };
    const starts = [];
    let [state, nowMs, idealMs] = [undefined, 0, 0];
    for (const { gapMs, cost } of asked) {
      nowMs = Math.max(nowMs + gapMs, roomAtMs(openUse(state, limit, nowMs + gapMs), limit, cost));
      const use = openUse(state, limit, nowMs);
      book(use, [nowMs + limit.perMs, cost]);
      state = JSON.stringify(use);
      // With exact books, a unit can start a span after the one that is `most` before it.
      idealMs = Math.max(idealMs + gapMs, (starts.at(cost - 1 - most)?.idealMs ?? -Infinity) + limit.perMs);
      for (let unit = 0; unit < cost; unit++) starts.push({ nowMs, idealMs });
      expect(use.bookings.length).toBeLessThanOrEqual(40);
    }
    expect(starts.filter((start, index) => start.nowMs - starts[index - most]?.nowMs < limit.perMs)).toEqual([]);
    expect(idealMs / nowMs).toBeGreaterThan(0.95);
  });
  fc.assert(property, { seed: 1, numRuns: 25 });
});

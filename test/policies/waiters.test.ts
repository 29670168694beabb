import { expect, test } from "vitest";
import { ALWAYS_WAKE, advanceWaiters, NO_WAKE } from "../../lib/protocol/limiter/waiters.js";

const NOW_MS = 1_000_000;
const waiter = (job, orderMs, more) => ({
  ...{ job, queue: "q", turnId: job, orderMs, positionMs: orderMs, cost: 1, hasGroup: false },
  ...{ fromMs: 0, dueAtMs: NOW_MS + 80_000, wakeBeforeMs: ALWAYS_WAKE, waitsElsewhere: false, ...more },
});

test("a turn that puts a waiter back wakes both that waiter and the one that is first now", () => {
  const state = {
    reservations: [{ untilMs: NOW_MS + 60_000, cost: 5 }],
    turns: [{ turnId: "putBack", orderMs: NOW_MS }],
    waiters: [
      waiter("putBack", 1000, { cost: 8 }),
      waiter("first", 5000),
      waiter("elsewhere", 9000, { waitsElsewhere: true, wakeBeforeMs: NO_WAKE }),
    ],
  };
  const woken = advanceWaiters(state, { size: 10, perMs: 60_000, scope: "job" }, NOW_MS);
  expect(Object.fromEntries(woken.map(({ job, dueAtMs }) => [job, dueAtMs - NOW_MS]))).toEqual({
    first: 0,
    putBack: 57_000,
  });
});

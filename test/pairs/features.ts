// The second table: everything that can be added to a policy. A row says only what a user would do, and model.ts
// knows what must follow. A row may have:
//
//   needs       other rows that it builds on
//   insteadOf   a row that gives the same option another value, so the two are no pair
//   options     options of defineJob. Those of several rows are merged
//   inPolicy    options that go inside `debounce`, `unique` or `batch`
//   shares      the option whose lock or bucket a second job also names
//   timing      the third argument of publish, by the event's id
//   publishes   another way to publish a list of events
//   ends        how the handler ends the first run of key "a", and the first of key "b"
//   on          what happens at the moments that play.ts lists
//   noEffect    the policies under which the row alone changes nothing, even though it is accepted
import { publishAfterCommit } from "debounce-for";
import { expect } from "vitest";
import { z } from "zod";
import { errorOf, refusal } from "../support/errors.js";
import * as admin from "./admin.js";
import { allBut, BATCHES, WINDOWED } from "./policies.js";

const tenant = (event) => event.tenant;
const publishNew = (id) => (play) => play.publish(play.event(id));
const publishOld = (id) => (play) => play.publish({ ...play.event(id), version: 0 });

const OPTIONS = {
  "no key": { options: { key: undefined }, noEffect: ["keep-all batch"] },
  schema: {
    options: { schema: z.looseObject({ id: z.string() }).transform((event) => ({ ...event, isParsed: true })) },
    on: {
      async early(play) {
        const error = await errorOf(() => play.api.publish(play.job, { ...play.event("a9"), id: 9 }));
        expect(error).toEqual(refusal("INVALID_PAYLOAD", /id/));
      },
    },
  },
  version: { options: { version: (event) => event.version }, on: { late: publishOld("a0"), idle: publishOld("b0") } },
  leading: { inPolicy: { leading: true } },
  // As long as the window, so that with `leading` it makes a throttle.
  maxWait: { inPolicy: { maxWait: "20s" } },
  // It shows after an abort, which must not restart it.
  "long maxWait": { inPolicy: { maxWait: "40s" }, insteadOf: "maxWait", noEffect: WINDOWED },
  maxSize: { inPolicy: { maxSize: 2 } },
  groupBy: { inPolicy: { groupBy: tenant } },
  for: { inPolicy: { for: "1s" }, on: { midway: publishNew("a7") } },
  abortOnNewer: { options: { abortOnNewer: true } },
  withoutOverlapping: { options: { withoutOverlapping: true }, noEffect: allBut(["none"]) },
  lock: { options: { withoutOverlapping: { lock: "account" } }, shares: "withoutOverlapping" },
  retry: {
    options: { retry: { attempts: 3, backoff: "16s", maxBackoff: "20s" } },
    // This event fails every time.
    on: { start: (play) => play.publish({ ...play.event("e1"), isBad: true }) },
  },
  timeout: { options: { timeout: "12s" }, ends: (call) => call.hang() },
};

const LIMITS = {
  rateLimit: { options: { rateLimit: { limit: 1, per: "30s" } } },
  "rateLimit.by": { needs: ["rateLimit"], options: { rateLimit: { by: tenant } } },
  "rateLimit.perKey": { needs: ["rateLimit"], options: { rateLimit: { perKey: true } } },
  "rateLimit.cost": { needs: ["rateLimit"], options: { rateLimit: { limit: 3, cost: (event) => event.cost } } },
  "rateLimit.bucket": { needs: ["rateLimit"], options: { rateLimit: { bucket: "rate" } }, shares: "rateLimit" },
  "two rateLimits": {
    needs: ["rateLimit"],
    options: ({ rateLimit }) => ({ rateLimit: [rateLimit, { limit: 2, per: "80s" }] }),
  },
  // With "c2", both tenants' windows close at once.
  concurrency: { options: { concurrency: { limit: 1 } }, on: { late: publishNew("c2") }, noEffect: BATCHES },
  "concurrency.by": { needs: ["concurrency"], options: { concurrency: { by: tenant } } },
  "concurrency.bucket": {
    needs: ["concurrency"],
    options: { concurrency: { bucket: "slots" } },
    shares: "concurrency",
  },
};

const TIMINGS = {
  window: { timing: { a1: () => ({ window: "9s" }), a4: () => ({ window: "3s" }) } },
  delay: { timing: { a3: () => ({ delay: "5s" }), a5: () => ({ delay: "40s" }), c1: () => ({ delay: "50s" }) } },
  at: {
    timing: {
      b1: (nowMs) => ({ at: new Date(nowMs + 10_000) }),
      a6: (nowMs) => ({ at: new Date(nowMs + 30_000).toISOString() }),
    },
  },
};

const ENDINGS = {
  throw: { ends: (call) => call.throw() },
  retryAfter: { ends: (call) => call.retryAfter("25s") },
  "retryAfter all": { ends: (call) => call.retryAfter("25s", { all: true }) },
  failPermanently: { ends: (call) => call.failPermanently() },
  failItem: { ends: (call) => call.failItem() },
  "failItem permanent": { ends: (call) => call.failItem({ permanent: true }) },
};

const PUBLISHING = {
  publishMany: {
    publishes: (play, events) => {
      // One timing for all, where that is possible, and otherwise a function.
      const timing = events.length === 1 ? play.timingOf(events[0]) : play.timingOf;
      return play.api.publishMany(play.job, events, timing);
    },
  },
  publishAfterCommit: {
    publishes: (_play, _events, publishThem) => publishAfterCommit(publishThem),
    on: {
      async early(play) {
        const rollBack = async () => {
          await play.api.publish(play.job, play.event("a8"));
          throw new Error("Rolled back");
        };
        await expect(publishAfterCommit(rollBack)).rejects.toThrow("Rolled back");
      },
    },
  },
};

const cancelAll = (letter) => admin.cancel(letter, { all: true });
const always = (step) => ({ early: step, late: step, running: step, failed: step, idle: step });

const ADMIN = {
  cancel: {
    on: { empty: admin.cancel("a"), early: admin.cancel("c"), running: admin.cancel("a"), failed: admin.cancel("b") },
  },
  "cancel all": { on: { empty: cancelAll("a"), early: cancelAll("c"), running: cancelAll("a") } },
  flush: { on: { late: admin.flush("a"), running: admin.flush("a"), failed: admin.flush("b") } },
  flushAll: { needs: ["throw"], on: { late: admin.flushAll, failed: admin.flushAll } },
  "pause and resume": { on: { early: admin.pause, later: admin.resume } },
  repair: { on: { late: admin.repair, running: admin.repair, failed: admin.repair } },
  redrive: { needs: ["failPermanently"], on: { failed: admin.redrive("b"), idle: admin.redrive() } },
  dead: { needs: ["failPermanently"], on: { failed: admin.dead, idle: admin.dead } },
  status: { on: always(admin.status) },
  list: { on: always(admin.list) },
  inspect: { on: always(admin.inspect) },
  rejected: { on: { late: admin.rejected } },
  "leftovers and clearLeftover": { on: { late: admin.clearLeftover } },
  drainLeftover: { on: { late: admin.drainLeftover } },
};

export const FEATURES = { ...OPTIONS, ...LIMITS, ...TIMINGS, ...ENDINGS, ...PUBLISHING, ...ADMIN };

/** The names with those that they need, in the table's order. */
export function withNeeds(names) {
  const all = names.flatMap((name) => [name, ...(FEATURES[name].needs ?? [])]);
  return Object.keys(FEATURES).filter((name) => all.includes(name));
}

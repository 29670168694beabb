import { defineJob, publish, publishMany } from "debounce-for";
import { expect, test } from "vitest";
import { errorOf, refusal } from "../support/errors.js";
import { key, timeline, version } from "../support/timeline.js";
import { by, keepAll } from "../timelines/steps.js";

const debounce = { window: "5s", maxWait: "1m" };
const batch = { window: "5s", maxSize: 5 };
const rate = { limit: 10, per: "1m" };
const define = (options) => defineJob({ name: "job", key, ...options });

// Each has a job that is fine, and what spoils it.
test.each([
  ["a key where all is kept", keepAll(), { key }, /key/],
  ["a version where all is kept", keepAll(), { version }, /version/],
  ["an unknown keep", keepAll(), keepAll({ keep: "some" }), /keep/],
  ["abortOnNewer with no policy", { debounce, abortOnNewer: true }, { debounce: undefined }, /abortOnNewer/],
  [
    "abortOnNewer with unique",
    { debounce, abortOnNewer: true },
    { debounce: undefined, unique: { until: "started" } },
    /abortOnNewer/,
  ],
  ["a version with no policy", {}, { version }, /version/],
  [
    "expired with no period",
    { unique: { until: "expired", for: "1h" } },
    { unique: { until: "expired" } },
    /unique\.for/,
  ],
  [
    "a leading that is no flag",
    { debounce: { ...debounce, leading: true } },
    { debounce: { ...debounce, leading: "yes" } },
    /leading/,
  ],
  ["by with perKey", { rateLimit: { ...rate, by } }, { rateLimit: { ...rate, by, perKey: true } }, /perKey/],
  ["a by that is no function", { rateLimit: { ...rate, by } }, { rateLimit: { ...rate, by: "tenant" } }, /by/],
  [
    "a cost that is no function",
    { rateLimit: { ...rate, cost: version } },
    { rateLimit: { ...rate, cost: 2 } },
    /cost/,
  ],
  [
    "by in a batch with no groups",
    { batch: { ...batch, groupBy: by }, rateLimit: { ...rate, by } },
    { batch },
    /groupBy/,
  ],
  ["no slots", { concurrency: { limit: 1 } }, { concurrency: { limit: 0 } }, /limit/],
  ["half a slot", { concurrency: { limit: 1 } }, { concurrency: { limit: 1.5 } }, /limit/],
  ["a period for slots", { concurrency: { limit: 1 } }, { concurrency: rate }, /per/],
])("defineJob refuses %s", async (_name, fine, spoilt, message) => {
  define(fine);
  expect(await errorOf(() => define({ ...fine, ...spoilt }))).toEqual(refusal("INVALID_JOB", message));
});

/** Neither way of publishing stores or sends anything. */
async function expectRefused(t, timing, code, message) {
  const wanted = {
    name: "DebounceForError",
    code: expect.stringMatching(code),
    message: expect.stringMatching(message),
  };
  expect(await errorOf(() => publish(t.job, { id: "a1" }, timing))).toMatchObject(wanted);
  const many = await errorOf(() => publishMany(t.job, [{ id: "a1" }], () => timing));
  expect(many.failed?.[0].error).toMatchObject(wanted);
  expect(t.usage()).toMatchObject({ tableWrites: 0, messagesSent: 0 });
}

test.each([
  ["an unknown option", { debounce }, { dealy: "5s" }, /dealy/],
  [
    "a date in place of the options",
    { debounce },
    new Date(),
    /is a date\. Use an object with these options: window, delay, at/,
  ],
  ["a Map in place of the options", { debounce }, new Map([["delay", "1h"]]), /is an instance of Map\. Use an object/],
  ["a query in place of the options", { debounce }, new URLSearchParams("delay=1h"), /an instance of URLSearchParams/],
  ["a delay and a time", { debounce }, { delay: "5s", at: new Date() }, /delay/],
  ["a delay and a window", { debounce }, { delay: "5s", window: "5s" }, /window/],
  ["a delay with no unit", { debounce }, { delay: 5 }, /delay/],
  ["a negative delay", { debounce }, { delay: "-5s" }, /delay/],
  ["an invalid date", { debounce }, { at: new Date("soon") }, /\bat\b/],
  ["a window above maxWait", { debounce }, { window: "2m" }, /maxWait/],
  ["a window for a job that has none", { unique: { until: "finished" } }, { window: "5s" }, /window/],
])("a publish refuses %s", async (_name, options, timing, message) => {
  await expectRefused(await timeline(options), timing, /^INVALID_(ARGUMENT|DURATION)$/, message);
});

const throws = () => {
  throw new Error("No such field");
};

test.each([
  ["by", "throws", throws, /No such field/],
  ["by", "returns nothing", () => undefined, /undefined/],
  ["by", "returns an object", () => ({}), /object/],
  ["cost", "throws", throws, /No such field/],
  ["cost", "returns nothing", () => undefined, /undefined/],
  ["cost", "returns text", () => "3", /"3"/],
  ["cost", "returns NaN", () => Number.NaN, /NaN/],
  ["cost", "is negative", () => -1, /-1/],
  ["cost", "is above the limit", () => 11, /11.*10/],
])("a publish is refused if %s %s", async (option, _name, read, message) => {
  const t = await timeline({ rateLimit: { ...rate, [option]: read } });
  await expectRefused(t, {}, option === "by" ? "INVALID_TENANT" : "INVALID_COST", message);
});

test("a publish is refused if concurrency's by throws", async () => {
  await expectRefused(await timeline({ concurrency: { limit: 1, by: throws } }), {}, "INVALID_TENANT", /No such field/);
});

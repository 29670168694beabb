// From JavaScript, a misspelt option must not be taken for no option.
import * as admin from "debounce-for/admin";
import { handle } from "debounce-for/consumer";
import { startTestApp } from "debounce-for/testing";
import { expect, test } from "vitest";
import { errorOf, refusal } from "../support/errors.js";
import { timeline } from "../support/timeline.js";

const misspelt = { tennant: "a" };
const refused = refusal("INVALID_ARGUMENT", /"tennant" is not an option\. Use \w/);
const TAKES_A_NAME = ["inspect", "flush", "cancel", "drainLeftover", "clearLeftover"];

test.each(Object.entries(admin))("%s refuses it, and does nothing", async (name, call) => {
  const t = await timeline({ debounce: { window: "1s" } });
  const args = TAKES_A_NAME.includes(name) ? ["a", misspelt] : [misspelt];
  expect(await errorOf(() => call(t.job, ...args))).toEqual(refused);
  expect(t.faults.requests).toEqual([]);
});

test.each([
  ["an instance of Map", new Map([["tenant", "a"]])],
  ["an instance of Promise", Promise.resolve({ tenant: "a" })],
  ["an instance of RegExp", /^a/],
  ["a list", []],
  ["an object", Object.create({ [Symbol.toStringTag]: "Line\nbreak" })],
])("pause refuses %s with no properties, and does not pause every tenant", async (name, options) => {
  const t = await timeline({ debounce: { window: "1s" } });
  const error = await errorOf(() => admin.pause(t.job, options));
  expect(error).toEqual(refusal("INVALID_ARGUMENT", new RegExp(`is ${name}\\. Use an object`)));
  expect(t.faults.requests).toEqual([]);
});

test("run.failItem refuses it", async () => {
  let error;
  const t = await timeline({ batch: { window: "1s", maxSize: 5 } }, async ([event], run) => {
    error = await errorOf(() => run.failItem(event, new Error("Bad"), misspelt));
  });
  await t.play("a1@0", 2);
  expect(error).toEqual(refused);
});

test("the test app refuses it", async () => {
  const t = await timeline({});
  expect(await errorOf(() => startTestApp([handle(t.job, () => {})], misspelt))).toEqual(refused);
});

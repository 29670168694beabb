import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { assertHandler } from "../../lib/cdk/entry.js";

const directory = mkdtempSync(join(tmpdir(), "debounce-for-entry-"));
afterAll(() => rmSync(directory, { recursive: true }));

const write = (name, text) => {
  writeFileSync(join(directory, name), text);
  return join(directory, name);
};
write(
  "jobs.ts",
  `import { defineJob } from "debounce-for";
  export const ours = defineJob({ name: "ours", debounce: { window: "1s" } });
  export const theirs = defineJob<{ id: string }>({
    name: "theirs",
    key: (event) => {
      return event.id;
    },
    schema: schemaOf({ name: "ours" }),
  });
  export const computed = defineJob({ name: "theirs" + process.env.STAGE });
  export const overridden = defineJob({ name: "theirs", ...globalThis.options });`,
);
const IMPORTS = `import { handle } from "debounce-for/consumer"; import * as jobs from "./jobs";`;
write("ours.ts", `${IMPORTS} export const handler = handle(jobs.ours, () => {});`);
write("both.ts", `${IMPORTS} export const a = handle(jobs.ours, () => {}), b = handle(jobs.theirs, () => {});`);

const check = (text, options = {}) => assertHandler(write("entry.ts", text), options, "ours");

test.each([
  ["an empty file", "", /does not export "handler" \(its exports: none\)/],
  ["a handler that is not exported", `${IMPORTS} const handler = handle(jobs.ours, () => {});`, /exports: none/],
  ["a default export", `${IMPORTS} export default handle(jobs.ours, () => {});`, /its exports: default/],
  ["the definitions", 'export * from "./jobs";', /its exports: computed, ours/],
  [
    "another job's handler",
    `${IMPORTS} export const handler = handle(jobs.theirs, () => {});`,
    /handles the job "theirs"/,
  ],
  ["the same in a wrapper", `${IMPORTS} const h = handle(jobs.theirs, f); export const handler = wrap(h);`, /"theirs"/],
  [
    "the wrong one of two",
    'export { b as handler } from "./both";',
    /handles the job "theirs", and is the entry of the job "ours"/,
  ],
])("refuses %s", (_, text, message) => expect(() => check(text)).toThrow(message));

test.each([
  ["a handler that is passed on", 'export * from "./ours";'],
  ["the right one of two", 'export { a as handler } from "./both";'],
  ["a choice between two", 'import { a, b } from "./both"; export const handler = process.env.A ? a : b;'],
  ["a name that is computed", `${IMPORTS} export const handler = handle(jobs.computed, () => {});`],
  ["a name that may be overridden", `${IMPORTS} export const handler = handle(jobs.overridden, () => {});`],
  ["CommonJS", "exports.handler = () => {};"],
  ["a package's handler", 'export * from "some-package";'],
  ["a file that needs a loader", 'export { default as handler } from "./missing.sql";'],
  ["an export that the handler option names", 'export * from "./both";', { handler: "a" }],
])("accepts %s", (_, text, options) => expect(() => check(text, options)).not.toThrow());

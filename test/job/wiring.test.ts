import { defineJob, publish, publishMany } from "debounce-for";
import { afterEach, expect, test, vi } from "vitest";
import { createRuntime, withRuntime } from "../../lib/aws/runtime.js";
import { readWirings, wiringFor } from "../../lib/format/wiring.js";
import { errorOf, refusal } from "../support/errors.js";

const job = defineJob({ name: "index", debounce: { window: "5s" } });
const app = (name, ...jobs) => JSON.stringify({ name, table: name, queuePrefix: "http://127.0.0.1:9/q", jobs });

afterEach(() => void vi.unstubAllEnvs());

// biome-ignore format: a table
test.each([
  ["was never wired up", {}, "NOT_WIRED", /not wired to the job "index" \(its jobs: none\).*grantPublish.*startTestApp/],
  ["may publish only other jobs", { DEBOUNCE_FOR_APP: app("shop", "x", "y") }, "NOT_WIRED", /its jobs: x, y/],
  ["has a mangled variable", { DEBOUNCE_FOR_APP: "shop" }, "NOT_WIRED", /DEBOUNCE_FOR_APP is not the JSON.*grantPublish/],
  ["has the job in two apps", { DEBOUNCE_FOR_APP_1: app("a", "index"), DEBOUNCE_FOR_APP_2: app("b", "index") }, "DUPLICATE_JOB", /two apps.*Rename/],
])("a publisher that %s is told so", async (_name, environment, code, message) => {
  for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
  for (const call of [() => publish(job, {}), () => publishMany(job, [])]) {
    expect(await errorOf(() => withRuntime(createRuntime(), call))).toEqual(refusal(code, message));
  }
});

test("a function that is wired to two apps finds each job's own", () => {
  const wirings = readWirings({ DEBOUNCE_FOR_APP_1: app("a", "x"), DEBOUNCE_FOR_APP_2: app("b", "y"), OTHER: "z" });
  expect(["x", "y"].map((name) => wiringFor(wirings, name).table)).toEqual(["a", "b"]);
});

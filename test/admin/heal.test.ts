import { describe, expect, test } from "vitest";
import { createHandler } from "../../lib/admin/heal.js";
import { withRuntime } from "../../lib/aws/runtime.js";
import { POLICIES, publishAndDie, rig } from "./rig.js";

/** Returns what the healer logged. */
async function heal(app, { runtime } = app) {
  const lines = [];
  const handler = createHandler(JSON.parse(JSON.stringify(app.jobs.map((job) => job.settings))));
  await withRuntime({ ...runtime, log: (line) => lines.push(line) }, handler);
  return lines;
}

describe.each(Object.keys(POLICIES))("%s", (kind) => {
  test("one pass runs what a purge and a dead publisher stranded, and the next finds nothing", async () => {
    const app = await rig(POLICIES[kind]);
    await app.publish({ id: "a", n: 1 });
    await app.purge();
    await publishAndDie(app, { id: "b", n: 2 });
    await app.travel("1h");
    expect(app.runs).toEqual([]);

    expect(await heal(app)).toMatchObject([{ service: app.wiring.name, job: "job0", OverdueRows: expect.any(Number) }]);
    await app.settle();
    expect(app.runs.sort()).toEqual([1, 2]);
    expect(await heal(app)).toEqual([]);
  });
});

test("an event that is not due yet is left alone", async () => {
  const app = await rig({ debounce: { window: "2h" } });
  await app.publish({ id: "a", n: 1 });
  await app.travel("1h");
  const requests = [];
  expect(await heal(app, app.newProcess({ before: (name) => requests.push(name) }))).toEqual([]);
  expect(requests.filter((name) => /Update|Send/.test(name))).toEqual([]);
});

test("a pass that fails throws, for Lambda to retry and count", async () => {
  const app = await rig(POLICIES.debounce);
  const refused = app.newProcess({ before: () => Promise.reject(new Error("Access denied")) });
  await expect(heal(app, refused)).rejects.toThrow("Access denied");
});

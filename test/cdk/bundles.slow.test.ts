import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { App } from "aws-cdk-lib";
import { defineJob } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { startTestApp } from "debounce-for/testing";
import { build } from "esbuild";
import { afterAll, expect, onTestFinished, test } from "vitest";
import * as jobs from "./fixtures/jobs.js";
import { deployed, fixture, newApp, newStack } from "./stack.js";

const outdir = mkdtempSync(join(tmpdir(), "debounce-for-bundles-"));
afterAll(() => rmSync(outdir, { recursive: true }));

test.each(["cjs", "esm"])(
  "a %s bundle that only publishes has no CDK or consumer, and is under 450 KiB",
  async (format) => {
    const { outputFiles, metafile } = await build({
      entryPoints: [fixture("publisher")],
      format,
      platform: "node",
      mainFields: ["module", "main"],
      bundle: true,
      minify: true,
      write: false,
      metafile: true,
    });
    const inputs = Object.keys(metafile.inputs);
    expect(
      inputs.filter((path) => /aws-cdk|constructs|^lib\/(cdk|consumer|local|testing)\/|handler\.ts/.test(path)),
    ).toEqual([]);
    for (const client of ["client-dynamodb", "client-sqs"]) expect(inputs.join()).toContain(client);
    expect(outputFiles[0].contents.length).toBeLessThan(450 * 1024);
  },
);

test("synth bundles a handler without running it, and makes a producer from the definitions", async () => {
  const stack = newStack("Shop", {}, new App({ outdir }));
  const app = newApp(stack, { producer: { definitions: fixture("jobs") } }, [jobs.unique]);
  const { fn } = deployed(stack);
  const codeOf = (lambda) => join(outdir, `asset.${fn(lambda).Code.S3Key.replace(".zip", "")}`);
  expect(readFileSync(join(codeOf(app.jobs[0].consumer), "index.js"), "utf8")).toContain("Synth must bundle a handler");

  const { handler, jobs: included } = createRequire(import.meta.url)(join(codeOf(app.producer), "index.cjs"));
  expect(included.map(({ name }) => name)).toEqual(["unique"]);
  const testApp = await startTestApp([handle(jobs.unique, () => {})]);
  onTestFinished(testApp.stop);
  expect(await handler({ job: "unique", payload: { id: 1 } })).toMatchObject({ ok: true, accepted: true });

  const load = (lambda) => createRequire(import.meta.url)(join(codeOf(lambda), "index.cjs")).handler;
  expect(await load(app.healer)()).toMatchObject([{ job: "unique", overdue: 0 }]);
  expect(load(app.node.findChild("Reclaim").node.findChild("Function"))).toBeTypeOf("function");
});

test("definitions that lack a job are refused", () => {
  const elsewhere = defineJob({ name: "elsewhere", withoutOverlapping: true });
  const make = () => newApp(newStack(), { producer: { definitions: fixture("jobs") } }, [jobs.unique, elsewhere]);
  expect(make).toThrow(/does not export the job "elsewhere"/);
});

test("a project without esbuild is told how to install it", () => {
  const project = process.cwd();
  onTestFinished(() => process.chdir(project));
  process.chdir(outdir);
  expect(() => newApp(newStack())).toThrow("Run: npm install --save-dev esbuild");
});

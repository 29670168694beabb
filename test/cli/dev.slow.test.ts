import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseEnv, promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { newProject } from "./project.js";

async function projectWith(files, options) {
  const project = await newProject(options);
  onTestFinished(project.remove);
  for (const [path, content] of Object.entries(files)) project.write(path, content);
  return project;
}

const TYPESCRIPT = {
  "functions/jobs.ts": `
    import { defineJob } from "debounce-for";
    export const index = defineJob({ name: "index", key: (event: { id: string }) => event.id, debounce: { window: "1h" } });
    export const notify = defineJob({ name: "notify", unique: { until: "finished" }, retry: { attempts: 1 } });`,
  "functions/index.ts": `
    import { publish } from "debounce-for";
    import { handle } from "debounce-for/consumer";
    import { index, notify } from "./jobs.js";
    const word = await Promise.resolve("Indexed");
    export const handler = handle(index, async (event) => {
      console.log(word, event.n);
      await publish(notify, {});
    });`,
  "functions/notify.ts": `
    import { handle } from "debounce-for/consumer";
    import { notify } from "./jobs.js";
    export default handle(notify, () => {
      throw new Error("No mail today");
    });`,
};

test("TypeScript handlers run, and the other commands reach them through the settings", async () => {
  const project = await projectWith(TYPESCRIPT);
  const dev = project.start(["dev", ...Object.keys(TYPESCRIPT), "--write-env", "dev.env"]);
  await dev.prints(/Running index, notify/);
  const env = {
    DEBOUNCE_FOR_STACK: "Production",
    ...parseEnv(readFileSync(join(project.directory, "dev.env"), "utf8")),
  };

  const key = "4\u001b[2J2";
  const events = [1, 2].map((n) => JSON.stringify({ id: key, n })).join("\n");
  expect(await project.run(["publish", "index", "--file", "-"], env, events)).toMatchObject({ code: 0 });
  expect(await project.run(["flush", "index", key], env)).toMatchObject({ code: 0 });
  await dev.prints(/1 dead-lettered/);
  expect((await project.run(["dead", "notify"], env)).stdout).toContain("No mail today");

  dev.child.kill("SIGINT");
  const { code, stdout, stderr } = await dev.ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: "functions/jobs.ts exports no handler, so it is left out.\n" });
  expect(stdout).toMatch(
    /\d\d:\d\d:\d\d\.\d{3} {2}index {3}"4\\u001b\[2J2" {2}running the handler, for 2 events\nIndexed 2\n/,
  );
  expect(stdout).toMatch(/No mail today\n.*functions.notify\.ts:5:/);
  expect(existsSync(join(project.directory, "dev.env"))).toBe(false);
  expect(readdirSync(join(project.directory, "node_modules/.cache"))).toEqual([]);
  expect(await project.run(["status"], env)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("it has stopped"),
  });
});

test("a CommonJS handler runs, and a script of the user's publishes to it", async () => {
  const files = {
    "jobs.js": `exports.job = require("debounce-for").defineJob({ name: "job", debounce: { window: "1h" } });`,
    "handler.js": `
      const { basename } = require("node:path");
      exports.handler = require("debounce-for/consumer").handle(require("./jobs").job, () => {
        console.log("Ran in", basename(__dirname), require("native"));
        Promise.reject(new Error("Floating"));
      });`,
    "node_modules/native/index.js": `module.exports = require("node:path").basename(__dirname);`,
    "script.js": `require("debounce-for").publish(require("./jobs").job, {});`,
  };
  const project = await projectWith(files, { type: "commonjs" });
  const dev = project.start(["dev", "handler.js", "--json", "--external", "native"]);
  const [ready] = await dev.prints(/^.*\n/);
  await promisify(execFile)(process.execPath, ["script.js"], {
    cwd: project.directory,
    env: JSON.parse(ready).environment,
  });
  await dev.prints(/"type":"published".*\n.*"type":"timer-sent"/);
  await project.run(["flush", "job"], JSON.parse(ready).environment);
  await dev.prints(/"type":"ended"/);

  dev.child.kill("SIGTERM");
  const { code, stdout, stderr } = await dev.ended;
  expect(code).toBe(0);
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).type)
      .filter((type) => type !== "timer-sent"),
  ).toEqual(["ready", "published", "started", "ended"]);
  expect(stderr).toMatch(/^Ran in \S+ native\n.*not awaited: Floating\n$/);
});

test("a change is loaded on the same ports, with the waiting events, and a broken one is not", async () => {
  const handler = (word, more = "") => `
    import { defineJob } from "debounce-for";
    import { handle } from "debounce-for/consumer";
    import { job } from "./job.js";
    export default handle(job, ({ id }) => console.log("${word}", id));${more}`;
  const job = (timeout) => `
    import { defineJob } from "debounce-for";
    export const job = defineJob({ name: "job", key: ({ id }) => id, debounce: { window: "1h" }, timeout: "${timeout}" });`;
  const project = await projectWith({ "job.js": job("30s"), "handler.js": handler("Old") });
  const dev = project.start(["dev", "handler.js", "--write-env", "dev.env"]);
  await dev.prints(/Running job/);
  const readEnv = () => parseEnv(readFileSync(join(project.directory, "dev.env"), "utf8"));
  const env = readEnv();
  for (const id of ["a", "b"]) await project.run(["publish", "job", `{"id":"${id}"}`], env);
  await dev.prints(/"b" {2}published\n.*"b" {2}timer set/);

  project.write("handler.js", "export const = 1;");
  await dev.prints(/handler\.js:1:13[\s\S]*The last code that loaded still runs/, "stderr");
  await project.run(["flush", "job", "a"], env);
  await dev.prints(/Old a/);

  project.write("handler.js", handler("New"));
  await dev.prints(/Reloaded/);
  expect(readEnv()).toEqual(env);
  project.write("job.js", job("1m"));
  await dev.prints(/The jobs have changed/);
  await project.run(["flush", "job", "b"], env);
  await dev.prints(/New b/);

  const added = 'export const added = handle(defineJob({ name: "added", unique: { until: "finished" } }), () => {});';
  project.write("handler.js", handler("New", added));
  await dev.prints(/Running added, job/);
  await project.run(["publish", "added", "{}"], readEnv());
  await dev.prints(/added .*1 succeeded/);
  expect(readEnv().AWS_ENDPOINT_URL_SQS).toBe(env.AWS_ENDPOINT_URL_SQS);
});

test("files that cannot run are explained, and a file of the user's is not overwritten", async () => {
  const files = {
    ...TYPESCRIPT,
    "broken.ts": "export const = 1;",
    "throws.ts": 'throw new Error("No TABLE");',
    ".env": "A=1",
  };
  const project = await projectWith(files);
  const cases = [
    [["nothing.ts"], '"nothing.ts" is not a file'],
    [["broken.ts"], "broken.ts:1:13"],
    [["throws.ts"], "No TABLE"],
    [["functions/jobs.ts"], "no handler to run"],
    [["functions/index.ts", "--write-env", ".env"], "would overwrite"],
  ];
  expect(await Promise.all(cases.map(([args]) => project.run(["dev", ...args])))).toMatchObject(
    cases.map(([, text]) => ({ code: 1, stderr: expect.stringContaining(text) })),
  );
  expect(readFileSync(join(project.directory, ".env"), "utf8")).toBe("A=1");
});

test("missing optional packages are named in one command", async () => {
  const project = await projectWith(TYPESCRIPT, { without: ["esbuild", "dynalite", "fauxqs"] });
  const stderr = expect.stringMatching(/Run: npm install --save-dev esbuild dynalite@4 fauxqs@1\n$/);
  expect(await project.run(["dev", "functions/index.ts"])).toMatchObject({ code: 1, stderr });
});

test("help, the version and replay load no AWS client", async () => {
  const project = await projectWith({ "log.csv": "time,key\n2026-01-01T00:00:00Z,a\n" }, { without: ["@aws-sdk"] });
  const commands = [["--help"], ["redrive", "--help"], ["--version"], ["replay", "log.csv"], ["stats"]];
  expect(await Promise.all(commands.map((args) => project.run(args)))).toMatchObject([
    { code: 0, stdout: expect.stringContaining("Exit codes") },
    { code: 0, stdout: expect.stringContaining("--dry-run") },
    { code: 0, stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/) },
    { code: 0, stdout: expect.stringContaining("1 event on 1 key") },
    { code: 1, stderr: expect.stringContaining("Did you mean status?") },
  ]);
});

import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { replayCommand } from "../../lib/cli/replay.js";
import { edits } from "./traffic.js";

const LOG = "time,key\n2026-03-14T09:00:00Z,a\n2026-03-14T09:00:10Z,a\n2026-03-14T09:00:20Z,\u009b2J\n";
const folder = mkdtempSync(join(tmpdir(), "replay-"));
let modules;

beforeAll(async () => {
  writeFileSync(join(folder, "events.csv"), LOG);
  const { metafile } = await build({
    entryPoints: [fileURLToPath(new URL("cli.ts", import.meta.url))],
    outfile: join(folder, "cli.mjs"),
    bundle: true,
    platform: "node",
    format: "esm",
    metafile: true,
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
  });
  modules = Object.keys(metafile.inputs);
});
afterEach(() => vi.restoreAllMocks());
afterAll(() => rmSync(folder, { recursive: true }));

const run = (args, input = "") =>
  spawnSync(process.execPath, ["cli.mjs", ...args.split(" ")], { cwd: folder, input, encoding: "utf8" });

test("it imports the product's policies and nothing of AWS", () => {
  expect(modules).toContain("lib/policies/debounce.ts");
  expect(modules.filter((path) => /@aws|@smithy|lib\/aws/.test(path))).toEqual([]);
});

test("--leading runs the first event of a burst at once, and says so", () => {
  const { stdout } = run("events.csv --window 30s --leading");
  expect(stdout).toContain("With leading:");
  expect(stdout).toMatch(/^30s +5m +3 +0\.0% +0ms +30s +30s /m);
});

test("it prints a row for each window, and writes the page", () => {
  const { status, stdout, stderr } = run("events.csv --window 5s,30s --max-wait 5m --html page.html");
  expect({ status, stderr }).toEqual({ status: 0, stderr: "Wrote page.html\n" });
  expect(stdout).toMatch(/^3 events on 2 keys, over 20s from 2026-03-14 09:00:00 UTC/);
  expect(stdout).toMatch(/^5s +5m +3 +0\.0% +5s +5s +5s +\$0\.0000\d+ +\$\d\.\d\d$/m);
  expect(stdout).toMatch(/^30s +5m +2 +33\.3% +30s +40s +40s /m);
  expect(readFileSync(join(folder, "page.html"), "utf8")).toContain("<td>33.3%</td>");
});

test("--json keeps warnings off standard output, and a key cannot steer the terminal", () => {
  const { status, stdout, stderr } = run(
    "- --json --window 30s --skip-bad-rows --payload-bytes 900",
    `${LOG}\u009bx,a\n`,
  );
  expect(status).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    payloadBytes: 900,
    settings: [{ runs: 2 }],
    busiestKeys: [{ key: "a" }, { key: "\u009b2J" }],
  });
  expect(stderr).toMatch(/^warning: Bad rows left out: 1/);
  expect(stdout + stderr).not.toContain("\u009b");
});

test.each([
  ["missing.csv", /Cannot read "missing.csv"/],
  ["events.csv --window 30", /window is "30"/],
  ["events.csv --payload-bytes 4k", /payloadBytes is "4k"/],
  ["events.csv --html ./events.csv", /would overwrite the log/],
  ["- --json", /Line 5: "\\u009bx" is not a date/],
])("%s fails with one line and no result", (args, message) => {
  const { status, stdout, stderr } = run(args, `${LOG}\u009bx,a\n`);
  expect({ status, stdout, lines: stderr.trim().split("\n").length }).toEqual({ status: 1, stdout: "", lines: 1 });
  expect(stderr).toMatch(message);
  expect(readFileSync(join(folder, "events.csv"), "utf8")).toBe(LOG);
});

test("a page that cannot be written is a failure", () => {
  expect(run("events.csv --html nowhere/page.html")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Cannot write"),
  });
});

test("progress goes to standard error, and only once the work has taken a while", async () => {
  const path = join(folder, "long.csv");
  writeFileSync(path, ["time,key", ...Array.from(edits(10_001, 100), ({ time, key }) => `${time},${key}`)].join("\n"));
  async function progress(stepMs) {
    let nowMs = 0;
    vi.spyOn(process.stdout, "write").mockReturnValue(true);
    const stderr = vi.spyOn(process.stderr, "write").mockClear().mockReturnValue(true);
    await replayCommand({ now: () => (nowMs += stepMs) }).parseAsync([path, "--window", "5s,2m"], { from: "user" });
    return stderr.mock.calls.join("");
  }
  expect(await progress(1)).toBe("");
  expect(await progress(5000)).toBe("Reading: 10,000 events\nReplaying: 50%\nReplaying: 100%\n");
});

import { spawnSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, describe, expect, test } from "vitest";
import { createBundler, FORMATS } from "./bundle.js";

const bundler = createBundler();
afterAll(bundler.remove);
symlinkSync(fileURLToPath(new URL("../../node_modules", import.meta.url)), join(bundler.folder, "node_modules"));

const IMPORTS = 'import { concurrency, defer, withDefer } from "debounce-for/defer";';

function node(...args) {
  const { stdout, stderr, status } = spawnSync(process.execPath, args, { encoding: "utf8", timeout: 120_000 });
  return { lines: stdout.split("\n").filter(Boolean), stderr, status };
}

test("the entry brings no package but the option checker into a bundle", () => {
  const code = readFileSync(bundler.bundle('export * from "debounce-for/defer";', "esm"), "utf8");
  expect(code).toContain("lib/defer/scope.ts");
  expect([...new Set(code.match(/node_modules\/[^/]+/g))]).toEqual(["node_modules/valibot"]);
});

test("a script that awaits its work at the top level runs it, and what follows, once", () => {
  const source = `${IMPORTS}
    const double = concurrency.task("double", (n) => n * 2);
    await withDefer(async () => console.log(await double(2)()))();
    console.log("end");`;
  const banner = { js: 'import { createRequire } from "node:module";' };
  expect(node(bundler.bundle(source, "esm", { banner }))).toEqual({ lines: ["4", "end"], stderr: "", status: 0 });
});

test.each([
  ["mts", "esm"],
  ["cts", "cjs"],
])("a named task runs from a .%s script that tsx starts", (extension, format) => {
  const library = bundler.bundle('export * from "debounce-for/defer";', format);
  const script = `${library}.${extension}`;
  writeFileSync(
    script,
    `import { isMainThread } from "node:worker_threads";
    import { concurrency, withDefer } from "./${basename(library)}";
    const double = concurrency.task("double", (n: number) => n * 2 + " " + isMainThread);
    withDefer(async () => console.log(await double(2)()))();`,
  );
  expect(node("--import", "tsx", script)).toMatchObject({ lines: ["4 false"], status: 0 });
});

describe.each(FORMATS)("a script bundled as %s", (format) => {
  const build = (top, main, options) =>
    bundler.bundle(`${IMPORTS}\n${top}\nwithDefer(async () => { ${main} })();`, format, options);
  const run = (top, main) => node(build(top, main));
  const printError = "(error) => console.log(error.code, error.message)";

  test.each([
    ["", ["work", "plain", "always"], 0],
    ["throw new Error('no')", ["work", "always"], 1],
    ["process.exitCode = 3", ["work", "always"], 3],
  ])("runs callbacks by its outcome: %j", (ending, lines, status) => {
    const main = `defer(() => console.log("plain")); defer(() => console.log("always")).always();
      console.log("work"); ${ending}`;
    expect(run("", main)).toMatchObject({ lines, status });
  });

  test("runs a named task in a thread, with the file's imports and constants, minified and source-mapped", () => {
    const top = `import { isMainThread } from "node:worker_threads";
      const scale = concurrency.task("scale", async (n) => {
        for (const line of ["one", "two", "three"]) console.log(line);
        return { n: n * FACTOR, isMainThread, argument: process.argv[2] };
      });
      const FACTOR = Number("3");`;
    const main = `console.log("main"); console.log(JSON.stringify(await concurrency.run([scale(2), () => "closure"])));`;
    const file = build(top, main, { minify: true, keepNames: true, sourcemap: true });
    expect(node("--enable-source-maps", file, "given")).toEqual({
      lines: ["main", "one", "two", "three", '[{"n":6,"isMainThread":false,"argument":"given"},"closure"]'],
      stderr: "",
      status: 0,
    });
  });

  // Each task spins until it has seen the other, so in sequence neither would end.
  test.skipIf(availableParallelism() < 2)("runs blocking tasks at the same time", () => {
    const top = `const meet = concurrency.task("meet", (arrived) => {
      Atomics.add(arrived, 0, 1);
      while (Atomics.load(arrived, 0) < 2);
      return "met";
    });`;
    const main = `const arrived = new Int32Array(new SharedArrayBuffer(4));
      console.log(...(await concurrency.run([meet(arrived), meet(arrived)])));`;
    expect(run(top, main).lines).toEqual(["met met"]);
  });

  test("stops spinning threads at the timeout, and frees their cores", () => {
    const top = `import { availableParallelism } from "node:os";
      const spin = concurrency.task("spin", () => { for (;;); });
      const one = concurrency.task("one", () => 1);`;
    const main = `const tasks = Array.from({ length: availableParallelism() + 1 }, () => spin());
      await concurrency.run(tasks, { timeout: "300ms" }).catch((error) => console.log(error.code));
      console.log(await one()());`;
    expect(run(top, main)).toEqual({ lines: ["TIMEOUT", "1"], stderr: "", status: 0 });
  });

  test("brings back a task's error with its name, fields and stack", () => {
    const top = `const fail = concurrency.task("fail", function parseInvoice() {
      throw Object.assign(new Error("bad", { cause: "why" }), { name: "ParseError", code: "E1", retry() {} });
    });`;
    const main = `await concurrency.run([fail()]).catch((e) =>
      console.log(e instanceof Error, e.name, e.message, e.code, e.cause, e.stack.includes("parseInvoice")));`;
    expect(run(top, main).lines).toEqual(["true ParseError bad E1 why true"]);
  });

  test("explains each way to misuse a task", () => {
    const top = `const echo = concurrency.task("echo", (value) => value);
      const closure = concurrency.task("closure", () => () => {});
      const exit = concurrency.task("exit", () => process.exit(7));
      const twice = [1, 2].map((n) => concurrency.task("twice", () => n));`;
    const main = `const inner = concurrency.task("inner", () => 1);
      for (const task of [echo(() => {}), closure(), exit(), twice[0](), inner()]) await task().catch(${printError});`;
    expect(run(top, main).lines).toEqual([
      expect.stringMatching(/^INVALID_ARGUMENT An argument of the task "echo" cannot be copied/),
      expect.stringMatching(/^INVALID_ARGUMENT The result of the task "closure" cannot leave its thread/),
      expect.stringMatching(/^CRASHED .*"exit" ended with code 7/),
      expect.stringMatching(/"twice" 2 times/),
      expect.stringMatching(/"inner" 0 times.*top level/),
    ]);
  });

  test("says so when the file fails to load in the thread", () => {
    const top = `const one = concurrency.task("one", () => 1); process.chdir(".");`;
    expect(run(top, `await one()().catch(${printError});`).lines).toEqual([
      expect.stringMatching(/^CRASHED .*could not load .*chdir/),
    ]);
  });

  const unwrapped = `${IMPORTS}
    const one = concurrency.task("one", () => 1);
    concurrency.run([one()]).then(([n]) => console.log(n), ${printError});`;

  test("refuses to let a thread repeat a script that is not wrapped, also through a link", () => {
    const file = bundler.bundle(`${unwrapped} console.log("main");`, format);
    symlinkSync(file, `${file}.link`);
    expect(node(`${file}.link`).lines).toEqual(["main", expect.stringMatching(/^NO_DEFER_SCOPE .*withDefer\(main\)/)]);
  });

  test("needs no wrapper when it is imported, and starts no thread from a thread's load", () => {
    const importer = "import(require('node:url').pathToFileURL(process.argv[2]))";
    expect(node("-e", importer, "-", bundler.bundle(unwrapped, format)).lines).toEqual(["1"]);
  });
});

import { existsSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { Stack, Stage } from "aws-cdk-lib";
import { Code } from "aws-cdk-lib/aws-lambda";
import type { Construct } from "constructs";
import { DebounceForError, quote } from "../support/errors.js";

/** Names are kept for the stacks in dead letters. With `module` first, esbuild drops the SDK's unused commands. */
export const ESBUILD_OPTIONS = { minify: true, keepNames: true, mainFields: ["module", "main"] };

const appRequire = () => createRequire(resolve("package.json"));
const requireFromApp = (id: string) => appRequire()(id);

/** Without esbuild, the CDK would turn to Docker, and fail with an error about that. */
export function requireEsbuild(): typeof import("esbuild") {
  try {
    return requireFromApp("esbuild");
  } catch (cause) {
    const problem = `DebounceFor bundles its functions with esbuild, which could not be loaded from ${process.cwd()}.`;
    throw new DebounceForError("MISSING_PACKAGE", `${problem} Run: npm install --save-dev esbuild`, { cause });
  }
}

export function sourceFile(path: unknown, what: string): string {
  if (typeof path === "string" && statSync(path, { throwIfNoEntry: false })?.isFile()) return resolve(path);
  const fix = `Use the path of a source file, absolute or from ${process.cwd()}.`;
  throw new DebounceForError("INVALID_ARGUMENT", `${what} is ${quote(path)}, which is not a file. ${fix}`);
}

/** NodejsFunction cannot bundle generated code, as it takes only an entry that is in the project. */
function bundle(scope: Construct, contents: string, resolveDir: string): string {
  const outfile = resolve(Stage.of(scope)?.outdir ?? "cdk.out", `bundle-${scope.node.addr}`, "index.cjs");
  const stdin = { contents, resolveDir };
  requireEsbuild().buildSync({ ...ESBUILD_OPTIONS, stdin, outfile, bundle: true, platform: "node", target: "node20" });
  return outfile;
}

/** Bundles a producer of the named jobs. */
export function producerCode(scope: Construct, definitions: string, names: string[]): Code {
  const file = sourceFile(definitions, "producer.definitions");
  const contents = `
    import { createProducer } from "debounce-for/producer";
    import * as exported from ${JSON.stringify(file)};
    const names = ${JSON.stringify(names)};
    export const jobs = [...new Set(Object.values(exported))].filter((job) => job?.settings && names.includes(job.name));
    export const handler = createProducer(jobs);`;
  const outfile = bundle(scope, contents, dirname(file));

  const found: { name: string }[] = requireFromApp(outfile).jobs;
  const missing = names.find((name) => !found.some((job) => job.name === name));
  if (missing !== undefined) {
    const problem = `${definitions} does not export the job ${quote(missing)}, so the producer could not publish it.`;
    throw new DebounceForError("UNKNOWN_JOB", `${problem} Export or re-export it there.`);
  }
  return Code.fromAsset(dirname(outfile));
}

/** Bundles a function of this package: what `createHandler(argument)` of `lib/admin/<module>.ts` returns. */
export function adminCode(scope: Construct, module: string, argument?: unknown): Code {
  if (!Stack.of(scope).bundlingRequired) return Code.fromInline("// Bundling was skipped.");
  const root = dirname(appRequire().resolve("debounce-for/package.json"));
  // A checkout has the source, and an installed package only its build.
  const library = join(root, existsSync(join(root, "lib")) ? "lib" : "dist/esm");
  const contents = `
    import { createHandler } from "./admin/${module}.js";
    export const handler = createHandler(${JSON.stringify(argument)});`;
  return Code.fromAsset(dirname(bundle(scope, contents, library)));
}

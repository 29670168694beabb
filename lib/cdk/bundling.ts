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

/** A function that is made from what the user's file of definitions exports. */
export interface Recipe {
  /** The path of that file, and the prop that gave it. */
  definitions: { path: string | undefined; prop: string };
  jobs: string[];
  source?: string;
  imports: string;
  /** An expression that may use `jobs` and `source`. */
  handler: string;
}

export function definedCode(scope: Construct, recipe: Recipe): { code: Code; handler: string } {
  const { definitions, jobs: names, source } = recipe;
  if (definitions.path === undefined) {
    const mend = 'Give DebounceFor definitions: "functions/jobs.ts", with the file that exports your jobs and sources.';
    throw new DebounceForError("INVALID_ARGUMENT", `${scope.node.path} is made from your definitions. ${mend}`);
  }
  const file = sourceFile(definitions.path, definitions.prop);
  if (!Stack.of(scope).bundlingRequired) return { code: skippedCode(), handler: "index.handler" };

  const contents = `
    ${recipe.imports}
    import * as exported from ${JSON.stringify(file)};
    const values = [...new Set(Object.values(exported))];
    const [names, sourceName] = ${JSON.stringify([names, source])};
    export const jobs = values.filter((job) => job?.settings && names.includes(job.name));
    export const source = values.find((it) => typeof it?.on === "function" && it.from && it.name === sourceName);
    export const handler = jobs.length >= names.length && (source || !sourceName) && ${recipe.handler};`;
  const outfile = bundle(scope, contents, dirname(file));

  const found: { jobs: { name: string }[]; source: unknown } = requireFromApp(outfile);
  const lacks = (what: string) =>
    `${definitions.path} does not export the ${what}, which ${scope.node.path} needs. Export or re-export it there.`;
  const missing = names.find((name) => !found.jobs.some((job) => job.name === name));
  if (missing !== undefined) throw new DebounceForError("UNKNOWN_JOB", lacks(`job ${quote(missing)}`));
  if (source && !found.source) throw new DebounceForError("INVALID_ARGUMENT", lacks(`source ${quote(source)}`));
  return { code: Code.fromAsset(dirname(outfile)), handler: "index.handler" };
}

const skippedCode = () => Code.fromInline("// Bundling was skipped.");

/** Bundles a function of this package: what `createHandler(argument)` of `lib/admin/<module>.ts` returns. */
export function adminCode(scope: Construct, module: string, argument?: unknown): Code {
  if (!Stack.of(scope).bundlingRequired) return skippedCode();
  const root = dirname(appRequire().resolve("debounce-for/package.json"));
  // A checkout has the source, and an installed package only its build.
  const library = join(root, existsSync(join(root, "lib")) ? "lib" : "dist/esm");
  const contents = `
    import { createHandler } from "./admin/${module}.js";
    export const handler = createHandler(${JSON.stringify(argument)});`;
  return Code.fromAsset(dirname(bundle(scope, contents, library)));
}

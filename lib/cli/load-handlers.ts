import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { BuildResult, Metafile } from "esbuild";
import type { ConsumerHandler } from "../consumer/handle.js";
import { isSource, type Source } from "../job/define-source.js";
import { withJobs } from "../local/handlers.js";
import { loadOptional } from "../local/optional-package.js";
import { groupBy } from "../support/collections.js";
import { invalidArgument, quote } from "../support/errors.js";
import { explain, tell } from "./output.js";

export interface Loaded {
  handlers: ConsumerHandler[];
  sources: Source[];
}

/** An ES module can hold the code of both kinds of project, once it has CommonJS's three names. */
const BANNER = `
  import { createRequire as __createRequire } from "node:module";
  import { fileURLToPath as __fileURLToPath } from "node:url";
  var require = __createRequire(import.meta.url);
  var __filename = __fileURLToPath(import.meta.url), __dirname = __fileURLToPath(new URL(".", import.meta.url));`;

/**
 * Bundles the files into `directory`, much as a deployment would, and gives `use` what they export, now
 * and whenever they or their imports change. They share one bundle, so that a module which several of them import is
 * loaded once. It rejects if the first load fails. After a later failure, the last handlers stay in use.
 */
export async function watchHandlers(
  files: string[],
  external: string[],
  directory: string,
  use: (loaded: Loaded) => Promise<void>,
): Promise<void> {
  const missing = files.find((file) => !statSync(file, { throwIfNoEntry: false })?.isFile());
  if (missing !== undefined)
    throw invalidArgument(`${quote(missing)} is not a file. Name the files that export your handlers.`);

  const { context, stop } = await loadOptional<typeof import("esbuild")>("esbuild");
  // If this process ends while it owes esbuild's an answer, that one watches on for ever, and holds our stderr open.
  process.on("exit", stop);
  const outfile = join(directory, "handlers.mjs");
  const contents = files
    .map((file, index) => `export * as file${index} from ${JSON.stringify(resolve(file))};`)
    .join("\n");
  let builds = 0;
  let first = { resolve() {}, reject(_error: unknown) {} };
  const firstLoad = new Promise<void>((resolve, reject) => {
    first = { resolve, reject };
  });

  // esbuild starts no other build until this has ended.
  async function load({ errors, metafile }: BuildResult): Promise<void> {
    builds++;
    try {
      if (errors.length > 0) {
        throw invalidArgument(
          "The handlers could not be bundled. Fix the errors above, or pass --external for a native module.",
        );
      }
      const url = `${pathToFileURL(outfile)}?build=${builds}`;
      await use(await exportsOf(url, files, (file) => importsConsumer(metafile, file)));
      first.resolve();
    } catch (error) {
      if (builds === 1) first.reject(error);
      else tell(`error: ${explain(error)} The last code that loaded still runs.`);
    }
  }

  process.setSourceMapsEnabled(true);
  const bundler = await context({
    plugins: [{ name: "load", setup: (build) => build.onEnd(load) }],
    stdin: { contents, resolveDir: process.cwd() },
    outfile,
    external,
    bundle: true,
    metafile: true,
    format: "esm",
    platform: "node",
    target: `node${process.versions.node}`,
    mainFields: ["module", "main"],
    banner: { js: BANNER },
    keepNames: true,
    sourcemap: true,
    sourcesContent: false,
    logLevel: "error",
  });
  await Promise.all([bundler.watch(), firstLoad]);
}

async function exportsOf(url: string, files: string[], mayWrap: (file: string) => boolean): Promise<Loaded> {
  const modules = await import(url).catch((cause) => {
    for (const line of String(cause?.stack ?? cause).split("\n")) tell(line);
    throw invalidArgument("A handler's file threw that error while it was loaded.", cause);
  });
  const [handlers, sources] = [new Set<ConsumerHandler>(), new Set<Source>()];
  for (const [index, file] of files.entries()) {
    const exported = modules[`file${index}`];
    let found = Object.values(exported).filter(isHandler);
    const outermost = exported.handler ?? exported.default;
    if (typeof outermost === "function" && !isHandler(outermost) && mayWrap(file)) {
      const wrapped = (await withJobs([outermost])).find(({ job }) => job);
      // The file may export what it wraps too, for its tests.
      if (wrapped) found = [...found.filter(({ job }) => job !== wrapped.job), wrapped];
    }
    const itsSources = Object.values(exported).filter(isSource);
    if (found.length + itsSources.length === 0) tell(`${file} exports no handler or source, so it is left out.`);
    for (const handler of found) handlers.add(handler);
    for (const source of itsSources) sources.add(source);
  }
  if (handlers.size === 0) {
    throw invalidArgument(
      'There is no handler to run. Export what handle(job, fn) returns, or a wrapper around it as "handler".',
    );
  }
  const twins = groupBy([...sources], ({ name }) => name).find((named) => named.length > 1);
  if (twins) throw invalidArgument(`Two sources are called ${quote(twins[0].name)}. Rename one.`);
  return { handlers: [...handlers], sources: [...sources] };
}

/** A wrapper must be called to learn its job. Any other Lambda's handler would do its work, so it is never called. */
function importsConsumer(metafile: Metafile | undefined, file: string): boolean {
  const importsOf = (path = "") => metafile?.inputs[path]?.imports ?? [];
  const entry = importsOf("<stdin>").find(({ original }) => original === resolve(file));
  return importsOf(entry?.path).some(({ path, original = path }) => original === "debounce-for/consumer");
}

function isHandler(value: unknown): value is ConsumerHandler {
  return typeof value === "function" && "job" in value;
}

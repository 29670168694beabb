import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { ConsumerHandler } from "../consumer/handle.js";
import { loadOptional } from "../local/optional-package.js";
import { invalidArgument, quote } from "../support/errors.js";
import { explain, tell } from "./output.js";

/** An ES module can hold the code of both kinds of project, once it has CommonJS's three names. */
const BANNER = `
  import { createRequire as __createRequire } from "node:module";
  import { fileURLToPath as __fileURLToPath } from "node:url";
  var require = __createRequire(import.meta.url);
  var __filename = __fileURLToPath(import.meta.url), __dirname = __fileURLToPath(new URL(".", import.meta.url));`;

/**
 * Bundles the files into `directory`, much as a deployment would, and gives `use` the handlers that they export, now
 * and whenever they or their imports change. They share one bundle, so that a module which several of them import is
 * loaded once. It rejects if the first load fails. After a later failure, the last handlers stay in use.
 */
export async function watchHandlers(
  files: string[],
  external: string[],
  directory: string,
  use: (handlers: ConsumerHandler[]) => Promise<void>,
): Promise<void> {
  const missing = files.find((file) => !statSync(file, { throwIfNoEntry: false })?.isFile());
  if (missing !== undefined)
    throw invalidArgument(`${quote(missing)} is not a file. Name the files that export your handlers.`);

  const { context } = await loadOptional<typeof import("esbuild")>("esbuild");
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
  async function load({ errors }: { errors: unknown[] }): Promise<void> {
    builds++;
    try {
      if (errors.length > 0) {
        throw invalidArgument(
          "The handlers could not be bundled. Fix the errors above, or pass --external for a native module.",
        );
      }
      await use(await handlersIn(`${pathToFileURL(outfile)}?build=${builds}`, files));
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

async function handlersIn(url: string, files: string[]): Promise<ConsumerHandler[]> {
  const modules = await import(url).catch((cause) => {
    for (const line of String(cause?.stack ?? cause).split("\n")) tell(line);
    throw invalidArgument("A handler's file threw that error while it was loaded.", cause);
  });
  const handlers = files.flatMap((file, index) => {
    const found = Object.values(modules[`file${index}`]).filter(isHandler);
    if (found.length === 0) tell(`${file} exports no handler, so it is left out.`);
    return found;
  });
  if (handlers.length > 0) return [...new Set(handlers)];
  throw invalidArgument(
    "There is no handler to run. Export what handle(job, fn) returns, without a wrapper around it.",
  );
}

function isHandler(value: unknown): value is ConsumerHandler {
  return typeof value === "function" && "job" in value;
}

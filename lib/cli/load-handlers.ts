import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { ConsumerHandler } from "../consumer/handle.js";
import { loadOptional } from "../local/optional-package.js";
import { invalidArgument, quote } from "../support/errors.js";
import { tell } from "./output.js";

/** An ES module can hold the code of both kinds of project, once it has CommonJS's three names. */
const BANNER = `
  import { createRequire as __createRequire } from "node:module";
  import { fileURLToPath as __fileURLToPath } from "node:url";
  var require = __createRequire(import.meta.url);
  var __filename = __fileURLToPath(import.meta.url), __dirname = __fileURLToPath(new URL(".", import.meta.url));`;

/**
 * Bundles the files into `directory`, much as a deployment would, and returns the handlers that they export. They
 * share one bundle, so that a module which several of them import is loaded once.
 */
export async function loadHandlers(files: string[], external: string[], directory: string): Promise<ConsumerHandler[]> {
  const missing = files.find((file) => !statSync(file, { throwIfNoEntry: false })?.isFile());
  if (missing !== undefined)
    throw invalidArgument(`${quote(missing)} is not a file. Name the files that export your handlers.`);

  const { build } = await loadOptional<typeof import("esbuild")>("esbuild");
  const outfile = join(directory, "handlers.mjs");
  const contents = files
    .map((file, index) => `export * as file${index} from ${JSON.stringify(resolve(file))};`)
    .join("\n");
  await build({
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
  }).catch((cause) => {
    throw invalidArgument(
      "The handlers could not be bundled. Mend the errors above, or pass --external for a native module.",
      cause,
    );
  });

  process.setSourceMapsEnabled(true);
  const modules = await import(pathToFileURL(outfile).href).catch((cause) => {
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

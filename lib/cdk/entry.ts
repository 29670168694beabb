import { invalidArgument, quote } from "../support/errors.js";
import { requireEsbuild } from "./bundling.js";
import type { FunctionOptions } from "./props.js";

/**
 * Refuses an entry that exports no handler, or only that of a job other than `job`. The file is read and never run, so
 * whatever its text leaves open is let through.
 */
export function assertHandler(entry: string, { handler = "handler", bundling }: FunctionOptions, job?: string): void {
  const name = handler.replace(/^index\./, "");
  const module = bundling?.forceDockerBundling || name.includes(".") ? undefined : readModule(entry);
  if (!module) return;

  if (!module.exports.includes(name)) {
    const problem = `${entry} does not export ${quote(name)} (its exports: ${module.exports.join(", ") || "none"}).`;
    throw invalidArgument(
      `${problem} Write: export const ${name} = ${job ? "handle(job, …)" : "createProducer(jobs)"}`,
    );
  }
  const handled = jobsHandled(module.text, name);
  if (job && handled.length > 0 && handled.every((other) => other !== undefined && other !== job)) {
    const problem = `${entry} handles the job ${quote(handled[0])}, and is the entry of the job ${quote(job)}.`;
    throw invalidArgument(`${problem} Give each job the file of its own handler.`);
  }
}

/** The entry with the project's files that it imports, as one ES module in esbuild's regular layout. */
function readModule(entry: string): { text: string; exports: string[] } | undefined {
  const { buildSync } = requireEsbuild();
  try {
    const { outputFiles, metafile } = buildSync({
      entryPoints: [entry],
      bundle: true,
      packages: "external",
      external: ["debounce-for", "debounce-for/*"],
      format: "esm",
      platform: "node",
      write: false,
      metafile: true,
      logLevel: "silent",
    });
    const text = outputFiles[0]?.text ?? "";
    // The exports of CommonJS, and those passed on from a package, are known only when it runs.
    if (/^(export default require_|export \* from|__reExport\()/m.test(text)) return undefined;
    return { text, exports: Object.values(metafile.outputs).flatMap((output) => output.exports) };
  } catch {
    // It may need the function's own loaders. If it is broken, bundling will say how.
    return undefined;
  }
}

/** The job of each `handle(job, …)` that the export may stand for, or undefined where its name is not spelt out. */
function jobsHandled(text: string, exported: string): (string | undefined)[] {
  const declared = new Map(
    [...text.matchAll(/^var ([\w$]+) = (.*(?:\n[ })\]].*)*)/gm)].map(([, id, value]) => [id, value]),
  );
  const callsIn = (code = "") => [...code.matchAll(/\bhandle\d*\(\s*([^,]*),/g)].map(([, job]) => job);
  const local = new RegExp(`^  ([\\w$]+) as ${exported},?$`, "m").exec(text)?.[1] ?? exported;
  const own = callsIn(declared.get(local));
  return (own.length > 0 ? own : callsIn(text)).map((job) => nameIn(declared.get(job)));
}

function nameIn(definition = ""): string | undefined {
  let options = /^defineJob\d*\(\{(.*)\}\);$/s.exec(definition)?.[1] ?? "";
  for (let before = ""; before !== options; ) [before, options] = [options, options.replace(/\{[^{}]*\}/g, "")];
  const [, name, rest = ""] = /(?:^|,)\s*name: "([\w-]+)"\s*(,.*)?$/s.exec(options) ?? [];
  // A later spread may set another name.
  return rest.includes("...") ? undefined : name;
}

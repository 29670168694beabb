import { Console } from "node:console";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { encodeManifest } from "../format/manifest.js";
import { startLocalApp } from "../local/local-app.js";
import { loadOptional } from "../local/optional-package.js";
import { startServers } from "../local/servers.js";
import { DebounceForError, invalidArgument, quote } from "../support/errors.js";
import { MANIFEST_VARIABLE } from "./apps.js";
import { startInvokeServer } from "./invoke-server.js";
import { loadHandlers } from "./load-handlers.js";
import { EXIT, explain, tell } from "./output.js";
import { jsonTimeline, shellLines, textTimeline } from "./timeline.js";

interface Flags {
  writeEnv?: string;
  external?: string[];
  json?: boolean;
}

const PRODUCER = "local-producer";
const ENV_HEADING = "# Written by debounce-for dev, and good until it stops.";

/** Runs until it is interrupted. Everything is in memory, so ending the process is all the stopping that it needs. */
export async function dev(files: string[], flags: Flags): Promise<void> {
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => process.exit(0));
  try {
    await start(files, flags);
  } catch (error) {
    tell(`error: ${explain(error)}`);
    // The user's modules may hold connections open.
    process.exit(EXIT.failed);
  }
}

async function start(files: string[], { writeEnv, external = [], json }: Flags): Promise<void> {
  if (writeEnv !== undefined && existsSync(writeEnv) && !readFileSync(writeEnv, "utf8").startsWith(ENV_HEADING)) {
    throw invalidArgument(
      `--write-env would overwrite ${quote(writeEnv)}. Name a file of its own, such as .env.debounce-for.`,
    );
  }
  await requirePackages();
  if (json) globalThis.console = new Console(process.stderr);

  // Inside the project, so that Node finds the packages that are left out of the bundle.
  const cache = resolve("node_modules", ".cache");
  mkdirSync(cache, { recursive: true });
  const directory = mkdtempSync(join(cache, "debounce-for-"));
  removeAtExit(directory);
  const handlers = await loadHandlers(files, external, directory);

  const jobs = handlers.map(({ job }) => job.settings);
  const timeline = json ? jsonTimeline() : textTimeline(jobs.map(({ name }) => name));
  const app = await startLocalApp(await startServers(), handlers, timeline);
  const environment = {
    ...app.environment,
    AWS_ENDPOINT_URL_LAMBDA: await startInvokeServer(PRODUCER, app.producer),
    [MANIFEST_VARIABLE]: encodeManifest({ wiring: app.wiring, producer: PRODUCER, jobs }),
  };
  if (writeEnv !== undefined) {
    writeFileSync(writeEnv, [ENV_HEADING, ...shellLines(environment), ""].join("\n"));
    removeAtExit(resolve(writeEnv));
  }
  // On Lambda this would cost one invocation. Here it would take the table and the queues with it.
  process.on("unhandledRejection", (error) => tell(`error: A promise was rejected and not awaited: ${explain(error)}`));
  timeline.ready(environment, writeEnv);
}

/** Names all that are missing at once. */
async function requirePackages(): Promise<void> {
  const loads = await Promise.allSettled(
    (["esbuild", "dynalite", "fauxqs"] as const).map((name) => loadOptional(name)),
  );
  const errors = loads.flatMap((load) => (load.status === "rejected" ? [load.reason] : []));
  if (errors.length === 0) return;
  if (errors.length === 1 || errors.some(({ code }) => code !== "MISSING_PACKAGE")) throw errors[0];
  const packages = errors.map(({ message }) => message.split(" ").at(-1)).join(" ");
  throw new DebounceForError(
    "MISSING_PACKAGE",
    `dev needs packages that are not installed. Run: npm install --save-dev ${packages}`,
  );
}

function removeAtExit(path: string): void {
  process.on("exit", () => rmSync(path, { recursive: true, force: true }));
}

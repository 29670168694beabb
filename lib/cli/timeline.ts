import type { KeyStep } from "../aws/steps.js";
import { describeStep } from "../local/timeline.js";
import { type Clock, systemClock } from "../support/clock.js";
import type { ErrorSummary } from "../support/errors.js";
import { safeText } from "./text.js";

/** What `dev` prints. */
export interface Timeline {
  /** At the start, and after each reload. */
  loaded(jobs: string[], environment: Record<string, string>, envFile: string | undefined): void;
  onStep(step: KeyStep): void;
  log(entry: Record<string, unknown>): void;
}

const write = (line: string) => void process.stdout.write(`${safeText(line)}\n`);

/** No value can hold a quote: they are made of addresses, job names and numbers. */
export function shellLines(environment: Record<string, string>): string[] {
  return Object.entries(environment).map(([name, value]) => `export ${name}='${value}'`);
}

export function describeLog({ message, error }: Record<string, unknown>): string {
  const { code, name, message: problem } = Object(error) as Partial<ErrorSummary> & { code?: string };
  return `${message}${error ? `: ${code ?? `${name}: ${problem}`}` : ""}`;
}

export function jsonTimeline(clock: Clock = systemClock): Timeline {
  let loads = 0;
  return {
    loaded: (_jobs, environment) => write(JSON.stringify({ type: loads++ ? "reloaded" : "ready", environment })),
    onStep: (step) => write(JSON.stringify({ ...step, atMs: clock.now() })),
    log: (entry) => write(JSON.stringify({ type: "log", ...entry, atMs: clock.now() })),
  };
}

export function textTimeline(clock: Clock = systemClock): Timeline {
  let width = 0;
  let lastSettings = "";
  const line = (job: string, text: string) => {
    const now = new Date(clock.now());
    const time = `${now.toTimeString().slice(0, 8)}.${String(now.getMilliseconds()).padStart(3, "0")}`;
    write(`${time}  ${job.padEnd(width)}  ${text}`);
  };
  return {
    loaded(jobs, environment, envFile) {
      const [before, settings] = [lastSettings, shellLines(environment)];
      lastSettings = settings.join();
      width = Math.max(...jobs.map((job) => job.length));
      if (before) line("", "Reloaded.");
      if (before === lastSettings) return;
      const example = `npx debounce-for publish ${jobs[0]} '{ … }'`;
      write(
        `Running ${jobs.join(", ")}. ${before ? "The jobs have changed, so load the settings again" : "To publish from another terminal"}:`,
      );
      const loading = envFile === undefined ? settings : [`source ${envFile}`];
      for (const text of ["", ...loading, example, "", "Press Ctrl-C to stop."]) write(text);
    },
    onStep: (step) => line(step.job, `${JSON.stringify(step.key)}  ${describeStep(step, clock.now())}`),
    log(entry) {
      const { stack } = Object(entry.error) as Partial<ErrorSummary>;
      line(String(entry.job ?? ""), describeLog(entry));
      // The first frame is where the handler threw. The rest are mostly ours.
      const frame = stack?.split("\n").find((text) => text.startsWith("    at "));
      if (frame) write(frame);
    },
  };
}

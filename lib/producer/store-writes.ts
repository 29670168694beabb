import { type Backend, withRetriesWhile } from "../aws/backend.js";
import { isThrottled } from "../aws/retries.js";
import { rulesOf } from "../policies/index.js";
import { addressOf, put } from "../protocol/layouts/put.js";
import { announceItems } from "../protocol/layouts/set.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { groupBy, inParallel } from "../support/collections.js";
import { formatTraceparent } from "../telemetry/traceparent.js";
import type { Write } from "./collapse.js";
import { orderOfCommand } from "./command.js";

export type Stored = { outcome: PublishOutcome } | { error: unknown };

/** A set is announced after this many items, so that its consumer can start while an import goes on. */
const ITEMS_PER_ANNOUNCEMENT = 250;
/** After this many failures in a row, the service is taken to be down and the rest fail without being tried. */
const MAX_FAILURES_IN_A_ROW = 100;
/** Many writes can be more than a partition takes. They wait for it, unless none has got through for this long. */
const THROTTLED_MS = 10_000;

/** Writes side by side, except where their order matters. It never rejects: each write has its own result. */
export async function storeWrites(writes: readonly Write[]): Promise<Map<Write, Stored>> {
  const results = new Map<Write, Stored>();
  const backends = new Map<string, Backend>();
  let failures: unknown[] = [];
  let progressAtMs = writes[0]?.command.backend.runtime.clock.now() ?? 0;

  /** One for each job, so that its timers share requests. */
  function backendOf({ command: { backend } }: Write): Backend {
    if (writes.length === 1) return backend;
    const shouldRetry = (error: unknown, atMs: number) => isThrottled(error) && atMs < progressAtMs + THROTTLED_MS;
    const shared = backends.get(backend.job.name) ?? withRetriesWhile(backend, shouldRetry);
    backends.set(backend.job.name, shared);
    return shared;
  }

  async function attempt(affected: [Write, ...Write[]], work: (backend: Backend) => Promise<void>): Promise<void> {
    try {
      if (failures.length >= MAX_FAILURES_IN_A_ROW) throw failures[0];
      await work(backendOf(affected[0]));
      failures = [];
      progressAtMs = affected[0].command.backend.runtime.clock.now();
    } catch (error) {
      failures.push(error);
      for (const write of affected) results.set(write, { error });
    }
  }

  const chains = groupBy(writes, chainOf);
  for (let start = 0; start < chains.length; start += ITEMS_PER_ANNOUNCEMENT) {
    const unannounced = new Map<Write, boolean>();

    await inParallel(chains.slice(start, start + ITEMS_PER_ANNOUNCEMENT), async (chain) => {
      let previous: Stored | undefined;
      for (const write of chain) {
        const { command, count } = write;
        // If it were written, publishing the failed one again would put that one last.
        if (previous && "error" in previous) results.set(write, previous);
        else {
          await attempt([write], async (backend) => {
            const { json, timing, sent, span } = command;
            const event = {
              token: backend.runtime.newId(),
              json,
              order: orderOfCommand(command),
              count,
              sentAtMs: sent?.atMs,
              trace: span && formatTraceparent(span),
            };
            const { outcome, isNew, needsTimer } = await put(backend, command, { ...event, ...timing });
            results.set(write, { outcome });
            if (needsTimer) unannounced.set(write, isNew);
          });
        }
        previous = results.get(write);
      }
    });

    await inParallel(groupBy(unannounced.keys(), setOf), (items) => {
      const { command } = items.reduce((a, b) => (a.index > b.index ? a : b));
      const added = items.filter((item) => unannounced.get(item)).length;
      return attempt(items, (backend) =>
        announceItems(backend, addressOf(backend, command, ""), added, command.timing.windowMs),
      );
    });
  }
  return results;
}

const setOf = ({ command }: Write): string => `${command.backend.job.name} ${command.runKey}`;

/** The writes of a chain go one after another. */
function chainOf(write: Write): string {
  const { layout, keeps } = rulesOf(write.command.backend.job);
  if (layout === "sequence") return setOf(write);
  return keeps === "every" ? String(write.index) : JSON.stringify([setOf(write), write.command.key]);
}

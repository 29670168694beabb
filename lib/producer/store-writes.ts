import { type Backend, withRetriesWhile } from "../aws/backend.js";
import { isThrottled } from "../aws/retries.js";
import { type Address, tableKey } from "../format/address.js";
import { tokenFor } from "../format/tokens.js";
import { rulesOf } from "../policies/index.js";
import { put } from "../protocol/drivers/index.js";
import { type Notified, notifySet } from "../protocol/drivers/notify-set.js";
import { SetTail } from "../protocol/drivers/set-tail.js";
import type { NewEvent, PublishOutcome } from "../protocol/stored-event.js";
import { groupBy, inParallel } from "../support/collections.js";
import { defined } from "../support/defined.js";
import { formatTraceparent } from "../telemetry/traceparent.js";
import type { Write } from "./collapse.js";
import { eventIdOfCommand, jobAndKeyOf, jobAndRunKeyOf, orderOfCommand } from "./command.js";

export type Stored = { outcome: PublishOutcome } | { error: unknown };

/** A set's head is notified after this many items, so that its consumer can start while an import goes on. */
const ITEMS_PER_NOTIFICATION = 250;
/** After this many failures in a row, the service is taken to be down and the rest fail without being tried. */
const MAX_FAILURES_IN_A_ROW = 100;
/** Many writes can be more than a partition takes. They are retried until none has got through for this long. */
const MAX_THROTTLED_MS = 10_000;

/** Writes side by side, except where their order matters. It never rejects: each write has its own result. */
export async function storeWrites(writes: readonly Write[]): Promise<Map<Write, Stored>> {
  const results = new Map<Write, Stored>();
  const backends = new Map<string, Backend>();
  let failuresInARow: unknown[] = [];
  let progressAtMs = writes[0]?.command.backend.runtime.clock.now() ?? 0;

  /** The writes of one job share a backend, so that their timers share requests. */
  function backendOf({ command: { backend } }: Write): Backend {
    if (writes.length === 1) return backend;
    const shouldRetry = (error: unknown, atMs: number) => isThrottled(error) && atMs < progressAtMs + MAX_THROTTLED_MS;
    const shared = backends.get(backend.job.name) ?? withRetriesWhile(backend, shouldRetry);
    backends.set(backend.job.name, shared);
    return shared;
  }

  /** Does `work`. If that fails, its error becomes the result of the `affected` writes. */
  async function tryFor(affected: [Write, ...Write[]], work: (backend: Backend) => Promise<void>): Promise<void> {
    try {
      if (failuresInARow.length >= MAX_FAILURES_IN_A_ROW) throw failuresInARow[0];
      await work(backendOf(affected[0]));
      failuresInARow = [];
      progressAtMs = affected[0].command.backend.runtime.clock.now();
    } catch (error) {
      failuresInARow.push(error);
      for (const write of affected) results.set(write, { error });
    }
  }

  const tails = new Map(groupBy(writes, ({ command }) => jobAndRunKeyOf(command)).map(tailEntryOf));
  const tailOf = ({ command }: Write) => defined(tails.get(jobAndRunKeyOf(command)), "each run key has a tail");
  const chains = groupBy(writes, chainOf);
  for (let start = 0; start < chains.length; start += ITEMS_PER_NOTIFICATION) {
    const items: { write: Write; outcome: PublishOutcome; address: Address; added: number }[] = [];

    await inParallel(chains.slice(start, start + ITEMS_PER_NOTIFICATION), async (chain) => {
      let previous: Stored | undefined;
      for (const write of chain) {
        // A write that failed will be published again. If this one were stored now, that one would then come after it.
        if (previous && "error" in previous) results.set(write, previous);
        else {
          await tryFor([write], async (backend) => {
            const { outcome, unnotified } = await put(backend, write.command, newEventOf(write), tailOf(write));
            results.set(write, { outcome });
            if (unnotified) items.push({ ...unnotified, write, outcome });
          });
        }
        previous = results.get(write);
      }
    });

    await inParallel(
      groupBy(items, ({ address }) => tableKey(address).pk),
      (ofSet) => {
        const [{ address, write: first }, ...others] = ofSet;
        const events = eventsOf(ofSet.flatMap(({ write, outcome }) => (outcome === "accepted" ? write : [])));
        const added = ofSet.reduce((sum, item) => sum + item.added, 0);
        return tryFor([first, ...others.map(({ write }) => write)], (backend) =>
          notifySet(backend, address, added, events),
        );
      },
    );
  }
  return results;
}

function tailEntryOf(ofRun: [Write, ...Write[]]): [string, SetTail] {
  const sinceMs = ofRun.reduce((min, { command }) => Math.min(min, command.repeatSinceMs ?? Infinity), Infinity);
  return [jobAndRunKeyOf(ofRun[0].command), new SetTail(sinceMs)];
}

function newEventOf({ command, count }: Write): NewEvent {
  const { backend, json, timing, sent, span, tenantId, terms, isBelated } = command;
  const trace = span && formatTraceparent(span);
  return {
    token: tokenFor(eventIdOfCommand(command), backend.runtime.newId()),
    json,
    order: orderOfCommand(command),
    count,
    sentAtMs: sent?.atMs,
    isBelated,
    trace,
    tenantId,
    terms,
    ...timing,
  };
}

/** The events that these writes stand for, the replaced ones included, oldest first. */
function eventsOf(writes: Write[]): Notified[] {
  const accepted = writes.flatMap((write) => [
    write,
    ...write.collapsed.filter(({ outcome }) => outcome === "accepted"),
  ]);
  return accepted.sort((a, b) => a.index - b.index).map(({ command }) => ({ ...command.timing, terms: command.terms }));
}

/** Writes that must be stored one after another are in one chain. */
function chainOf(write: Write): string {
  const { isOrdered, keeps } = rulesOf(write.command.backend.job);
  if (isOrdered) return jobAndRunKeyOf(write.command);
  return keeps === "every" ? String(write.index) : jobAndKeyOf(write.command);
}

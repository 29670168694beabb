import type { App } from "../aws/backend.js";
import { unpack } from "../format/packing.js";
import type { Head } from "../format/rows.js";
import type { Timing } from "../job/options.js";
import { collectCommands } from "../producer/after-commit.js";
import { fromOrigin } from "../producer/origin.js";
import { type Republished, republisher } from "../producer/republish.js";
import { deadLettersOf, removeDeadLetter, type StoredDeadLetter } from "../protocol/dead-letters.js";
import { lastEventKey } from "../protocol/pins.js";
import { arrivalOf, type RejectedOrigin, rejectedRecordsOf } from "../protocol/rejected-records.js";
import { groupBy, inParallel } from "../support/collections.js";
import { type ErrorSummary, invalidArgument, quote, summarize } from "../support/errors.js";
import { hasEvent, type LeftRow, openLeftover, PRODUCER, removeRow } from "./leftovers.js";
import type { LongWork } from "./options.js";

export interface DrainOptions extends LongWork {
  /**
   * Publishes one event to the job that takes over, with its `timing` if it was published for a later time. A job that
   * is deployed on the same table needs none.
   */
  publish?(payload: unknown, timing?: Timing): Promise<unknown>;
}

export interface Drained {
  /** Messages and records that are now among the dead letters or the rejected records of the app. */
  moved: number;
  /** Events that the new job has taken. */
  published: number;
  /** Dead letters and events that were dropped, since their key has had a newer event. */
  superseded: number;
  /** Events that `publish` refused. They stay where they were. */
  failed: number;
  firstError?: ErrorSummary;
}

/** An event of a removed job. */
export interface LeftEvent {
  payload: unknown;
  timing?: Timing;
  origin: RejectedOrigin;
}

/** Publishes an event to the job that takes over. */
export type TakeOver = (event: LeftEvent) => Promise<Republished | undefined>;

/** What the user's function publishes is gathered, and then written with the time that the event first had. */
function takeOverBy({ publish }: DrainOptions): TakeOver | undefined {
  if (!publish) return undefined;
  return async ({ payload, timing, origin }) => {
    const republish = republisher(async () =>
      fromOrigin(await collectCommands(() => publish(payload, timing)), origin),
    );
    return (await republish([{ json: "null", origin }]))[0];
  };
}

/** Hands a leftover's events to the app. Each is deleted only once it is stored again, so a drain can be repeated. */
export async function drainLeftover(
  app: App,
  name: string,
  options: DrainOptions = {},
  takeOver = takeOverBy(options),
) {
  const { isDeployed, moved, rowPages } = await openLeftover(app, name, options);
  const result: Drained = { moved, published: 0, superseded: 0, failed: 0 };
  if (name === PRODUCER) return { ...result, moved: moved + (await adoptRejected(app, rowPages)) };
  if (isDeployed) return result;
  if (!takeOver) {
    throw invalidArgument(
      `The events of ${quote(name)} must be published again. Pass publish, as in { publish: (payload, timing) => publish(newJob, payload, timing) }.`,
    );
  }

  function fail(error: ErrorSummary): false {
    result.failed++;
    result.firstError ??= error;
    return false;
  }
  /** Returns whether the event can be removed. It counts as sent to the ingress queue when it first came. */
  async function tryPublish({ token = "" }: { token?: string }, atMs: number, event: Omit<LeftEvent, "origin">) {
    options.signal?.throwIfAborted();
    const origin = { identity: token, sent: { source: "sqs" as const, atMs }, receivedAtMs: atMs, position: "" };
    const taken = await takeOver?.({ ...event, origin }).catch((error) => ({ error: summarize(error) }));
    if (taken && "error" in taken) return fail(taken.error);
    result[taken?.outcome === "superseded" ? "superseded" : "published"]++;
    return true;
  }

  /** Returns whether the dead letter can be removed. */
  async function takeDeadLetter(deadLetter: StoredDeadLetter): Promise<boolean> {
    const { summary } = deadLetter;
    // A timer holds no event.
    if (summary.type === "timer") return true;
    if (summary.type === "unreadable")
      return fail({ name: "Unreadable", message: "A dead letter is no message of its job." });
    const key = summary.isUntracked ? undefined : lastEventKey(summary);
    const body = await deadLettersOf(app, name).bodyOf(deadLetter);
    if (body !== undefined && (!key || (await app.table.get<Head>(key))?.token === summary.token)) {
      return tryPublish(summary, summary.sentAtMs ?? summary.failedAtMs, { payload: JSON.parse(body) });
    }
    result.superseded++;
    return true;
  }

  // Dead letters go first, since what waits is newer.
  for await (const deadLetter of deadLettersOf(app, name).read()) {
    if (await takeDeadLetter(deadLetter)) await removeDeadLetter(app, name, deadLetter);
  }
  for await (const rows of rowPages) {
    // A key's events go one after another, in the order of their rows.
    await inParallel(
      groupBy(rows.filter(hasEvent), ({ pk }) => pk),
      async (ofKey) => {
        for (const row of ofKey) {
          const { event = "", dueAtMs = 0, attempts, sentAtMs = row.lastAtMs ?? 0 } = row;
          // A reminder must not fire early. A backoff need not be kept.
          const timing = !attempts && dueAtMs > app.runtime.clock.now() ? { at: new Date(dueAtMs) } : undefined;
          const payload = JSON.parse(unpack(event));
          if (await tryPublish(row, sentAtMs, { payload, timing })) await removeRow(app, row);
        }
      },
    );
  }
  return result;
}

/** Makes the records that were rejected under an earlier `name` the app's own. Returns how many there were. */
async function adoptRejected(app: App, rowPages: AsyncIterable<LeftRow[]>): Promise<number> {
  const earlierNames = new Set<string>();
  for await (const rows of rowPages) for (const { pk } of rows) earlierNames.add(pk.slice(0, pk.indexOf("#")));
  let adopted = 0;
  for (const earlier of [...earlierNames].map((name) => rejectedRecordsOf(app, name))) {
    for await (const record of earlier.read()) {
      const { summary } = record;
      const body = await earlier.bodyOf(record);
      const identity = { arrivedAtMs: arrivalOf(summary.origin), uniqueText: summary.origin.identity };
      if (body !== undefined) await rejectedRecordsOf(app).put(identity, summary, body);
      if (await earlier.remove(record)) adopted++;
    }
  }
  return adopted;
}

import type { Backend } from "../aws/backend.js";
import { tableKey, tombstoneRow } from "../format/address.js";
import { decodeMessage } from "../format/decode-message.js";
import type { DeadLetter } from "../format/messages.js";
import { unpack } from "../format/packing.js";
import { rejectedQueue } from "../format/wiring.js";
import type { Timing } from "../job/options.js";
import { groupBy, inParallel } from "../support/collections.js";
import { type ErrorSummary, invalidArgument, quote, summarize } from "../support/errors.js";
import { moveMessages } from "./kept-queues.js";
import { holdsEvent, type JobRow, openLeftover, PRODUCER, removeRow } from "./leftovers.js";
import type { LongWork } from "./options.js";
import { readQueue } from "./read-queue.js";

export interface DrainOptions extends LongWork {
  /**
   * Publishes one event to the job that takes over, with its `timing` if it was published for a later time. A job that
   * is deployed on the same table needs none.
   */
  publish?(payload: unknown, timing?: Timing): Promise<unknown>;
}

export interface Drained {
  /** Messages that went to the app's present dead-letter, ingress, source or rejected queue. */
  moved: number;
  /** Events that were given to `publish`. */
  published: number;
  /** Dead letters that were dropped, since their key has had a newer event. */
  superseded: number;
  /** Events that `publish` refused. They stay where they were. */
  failed: number;
  firstError?: ErrorSummary;
}

/** Dead letters are sorted in memory. What does not fit is left for the next drain. */
const MAX_BUFFERED_BYTES = 64 * 1024 * 1024;

/** Hands a leftover's events to the app. Each is deleted only once it is stored again, so a drain can be repeated. */
export async function drainLeftover(app: Backend, name: string, options: DrainOptions = {}): Promise<Drained> {
  const { runtime, wiring } = app;
  const { queues, isDeployed, rowPages } = await openLeftover(app, name, options);
  // `redrive` needs the rows that tell whether a newer event has come.
  const canMove = ({ isOfTable, successor }: (typeof queues)[number]) =>
    name === PRODUCER || (isOfTable && successor !== undefined);
  if (!options.publish && !(queues.every(canMove) && (isDeployed || name === PRODUCER))) {
    throw invalidArgument(
      `The events of ${quote(name)} must be published again. Pass publish, as in { publish: (payload, timing) => publish(newJob, payload, timing) }.`,
    );
  }

  const result: Drained = { moved: 0, published: 0, superseded: 0, failed: 0 };
  async function tryPublish(payload: unknown, timing?: Timing): Promise<boolean> {
    options.signal?.throwIfAborted();
    try {
      await options.publish?.(payload, timing);
      result.published++;
      return true;
    } catch (error) {
      result.failed++;
      result.firstError ??= summarize(error);
      return false;
    }
  }

  async function takeDeadLetter(deadLetter: DeadLetter): Promise<boolean> {
    const last = await app.table.get<JobRow>(
      tableKey({ ...deadLetter, row: deadLetter.item ? tombstoneRow(deadLetter.item) : deadLetter.row }),
    );
    if (!last || last.token === deadLetter.token) return tryPublish(deadLetter.payload);
    result.superseded++;
    return true;
  }

  // What has no function left to read it can still be read in the rejected queue.
  const otherwise = rejectedQueue(wiring.queuePrefix);
  // Dead letters go first, since what waits is newer.
  for (const queue of queues) {
    if (canMove(queue)) result.moved += await moveMessages(runtime, queue.url, queue.successor ?? otherwise, options);
    else await takeDeadLetters(app, queue.url, options, takeDeadLetter);
  }
  for await (const rows of rowPages) {
    // A key's events go one after another, in the order of their rows.
    await inParallel(
      groupBy(rows.filter(holdsEvent), ({ pk }) => pk),
      async (ofKey) => {
        for (const row of ofKey) {
          const { event = "", dueAtMs = 0, attempts } = row;
          // A reminder must not fire early. A backoff need not be kept.
          const timing = !attempts && dueAtMs > runtime.clock.now() ? { at: new Date(dueAtMs) } : undefined;
          if (await tryPublish(JSON.parse(unpack(event)), timing)) await removeRow(app, row);
        }
      },
    );
  }
  return result;
}

/** Deletes those for which `take` is true. The oldest go first, so that the newest of a key wins. */
async function takeDeadLetters(
  { runtime }: Backend,
  url: string,
  work: LongWork,
  take: (deadLetter: DeadLetter) => Promise<boolean>,
): Promise<void> {
  const deadLetters: (DeadLetter & { messageId: string })[] = [];
  let bytes = 0;
  await readQueue(
    runtime,
    url,
    { ...work, isEnough: () => bytes > MAX_BUFFERED_BYTES },
    async ({ messageId, body }) => {
      const message = decodeMessage(body);
      if (message?.type !== "dead-letter") return;
      bytes += body.length;
      deadLetters.push({ ...message, messageId });
    },
  );
  const taken = new Set<string>();
  for (const deadLetter of deadLetters.sort((a, b) => a.failedAtMs - b.failedAtMs)) {
    if (await take(deadLetter)) taken.add(deadLetter.messageId);
  }
  await readQueue(runtime, url, { isEnough: () => taken.size === 0 }, async ({ messageId, remove }) => {
    if (taken.delete(messageId)) await remove();
  });
}

// A job's dead letters: how one is stored, redriven and removed.
//
// A redrive must know whether the key has had a newer event, however old the dead letter is. So the row that holds the
// token of the key's last event is pinned: it does not expire while that event is a dead letter. A newer event ends the pin,
// and so a row that is missing means that one has come.
import type { App, Backend } from "../aws/backend.js";
import { hash, sortedAtMs } from "../format/address.js";
import { deadLetterPrefix } from "../format/failure-rows.js";
import type { DeadLetter } from "../format/messages.js";
import type { Redriven } from "./drivers/driver.js";
import { driverFor } from "./drivers/index.js";
import { type Failure, FailureStore } from "./failure-store.js";
import { lastEventKey, unpin } from "./pins.js";

export type DeadEvent = Omit<DeadLetter, "payload"> & {
  /** It came from a queue, and the table had no row of its key. So nothing can tell whether a newer event has run. */
  isUntracked?: true;
  /** When the event was sent or published. Releases 0.1 and 0.2 did not keep that. */
  sentAtMs?: number;
};

/** The body of a `dead-letter` is its payload. That of the others is the message as SQS had it. */
export type LetterSummary =
  DeadEvent | { type: "timer"; keyId: string; failedAtMs: number } | { type: "unreadable"; failedAtMs: number };

export type StoredDeadLetter = Failure<LetterSummary>;

/** So that the row always fits an item. A longer key can be worked out from the payload. */
const MAX_KEY_LENGTH = 50_000;

export const deadLettersOf = (app: App, job: string) => new FailureStore<LetterSummary>(app, deadLetterPrefix(job));

export function storeDeadLetter(app: App, deadLetter: DeadEvent & { payload: unknown }, arrivedAtMs: number) {
  const { payload, key, ...facts } = deadLetter;
  // The items of an ordered set each have a time of their own, also if they came in one millisecond.
  const sortsAtMs = sortedAtMs(deadLetter.item ?? "") ?? arrivedAtMs;
  const identity = { tenantId: deadLetter.tenantId, arrivedAtMs: sortsAtMs, uniqueText: deadLetter.token };
  const summary = { ...facts, key: key?.slice(0, MAX_KEY_LENGTH) };
  return deadLettersOf(app, deadLetter.job).put(identity, summary, JSON.stringify(payload));
}

/** Keeps a message of a job's queues as it came. It is a timer of the key `keyId`, or else one that this release cannot read. */
export function storeMessage(
  app: App,
  job: string,
  { messageId, body, sentAtMs }: { messageId: string; body: string; sentAtMs: number },
  keyId?: string,
) {
  const what = keyId === undefined ? { type: "unreadable" as const } : { type: "timer" as const, keyId };
  const identity = { arrivedAtMs: sentAtMs, uniqueText: messageId };
  return deadLettersOf(app, job).put(identity, { ...what, failedAtMs: sentAtMs }, body);
}

/** The pin ends first, since nothing would end it afterwards. Returns false if someone else has removed the dead letter. */
export async function removeDeadLetter(app: App, job: string, deadLetter: StoredDeadLetter): Promise<boolean> {
  const { summary } = deadLetter;
  if (summary.type === "dead-letter") {
    const key = lastEventKey(summary);
    if (key) await unpin(app, key, summary.token);
  }
  return deadLettersOf(app, job).remove(deadLetter);
}

/** The new event's token. It is the same on every try, so that a redrive which died halfway knows its own write. */
export const redriveToken = ({ token }: { token: string }): string => hash(`redrive ${token}`).slice(0, 16);

/**
 * Puts the event back where it was, due at once, unless its key has had a newer event. Without `json`, it only says what
 * it would do. Once it has resolved to `redriven` or `superseded`, the dead letter can be removed.
 */
export async function redriveDeadLetter(backend: Backend, deadLetter: DeadEvent, json?: string): Promise<Redriven> {
  const driver = driverFor(backend.job);
  if (deadLetter.isUntracked) return "untracked";
  if (!driver.stores(deadLetter.row, deadLetter.item)) return "policyChanged";
  const { token: redriveOf, tenantId, sentAtMs = 0 } = deadLetter;
  const event = {
    token: redriveToken(deadLetter),
    json: json ?? "",
    order: {},
    count: 1,
    tenantId,
    sentAtMs,
    redriveOf,
  };
  return driver.redrive(backend, deadLetter, { ...event, dueAtMs: backend.runtime.clock.now() }, json === undefined);
}

// One round of a wait queue's dispatcher: it sends permits to the runs that may start soon, deletes their entries, and
// puts the queue to sleep until more may start.
import type { Backend } from "../../aws/backend.js";
import { equals } from "../../aws/expression.js";
import { MAX_MESSAGES_IN_A_SEND, sendToHead } from "../../aws/queue.js";
import type { Range } from "../../aws/table.js";
import { ENTRY_PREFIX, LAST, PAUSED_QUEUE, SCHEDULED_QUEUE, tableKey } from "../../format/address.js";
import type { QueueEntry } from "../../format/limiter-rows.js";
import type { PermitMessage } from "../../format/messages.js";
import type { Head } from "../../format/rows.js";
import { MAX_DELAY_SECONDS } from "../../job/limits.js";
import { inParallel } from "../../support/collections.js";
import { type Claim, releaseUntil, settle } from "../lease.js";
import { delaySeconds } from "../timer-record.js";
import { refundPermit } from "./admit.js";
import { changeLimits } from "./limit-store.js";
import { readStop } from "./pause.js";
import { MAX_PERMITS, planRound, type RoundPlan } from "./plan-round.js";
import { TenantQueues } from "./tenant-queues.js";
import { chargesOfEntry } from "./wait-queue.js";

/** A round reads entries for at most this long. */
const MAX_READ_MS = 5000;
/** A wait queue has a round at least this often, so that a raised limit takes effect. */
const MAX_SLEEP_MS = 1000 * MAX_DELAY_SECONDS;
/**
 * A permit with a reservation is sent for this much before its time, and its run sleeps the rest in its invocation.
 * SQS's delay is rounded up to a second, so the permit arrives between 0.5 and 1.5 s early.
 */
const PERMIT_EARLY_MS = 1499;
/** Up to this many permits in a round, it is worth a read of each head to see that its run still waits. */
const FEW_PERMITS = 10;

const allEntries = ({ pk }: Head): Range => ({ pk, from: ENTRY_PREFIX, to: ENTRY_PREFIX + LAST });

/** Ends the claim of the wait queue's head, and returns that head as it then is. */
export async function dispatchRound(backend: Backend, claim: Claim, queue: string): Promise<Head | undefined> {
  const { runtime, table, job } = backend;
  const { clock } = runtime;
  const plan = await planFor(backend, claim.head, queue);
  const { permitted, abandoned = [], nextRoundAtMs, cursor = claim.head.cursor } = plan;

  const messages = permitted.map(
    ({ entry: { keyId, row }, permit }): PermitMessage => ({
      type: "permit",
      job: job.name,
      keyId,
      row,
      token: "",
      id: permit.id,
      permit,
    }),
  );
  const unwanted = await findUnwanted(backend, messages);
  for (const message of unwanted) await refundPermit(backend, message);
  await inParallel(inSends(messages.filter((message) => !unwanted.includes(message))), (ofOneSend) =>
    Promise.all(
      ofOneSend.map((message) => {
        const { atMs, reserved } = message.permit;
        return sendToHead(backend, message, delaySeconds(atMs - (reserved ? PERMIT_EARLY_MS : 0), clock.now()));
      }),
    ),
  );
  // Only now: if the round dies before this, the next one permits the same runs again.
  const done = [...permitted.map(({ entry }) => entry), ...abandoned];
  await inParallel(done, (entry) => table.delete(entry, equals("token", entry.token)));

  const release = { consumed: 0, ranTokens: [], cursor };
  if (nextRoundAtMs === undefined) return settle(backend, claim, release);
  const latestMs = queue === SCHEDULED_QUEUE ? Infinity : clock.now() + MAX_SLEEP_MS;
  return releaseUntil(backend, claim, release, Math.min(nextRoundAtMs, latestMs));
}

async function planFor(backend: Backend, head: Head, queue: string): Promise<RoundPlan> {
  const nowMs = backend.runtime.clock.now();
  if (queue !== PAUSED_QUEUE && queue !== SCHEDULED_QUEUE) {
    const tenantQueues = new TenantQueues(backend, head.pk, head.cursor);
    return changeLimits(backend, (store) => planRound(backend, store, queue, tenantQueues, nowMs + MAX_READ_MS));
  }
  const stop = queue === PAUSED_QUEUE && (await readStop(backend));
  if (stop) return { permitted: [], nextRoundAtMs: stop.untilMs };

  // These runs wait for no limit, so their permits reserve nothing. A permit can be delayed for `MAX_SLEEP_MS` at most.
  const permitted: RoundPlan["permitted"] = [];
  for await (const entry of backend.table.range<QueueEntry>(allEntries(head), 16)) {
    const { dueAtMs: atMs = nowMs } = entry;
    if (permitted.length === MAX_PERMITS) return { permitted, nextRoundAtMs: nowMs };
    if (atMs > nowMs + MAX_SLEEP_MS) return { permitted, nextRoundAtMs: atMs - MAX_SLEEP_MS / 3 };
    permitted.push({ entry, permit: { id: entry.token, atMs } });
  }
  return { permitted };
}

/** For a wait queue whose job is paused or held: other jobs' queues must not wait for it to take its turn. */
export async function giveUpTurns(backend: Backend, head: Head, queue: string): Promise<void> {
  const { table, job } = backend;
  if (queue === SCHEDULED_QUEUE) return;
  const { rows } = await table.page<QueueEntry>(allEntries(head), MAX_PERMITS);
  const charges = rows.flatMap((entry) => chargesOfEntry(job, entry));
  await changeLimits(backend, async (store) => {
    await store.load(charges);
    for (const state of charges.map(store.stateOf)) {
      state.waiters = state.waiters.filter((waiter) => waiter.job !== job.name || waiter.queue !== queue);
    }
  });
}

/**
 * A fault can leave an entry whose run no longer waits for it. Its permit would waste one of a rate's starts, which is
 * worth a read only where starts are few.
 */
async function findUnwanted({ table, job }: Backend, messages: PermitMessage[]): Promise<PermitMessage[]> {
  if (job.rateLimits.length === 0 || messages.length > FEW_PERMITS || !messages[0]?.permit.reserved) return [];
  const heads = await Promise.all(messages.map((message) => table.get<Head>(tableKey(message))));
  return messages.filter(({ permit }, index) => heads[index]?.parking?.id !== permit.id);
}

/** Splits the messages into lists that each fit one request. */
function inSends(messages: PermitMessage[]): PermitMessage[][] {
  const size = MAX_MESSAGES_IN_A_SEND;
  return Array.from({ length: Math.ceil(messages.length / size) }, (_, n) => messages.slice(size * n, size * (n + 1)));
}

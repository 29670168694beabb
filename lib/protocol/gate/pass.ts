// The run of a line: it sends tickets to the runs that may start soon, and sleeps until more may.
import type { Backend } from "../../aws/backend.js";
import { equals } from "../../aws/expression.js";
import { sendTimer } from "../../aws/queue.js";
import { CALENDAR_LINE, LAST, PARKED_PREFIX, PAUSE_LINE, tableKey } from "../../format/address.js";
import type { Head, ParkedRun } from "../../format/rows.js";
import { MAX_DELAY_SECONDS } from "../../job/limits.js";
import { inParallel } from "../../support/collections.js";
import { type Claim, retry, settle } from "../head.js";
import { delaySeconds } from "../state.js";
import { returnTicket } from "./admit.js";
import { Lanes } from "./lanes.js";
import { changeLimits } from "./ledger.js";
import { sharesOf } from "./limits.js";
import { readStop } from "./pause.js";
import { MAX_TICKETS, type Pass, planPass } from "./plan.js";

/** A pass that outlives it can only waste tickets. */
export const PASS_LEASE_MS = 20_000;
const READ_MS = 5000;
/** A line looks again this often at least, so that a raised limit takes effect. */
const MAX_SLEEP_MS = 1000 * MAX_DELAY_SECONDS;
/** A ticket for a rate comes this much early, and its run waits for the moment in its invocation. */
const EARLY_MS = 500;
const FEW_TICKETS = 10;

/** Ends the claim, and returns the line's head as it then is. */
export async function passLine(backend: Backend, claim: Claim, line: string): Promise<Head | undefined> {
  const { runtime, table, job } = backend;
  const { clock } = runtime;
  const { tickets, left = [], dueAtMs, cursor = claim.head.cursor } = await plan(backend, claim.head, line);

  const stale = await staleOf(backend, tickets);
  for (const { run, ticket } of stale) await returnTicket(backend, run.keyId, ticket);
  await inParallel(chunks(tickets.filter((each) => !stale.includes(each))), (chunk) =>
    Promise.all(
      chunk.map(({ run: { keyId, row }, ticket }) => {
        const delay = delaySeconds(ticket.atMs - (ticket.limits ? EARLY_MS + 999 : 0), clock.now());
        return sendTimer(backend, { job: job.name, keyId, row, token: "", id: ticket.id, ticket }, delay);
      }),
    ),
  );
  await inParallel([...tickets.map(({ run }) => run), ...left], (run) => table.delete(run, equals("token", run.token)));

  const aftermath = { consumed: 0, ran: [], cursor };
  if (dueAtMs === undefined) return settle(backend, claim, aftermath);
  const latestMs = line === CALENDAR_LINE ? Infinity : clock.now() + MAX_SLEEP_MS;
  return retry(backend, claim, aftermath, { dueAtMs: Math.min(dueAtMs, latestMs) });
}

async function plan(backend: Backend, head: Head, line: string): Promise<Pass> {
  const nowMs = backend.runtime.clock.now();
  if (line !== PAUSE_LINE && line !== CALENDAR_LINE) {
    const lanes = new Lanes(backend, head.pk, head.cursor);
    return changeLimits(backend, (ledger) => planPass(backend, ledger, line, lanes, nowMs + READ_MS));
  }
  const stop = line === PAUSE_LINE && (await readStop(backend));
  if (stop) return { tickets: [], dueAtMs: stop.untilMs };

  // These runs wait for no limit, so their tickets only end their parking.
  const tickets: Pass["tickets"] = [];
  const range = { pk: head.pk, from: PARKED_PREFIX, to: PARKED_PREFIX + LAST };
  for await (const run of backend.table.range<ParkedRun>(range, 16)) {
    const { dueAtMs: atMs = nowMs } = run;
    if (tickets.length === MAX_TICKETS) return { tickets, dueAtMs: nowMs };
    if (atMs > nowMs + MAX_SLEEP_MS) return { tickets, dueAtMs: atMs - MAX_SLEEP_MS / 3 };
    tickets.push({ run, ticket: { id: run.token, atMs } });
  }
  return { tickets };
}

/** For a line whose job has stopped. Other jobs' lines must not wait for it to take its turn. */
export async function giveUpTurns(backend: Backend, { pk }: Head, line: string): Promise<void> {
  const { table, job } = backend;
  if (line === CALENDAR_LINE) return;
  const { rows } = await table.page<ParkedRun>({ pk, from: PARKED_PREFIX, to: PARKED_PREFIX + LAST }, MAX_TICKETS);
  const shares = rows.flatMap(({ keyId, demand }) => sharesOf(job, keyId, demand));
  await changeLimits(backend, async (ledger) => {
    await ledger.load(shares);
    for (const use of shares.map(ledger.use)) {
      use.waiters = use.waiters.filter((waiter) => waiter.job !== job.name || waiter.line !== line);
    }
  });
}

/**
 * A fault can leave a run in the line that no longer waits there. Its ticket would waste a start, which is worth a
 * read only where starts are few.
 */
async function staleOf({ table, job }: Backend, tickets: Pass["tickets"]): Promise<Pass["tickets"]> {
  if (job.rateLimits.length === 0 || tickets.length > FEW_TICKETS || !tickets[0]?.ticket.limits) return [];
  const heads = await Promise.all(tickets.map(({ run }) => table.get<Head>(tableKey({ ...run, job: job.name }))));
  return tickets.filter(({ ticket }, index) => heads[index]?.parking?.id !== ticket.id);
}

/** As many as share a request. */
function chunks<T>(values: T[]): T[][] {
  return Array.from({ length: Math.ceil(values.length / 10) }, (_, index) => values.slice(10 * index, 10 * index + 10));
}

// One round of a job's dispatcher: take in what has been announced, plan, reserve, send the permits, and store the index.
// The order of these steps is what lets a round die at any point with no run left behind.
import type { Backend } from "../../../aws/backend.js";
import { equals } from "../../../aws/expression.js";
import { DISPATCHER, ENTRY_PREFIX, LAST, PAUSED_QUEUE, tableKey, waitQueueAddress } from "../../../format/address.js";
import { ANNOUNCEMENT_PREFIX, type Announcement, type DispatcherRow } from "../../../format/dispatcher-rows.js";
import type { QueueEntry } from "../../../format/limiter-rows.js";
import type { Permit } from "../../../format/messages.js";
import type { Head, Parking } from "../../../format/rows.js";
import { inParallel } from "../../../support/collections.js";
import { refundAll, reservedBy } from "../admit.js";
import { jobWideScopes, longestHold, nextLookAtMs, readHolds } from "../holds.js";
import { LimitStore } from "../limit-store.js";
import { isSlots, jobWideRows, rowWithKey } from "../limits.js";
import { isRunningWith } from "../permits.js";
import { deleteEntries, type Permitted, permitMessage, sendPermits } from "../send-permits.js";
import { joinQueue } from "../wait-queue.js";
import { EVERY_BLOCKER } from "./announce.js";
import { Planner, pointerTo, type Served } from "./planner.js";
import { groupOf, QueueIndex, type StoredIndex } from "./queue-index.js";
import { QueueReader } from "./queue-reader.js";

export interface RoundStart {
  /** The dispatcher's row, with this round's lease. */
  row: DispatcherRow;
  /** The rows of limits, and the holds, that the round's messages say have stopped blocking runs. */
  blockerIds: string[];
  /** The round before this one did not end. */
  wasCutShort: boolean;
  /** Stores the index ahead of the round's end. It resolves to undefined if the round has lost its lease. */
  save(index: StoredIndex): Promise<unknown>;
}

export interface RoundEnd {
  index: StoredIndex;
  /** When the next round is due, if any run is left. */
  dueAtMs: number | undefined;
  /** Call it once `index` is stored. */
  cleanUp(): Promise<void>;
}

const MAX_ANNOUNCEMENTS = 200;
/** Up to this many permits in a round, it is worth a read of each head to see that its run still waits. */
const FEW_PERMITS = 10;

/** Returns undefined if the round has lost its lease. */
export async function playRound(backend: Backend, start: RoundStart): Promise<RoundEnd | undefined> {
  const { table, runtime, job } = backend;
  const store = new LimitStore(backend);
  const range = { pk: start.row.pk, from: ANNOUNCEMENT_PREFIX, to: ANNOUNCEMENT_PREFIX + LAST };
  const { rows: announcements, rest: moreAnnounced } = await table.page<Announcement>(range, MAX_ANNOUNCEMENTS);
  const blockerIds = [...start.blockerIds, ...announcements.flatMap(({ blockerId }) => blockerId ?? [])];
  const wokenRows = blockerIds.flatMap((id) => rowWithKey(job, id) ?? []);
  // Only now: an announcement may say that a hold has ended, or that a row has capacity.
  const [holds] = await Promise.all([readHolds(backend), store.load([...jobWideRows(job), ...wokenRows])]);
  const index = new QueueIndex(backend, start.row, {
    wasCutShort: start.wasCutShort,
    wakesAll: blockerIds.includes(EVERY_BLOCKER),
  });
  const reader = new QueueReader(backend, store, holds);
  const planner = new Planner(backend, { store, index, reader, holds });

  await addAnnouncedQueues(index, reader, announcements);
  for (const row of wokenRows) planner.wakeAt(row);
  for (const holdId of blockerIds.filter((id) => !rowWithKey(job, id))) index.wakeGroup(groupOf(holdId));

  const hold = longestHold(job, holds, jobWideScopes(job), runtime.clock.now());
  let dueAtMs: number | undefined;
  if (!hold) dueAtMs = await planner.plan();
  else {
    await planner.standAside(wokenRows);
    const isEmpty = (await index.nextWakeMs()) === undefined;
    dueAtMs = isEmpty ? undefined : nextLookAtMs(hold, runtime.clock.now());
    if (!isEmpty && hold.reason === "paused") await waitForResume(backend);
  }

  const { served, mustPlanAgain } = await planner.commit();
  const toPermit = served.filter(({ run }) => !run.entry.hasLeft);
  const permitted = toPermit.map((each) => ({ entry: each.run.entry, permit: permitOf(backend, each) }));
  await sendPermits(backend, await withoutUnwanted(backend, permitted));

  // A pointer from a page is stale once its entry has gone, so the pointer that follows it must be stored first.
  const stored = await index.writePages();
  if (index.hasOpenedPages && !(await start.save(stored))) return undefined;
  await Promise.all([
    deleteEntries(
      backend,
      served.map(({ run }) => run.entry),
    ),
    inParallel(planner.passed, (entry) =>
      table.update<QueueEntry>(entry, { set: { lastTurnMs: entry.lastTurnMs } }, equals("token", entry.token)),
    ),
    index.deleteOpenedPages(),
  ]);
  return {
    index: stored,
    dueAtMs: moreAnnounced || mustPlanAgain ? 0 : dueAtMs,
    cleanUp: () => inParallel(announcements, (each) => table.delete(each, equals("token", each.token))),
  };
}

/**
 * A queue that is in the index already gets a second pointer. Whichever has its turn first makes the other stale.
 * The new pointer counts the queue as waiting since `sinceMs`, so that a busy tenant's new runs gain it no extra turn.
 */
async function addAnnouncedQueues(index: QueueIndex, reader: QueueReader, announcements: Announcement[]) {
  await reader.read(announcements.flatMap(({ queue }) => queue ?? []));
  const pointers = [];
  for (const { queue, sinceMs = 0 } of announcements) {
    const [first] = queue === undefined ? [] : await reader.firstTwo(queue, () => []);
    if (queue !== undefined && first) pointers.push(pointerTo(queue, first, sinceMs));
  }
  for (const pointer of pointers.sort((a, b) => ((a.first ?? "") < (b.first ?? "") ? -1 : 1))) index.wakeQueue(pointer);
}

/** The dispatcher joins the runs of the paused job, so that whatever ends their wait sends it a message too. */
function waitForResume(backend: Backend): Promise<void> {
  const id = backend.runtime.newId();
  const parking: Parking = { id, line: PAUSED_QUEUE, sk: `${ENTRY_PREFIX}#`, reason: "paused", untilMs: 0 };
  return joinQueue(backend, waitQueueAddress(backend.job.name, DISPATCHER), { parking, position: undefined });
}

/** The permit lists what was stored of the reservations. The run itself reserves the rest, or waits again. */
function permitOf({ runtime }: Backend, { run, reservations }: Served): Permit {
  const id = run.entry.token;
  const stored = [...(reservations?.reserved.values() ?? [])];
  if (!reservations || stored.length === 0) return { id, atMs: runtime.clock.now() };
  const slots = stored.filter(({ charge }) => isSlots(charge.limit));
  const starts = stored.filter(({ charge }) => !isSlots(charge.limit));
  const reserved = {
    limitIds: starts.map(({ charge }) => charge.limit.id),
    costs: run.costs,
    slots: Object.fromEntries(slots.map(({ charge, reservation }) => [charge.limit.id, reservation])),
  };
  return { id, atMs: reservations.atMs, reserved };
}

/**
 * A fault can leave an entry whose run no longer waits for it. Its permit would waste one of a rate's starts, which is
 * worth a read only where starts are few.
 */
async function withoutUnwanted(backend: Backend, permitted: Permitted[]): Promise<Permitted[]> {
  const { table, job } = backend;
  if (job.rateLimits.length === 0 || permitted.length > FEW_PERMITS) return permitted;
  const messages = permitted.map((each) => permitMessage(backend, each));
  const heads = await Promise.all(messages.map((message) => table.get<Head>(tableKey(message))));
  const isWanted = ({ permit }: Pick<Permitted, "permit">, index: number) => heads[index]?.parking?.id === permit.id;
  const unwanted = messages.flatMap((message, index) => {
    if (isWanted(message, index)) return [];
    // An earlier permit for the same entry may have started the run, which then has the slots that name their owner.
    const keepsOwnedSlots = isRunningWith(backend, heads[index], message.permit);
    return reservedBy(backend, message).filter(({ reservation }) => !(keepsOwnedSlots && reservation.ownerId));
  });
  await refundAll(backend, unwanted);
  return permitted.filter(isWanted);
}

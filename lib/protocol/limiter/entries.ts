// A run that must wait is parked: its head says so, and it has an entry in a wait queue in place of a timer.
import type { Backend } from "../../aws/backend.js";
import { all } from "../../aws/expression.js";
import type { Range } from "../../aws/table.js";
import {
  type Address,
  ENTRY_PREFIX,
  hash,
  isSchedule,
  KEY_QUEUE,
  LAST,
  PAUSED_QUEUE,
  positionAt,
  SCHEDULE_ROOT,
  SET_ROW,
  scheduleShard,
  sortable,
  type TableKey,
  TENANT_QUEUE,
  tableKey,
  waitQueueAddress,
  waitQueueOf,
} from "../../format/address.js";
import { decodeCosts, encodeCosts, type QueueEntry } from "../../format/limiter-rows.js";
import { type Head, LIMITER_FORMAT, type Parking } from "../../format/rows.js";
import { shardOf, withoutShard } from "../../format/shards.js";
import type { JobSettings } from "../../job/settings.js";
import type { Refusal } from "./admit.js";
import type { Hold } from "./holds.js";
import { type Charge, chargesOf } from "./limits.js";
import { queueIdentityOf, type Requirements } from "./requirements.js";

/** An entry that is yet to be written. `parking` and `position` go into the run's head first. */
export interface NewEntry {
  parking: Parking;
  position: string | undefined;
  requirements?: Requirements;
  /** The limit that refused the run. */
  refusedBy?: Charge;
}

/**
 * Runs wait in one queue if they have the same tenant and the same rows of the limits by tenant. A run that its own
 * key's limit refuses has a queue apart, so that the tenant's other keys need not wait behind it.
 */
export function entryAtLimit(
  backend: Backend,
  { keyId }: Address,
  head: Head,
  requirements: Requirements,
  refusal: Refusal,
) {
  const { charge, untilMs } = refusal;
  const { kind: reason, title: limit, id: limitId, scope } = charge.limit;
  const line =
    scope === "key"
      ? queueName(KEY_QUEUE, queueIdentityOf(requirements) + withoutShard(keyId))
      : tenantQueueOf(requirements);
  return {
    ...dispatchedEntry(backend, head, requirements, { line, reason, limit, limitId, untilMs }),
    refusedBy: charge,
  };
}

/** For a hold on the run's tenant or on one of its buckets. */
export function entryAtHold(backend: Backend, head: Head, requirements: Requirements, hold: Hold): NewEntry {
  return dispatchedEntry(backend, head, requirements, { line: tenantQueueOf(requirements), ...waitFor(hold) });
}

/** For a hold on the job itself, which needs nothing to be known of the run's events. */
export function entryAtJobHold(backend: Backend, head: Head, hold: Hold): NewEntry {
  const position = positionOf(backend, head);
  return { parking: newParking(backend, position, { line: PAUSED_QUEUE, ...waitFor(hold) }), position };
}

/** A partition takes 1,000 entries a second. The number can change, since a parking names its queue. */
const SCHEDULE_SHARDS = 16;

/** For a run, or for the head of one of the schedule's shards. The entries of a queue are sorted by their times. */
export function scheduledEntry(backend: Backend, address: Address, untilMs: number): NewEntry {
  const isRun = waitQueueOf(address) === undefined;
  const line = isRun ? scheduleShard(shardOf(address.keyId + address.row, SCHEDULE_SHARDS)) : SCHEDULE_ROOT;
  return {
    parking: newParking(backend, positionAt(untilMs), { line, reason: "calendar", untilMs }),
    position: undefined,
  };
}

type Why = Omit<Parking, "id" | "sk">;

const queueName = (prefix: string, identity: string): string => prefix + hash(identity).slice(0, 10);
const tenantQueueOf = (requirements: Requirements): string => queueName(TENANT_QUEUE, queueIdentityOf(requirements));
const waitFor = ({ reason, untilMs }: Hold) => ({ reason, untilMs: Number.isFinite(untilMs) ? untilMs : 0 });

function dispatchedEntry(backend: Backend, head: Head, requirements: Requirements, why: Why): NewEntry {
  const position = positionOf(backend, head);
  const withHeadStart = position.replace(/^\w+/, sortable(timeOf(position) - requirements.headStartMs));
  const others = Object.entries(requirements.costs).filter(([, { by }]) => by !== "" && by !== requirements.tenantId);
  const otherBys = others.length > 0 && { otherBys: Object.fromEntries(others.map(([id, { by }]) => [id, by])) };
  const ofSet = head.sk === SET_ROW && requirements.tenantId !== undefined && { tenantId: requirements.tenantId };
  const parking = newParking(backend, withHeadStart, { ...why, ...otherBys, ...ofSet, terms: head.terms ?? "" });
  return { parking, position, requirements };
}

/** A run that is parked again keeps the position of its first parking. */
const positionOf = ({ runtime }: Backend, head: Head): string => head.position ?? positionAt(runtime.clock.now());

function newParking({ runtime }: Backend, position: string, why: Why): Parking {
  const id = runtime.newId();
  return { id, sk: `${ENTRY_PREFIX}#${position}.${id}`, ...why };
}

/** The position under which an entry is sorted, which includes its head start. */
export const positionIn = ({ sk }: { sk: string }): string => sk.slice(ENTRY_PREFIX.length + 1, sk.lastIndexOf("."));
export const timeOf = (position: string): number => Number.parseInt(position, 36);

export function entryKey({ job }: Backend, { line, sk }: Pick<Parking, "line" | "sk">): TableKey {
  return { ...tableKey(waitQueueAddress(job.name, line)), sk };
}

export function entriesOf({ job }: Backend, queue: string): Range {
  return { pk: tableKey(waitQueueAddress(job.name, queue)).pk, from: ENTRY_PREFIX, to: ENTRY_PREFIX + LAST };
}

export function chargesOfEntry(job: JobSettings, { keyId, demand: costs }: QueueEntry): Charge[] {
  return chargesOf(job, keyId, decodeCosts(costs));
}

export async function writeEntry(backend: Backend, { keyId, row }: Address, { parking, requirements }: NewEntry) {
  const set = {
    format: LIMITER_FORMAT,
    token: parking.id,
    lastAtMs: backend.runtime.clock.now(),
    keyId,
    row,
    demand: encodeCosts(requirements?.costs ?? {}),
    tenantId: requirements?.tenantId,
    headStartMs: requirements?.headStartMs || undefined,
    dueAtMs: isSchedule(parking.line) ? parking.untilMs : undefined,
  };
  await backend.table.update<QueueEntry>(entryKey(backend, parking), { set }, all());
}

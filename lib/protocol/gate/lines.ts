// A run that must wait is parked in a line, and needs no timer of its own. A line is a set with a head like any other,
// whose run is a pass that hands out tickets.
import type { Backend } from "../../aws/backend.js";
import { all, equals } from "../../aws/expression.js";
import {
  type Address,
  CALENDAR_LINE,
  lineAddress,
  PARKED_PREFIX,
  PAUSE_LINE,
  placeAt,
  type TableKey,
  tableKey,
} from "../../format/address.js";
import { type Demand, GATE_FORMAT, type Head, isWaiting, type ParkedRun, type Parking } from "../../format/rows.js";
import { together } from "../../support/collections.js";
import { announceItems } from "../layouts/set.js";
import { ensureTimer } from "../timers.js";
import type { Refusal } from "./admit.js";
import { readLimits } from "./ledger.js";
import { laneOf, sharesOf } from "./limits.js";
import { readStop, type Stop } from "./pause.js";
import { openUse } from "./room.js";

/** The backend for a line's head, which is due as soon as it is announced, whatever its job's policy. */
export const lineBackend = (backend: Backend): Backend => ({
  ...backend,
  sending: undefined,
  job: { ...backend.job, policy: { kind: "serial" } },
});

/** Where a run is to wait. It goes into its head first, and then into the line. */
export interface Spot {
  parking: Parking;
  place: string | undefined;
  demand: Demand;
}

export function spotAtLimit(backend: Backend, { keyId }: Address, head: Head, demand: Demand, refusal: Refusal): Spot {
  const { line, lane } = laneOf(backend.job, sharesOf(backend.job, keyId, demand));
  const { kind: reason, title: limit } = refusal.share.limit;
  return { ...spot(backend, head.place, lane, { line, reason, limit, untilMs: refusal.untilMs }), demand };
}

export function spotAtStop(backend: Backend, head: Head, { reason, untilMs }: Stop): Spot {
  return spot(backend, head.place, "", { line: PAUSE_LINE, reason, untilMs: Number.isFinite(untilMs) ? untilMs : 0 });
}

export function spotInCalendar(backend: Backend, untilMs: number): Spot {
  return {
    ...spot(backend, placeAt(untilMs), "", { line: CALENDAR_LINE, reason: "calendar", untilMs }),
    place: undefined,
  };
}

function spot({ runtime }: Backend, kept: string | undefined, lane: string, why: Omit<Parking, "id" | "sk">): Spot {
  const id = runtime.newId();
  const place = kept ?? placeAt(runtime.clock.now());
  return { parking: { id, sk: `${PARKED_PREFIX}${lane}#${place}.${id}`, ...why }, place, demand: {} };
}

const entryKey = ({ job }: Backend, { line, sk }: Parking): TableKey => ({
  ...tableKey(lineAddress(job.name, line)),
  sk,
});

/** Call it once the head has the parking. Until it resolves, the row still needs the timer that parked it. */
export async function joinLine(backend: Backend, { keyId, row }: Address, { parking, demand }: Spot): Promise<void> {
  const dueAtMs = parking.reason === "calendar" ? parking.untilMs : undefined;
  const set = {
    format: GATE_FORMAT,
    token: parking.id,
    lastAtMs: backend.runtime.clock.now(),
    keyId,
    row,
    demand,
    dueAtMs,
  };
  await backend.table.update<ParkedRun>(entryKey(backend, parking), { set }, all());
  await ensurePass(backend, parking, { keyId, demand });
}

/** Returns whether the parked run is in its line, and if so resolves once a pass is bound to find it. */
export async function isInLine(backend: Backend, parking: Parking): Promise<boolean> {
  const entry = await backend.table.get<ParkedRun>(entryKey(backend, parking));
  if (entry) await ensurePass(backend, parking, entry);
  return entry !== undefined;
}

/** For a run that no longer waits. The line may be waiting for room that only this run needed. */
export async function leaveLine(backend: Backend, parking: Parking): Promise<void> {
  const [key, isThere] = [entryKey(backend, parking), equals("token", parking.id)];
  if (parking.limit === undefined) await backend.table.delete(key, isThere);
  else if (await backend.table.update<ParkedRun>(key, { set: { hasLeft: true } }, isThere))
    await ensurePass(backend, parking);
}

export function wakeLine(backend: Backend, line: string): Promise<void> {
  return announceItems(lineBackend(backend), lineAddress(backend.job.name, line), 0);
}

type Joiner = { parking: Parking; run: Pick<ParkedRun, "keyId" | "demand"> | undefined };

/** Wakes the line, unless its next pass comes early enough for this run. Most runs of a backlog need no write. */
function ensurePass(backend: Backend, parking: Parking, run?: Joiner["run"]): Promise<unknown> {
  const { runtime, table, wiring, job } = backend;
  const address = lineAddress(job.name, parking.line);
  return together(
    runtime.memory.rounds,
    `line ${wiring.table} ${job.name} ${parking.line}`,
    { parking, run },
    async (joiners) => {
      const head = await table.get<Head>(tableKey(address));
      // It has been woken since its last pass began, though perhaps by someone who died before sending the timer.
      if (isWaiting(head) && head.openedBy) await ensureTimer(lineBackend(backend), address, head, runtime.newId());
      else if (head?.dueAtMs === undefined || head.lease || !(await isExpected(backend, head.dueAtMs, joiners))) {
        await wakeLine(backend, parking.line);
      }
      return joiners;
    },
  );
}

/** Whether a line that sleeps until `dueAtMs` is woken in time for these runs. It must be asked after the head is read. */
async function isExpected(backend: Backend, dueAtMs: number, joiners: Joiner[]): Promise<boolean> {
  const { job, runtime } = backend;
  const { line } = (joiners[0] as Joiner).parking;
  if (line === CALENDAR_LINE) return joiners.every(({ parking }) => dueAtMs <= parking.untilMs);
  if (line === PAUSE_LINE) return dueAtMs <= ((await readStop(backend))?.untilMs ?? 0);

  const shares = joiners.map(({ run }) => (run ? sharesOf(job, run.keyId, run.demand) : []));
  const rows = await readLimits(backend, [...new Set(shares.flat().map(({ pk }) => pk))]);
  return shares.every((own) =>
    own.some(({ pk, limit }) =>
      openUse(rows.get(pk)?.state, limit, runtime.clock.now()).waiters.some(
        (w) => w.job === job.name && w.line === line,
      ),
    ),
  );
}

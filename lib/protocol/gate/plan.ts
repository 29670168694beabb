// Who of a line gets a ticket, and for when: each lane in turn, and in a lane first come, first served.
import type { Backend } from "../../aws/backend.js";
import type { Ticket } from "../../format/messages.js";
import type { ParkedRun } from "../../format/rows.js";
import { bookingOf } from "./admit.js";
import type { Lane, Lanes } from "./lanes.js";
import type { Ledger } from "./ledger.js";
import { hasLanesByKey, type Share, sharesOf } from "./limits.js";
import { comeAtMs, roomAtMs, TURN_MS, type Waiter } from "./room.js";

export interface Pass {
  tickets: { run: ParkedRun; ticket: Ticket }[];
  /** The entries of runs that have left the line. */
  left?: ParkedRun[];
  /** When the next pass is due, if any run is left. */
  dueAtMs?: number;
  /** The last lane that had its turn. */
  cursor?: string;
}

export const MAX_TICKETS = 1000;
/** A rate's tickets are for times from this far ahead, so that they arrive in time… */
const LEAD_MS = 1000;
/** …to this far. Nobody can cancel or overtake a run within that. */
const HORIZON_MS = 5000;
const MAX_LOSSES = 10;

export async function planPass(backend: Backend, ledger: Ledger, line: string, lanes: Lanes, readUntilMs: number) {
  const { job, runtime } = backend;
  const { nowMs } = ledger;
  const left: ParkedRun[] = [];
  const pass: Pass = { tickets: [], left };
  if (ledger.losses >= MAX_LOSSES) return { ...pass, dueAtMs: nowMs };
  const isSelf = (waiter: Waiter) => waiter.job === job.name && waiter.line === line;
  const sharesFor = ({ keyId, demand }: ParkedRun) => sharesOf(job, keyId, demand);
  const seen = new Map<string, Share>();
  const served = new Set<string>();
  /** By row: the first run that did not fit, and when to come back for it. Nobody passes that run. */
  const blocked = new Map<string, Pick<Waiter, "cost" | "dueAtMs">>();

  /** Gives the run a ticket, or returns the narrowest limit that holds it. */
  function offer(run: ParkedRun, shares: Share[]): Share | undefined {
    let atMs = nowMs + (shares.some(({ limit }) => limit.perMs) ? LEAD_MS : 0);
    for (const share of shares.toReversed()) {
      if (blocked.has(share.pk)) return share;
      const use = ledger.use(share);
      const [first] = use.waiters;
      const roomMs = roomAtMs(use, share.limit, share.cost);
      const isBehind = first !== undefined && !isSelf(first);
      if (isBehind || roomMs > nowMs + (share.limit.perMs ? HORIZON_MS : 0)) {
        const turnMs = isBehind ? Math.max(nowMs, first.dueAtMs) + TURN_MS : 0;
        blocked.set(share.pk, { cost: share.cost, dueAtMs: Math.max(turnMs, comeAtMs(share.limit, roomMs)) });
        return share;
      }
      atMs = Math.max(atMs, roomMs);
    }
    const ticket = { id: run.token, atMs, demand: run.demand, limits: shares.map(({ limit }) => limit.id) };
    for (const share of shares) {
      // A pass that died before it removed the run may have kept a slot for it already.
      if (!share.limit.perMs) ledger.unbook(share, bookingOf(share, ticket));
      ledger.book(share, bookingOf(share, ticket));
      served.add(share.pk);
    }
    pass.tickets.push({ run, ticket });
    return undefined;
  }

  const positions = new Map<Lane, number>();
  /** Serves the lane's next run. One that waits for its own key keeps nobody else waiting. */
  async function takeTurn(lane: Lane): Promise<"served" | "over" | "stop"> {
    for (let index = positions.get(lane) ?? 0; ; index++) {
      const run = await lanes.run(lane, index);
      if (!run) return "over";
      const shares = sharesFor(run);
      if (shares.some(({ pk }) => !ledger.has(pk)))
        await ledger.load(lanes.known.flatMap(({ runs }) => runs).flatMap(sharesFor));
      for (const share of shares) seen.set(share.pk, share);
      if (pass.tickets.length + left.length === MAX_TICKETS || runtime.clock.now() > readUntilMs) {
        const [widest] = shares;
        if (widest && !blocked.has(widest.pk)) blocked.set(widest.pk, { cost: widest.cost, dueAtMs: nowMs });
        pass.dueAtMs = nowMs;
        return "stop";
      }
      positions.set(lane, index + 1);
      if (run.hasLeft) {
        left.push(run);
        continue;
      }
      const scope = offer(run, shares)?.limit.scope;
      if (scope === "job") return "stop";
      if (scope !== "key" || hasLanesByKey(job)) {
        pass.cursor = lane.prefix;
        return scope ? "over" : "served";
      }
    }
  }

  let open: Lane[] = [];
  let ending: string | undefined;
  for (let index = 0, lane = await lanes.lane(0); lane; lane = await lanes.lane(++index)) {
    ending = await takeTurn(lane);
    if (ending === "stop") break;
    if (ending === "served") open.push(lane);
  }
  while (open.length > 0 && ending !== "stop") {
    const round = open;
    open = [];
    for (const lane of round) {
      ending = await takeTurn(lane);
      if (ending === "stop") break;
      if (ending === "served") open.push(lane);
    }
  }

  // The line waits where it is blocked, and nowhere else. Where it has just been served, it goes to the back.
  for (const share of seen.values()) {
    const use = ledger.use(share);
    const wait = blocked.get(share.pk);
    const place = served.has(share.pk) ? -1 : use.waiters.findIndex(isSelf);
    use.waiters = use.waiters.filter((waiter) => !isSelf(waiter));
    if (!wait) continue;
    use.waiters.splice(place === -1 ? use.waiters.length : place, 0, { job: job.name, line, ...wait });
    pass.dueAtMs = Math.min(wait.dueAtMs, pass.dueAtMs ?? Infinity);
  }
  return pass;
}

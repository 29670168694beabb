// The layouts in which a head holds its event: the newest of a key, or each event in a head of its own.
import type { Backend } from "../../aws/backend.js";
import { type Address, tableKey } from "../../format/address.js";
import { isWaiting } from "../../format/rows.js";
import { rulesOf } from "../../policies/index.js";
import { hasOrder, isOlder } from "../../policies/order.js";
import { fateOf } from "../../policies/retry.js";
import { type Aftermath, type Claim, carryOn, publish, retry, settle } from "../head.js";
import { isSuspect } from "../state.js";
import type { NewEvent, PublishOutcome } from "../stored-event.js";
import { ensureTimer } from "../timers.js";
import { countEnded, failuresAfter, type StoredEvent, type Work } from "./work.js";

export async function putEvent(backend: Backend, address: Address, event: NewEvent): Promise<PublishOutcome> {
  const { row: head, isStored } = await publish(backend, tableKey(address), event);
  // An event that was turned away relies on the one that waits, whose publisher may have died before sending.
  if (isWaiting(head)) await ensureTimer(backend, address, head, event.token);

  if (isStored) return "accepted";
  if (rulesOf(backend.job).keeps === "first") return isOlder(event.order, head ?? {}) ? "outdated" : "duplicate";
  // With no order to be turned away by, it met its own write, in a row that has moved on since.
  return hasOrder(event.order) ? "outdated" : "accepted";
}

export function takeEvent(claim: Claim): Work {
  const { before, head } = claim;
  // A row that was cancelled during a run waits with no event.
  const event = head.event === undefined ? undefined : (head as StoredEvent);

  return {
    events: event ? [event] : [],
    outdated: [],
    hasMore: false,
    async finish(backend, result, tally) {
      const { verdicts, ran, hold, keepsLease, wholeFailure, endedAtMs } = result;
      const stays: Aftermath = {
        ...{ consumed: 0, ran: ran.map(({ token }) => token), hold, keepsLease },
        failures: failuresAfter(head, result),
        suspect: wholeFailure === "crash" || (isSuspect(before) && ran.length === 0) || undefined,
      };
      const ends = { ...stays, consumed: head.count ?? 0 };
      if (!event) return settle(backend, claim, ends);
      const verdict = verdicts.get(event);
      if (!verdict) return carryOn(backend, claim, stays, { leads: !result.wasAborted });

      const fate = fateOf(backend.job, event, verdict, endedAtMs, backend.runtime.random());
      if (fate.type === "retry") {
        const after = await retry(backend, claim, stays, fate.retry);
        tally.retried++;
        return after;
      }
      // The newer event that has replaced it stands for it from now on.
      if (fate.type === "dead" && !(await result.deadLetter(event, fate.error))) {
        return retry(backend, claim, stays, { dueAtMs: endedAtMs });
      }
      const after = await settle(backend, claim, { ...ends, hadDeadLetter: fate.type === "dead" });
      countEnded(tally, event, fate.type);
      return after;
    },
  };
}

import type { Head } from "../format/rows.js";
import type { WaitingHead } from "../policies/head.js";
import { staysDue } from "../policies/timing.js";
import type { Backend } from "./backend.js";
import { all, any, atMost, equals, missing, present } from "./expression.js";

export interface Lease {
  id: string;
  untilMs: number;
}

/** Takes the lease on a row that was read as runnable. Returns the row as it now is; its `lease` tells who won. */
export async function claim(backend: Backend, head: WaitingHead, lease: Lease): Promise<Head | undefined> {
  const { table, job, runtime } = backend;
  const nowMs = runtime.clock.now();
  const claimed = await table.update<Head>(
    head,
    {
      set: {
        lease: lease.id,
        leaseUntilMs: lease.untilMs,
        turn: lease.id,
        started: true,
        round: undefined,
        firstAtMs: undefined,
        retryAtMs: undefined,
        heldUntilMs: undefined,
        heldBy: undefined,
        flushedAtMs: undefined,
      },
    },
    all(
      present("lastAtMs"),
      // Nobody has claimed or released it since it was read.
      equals("turn", head.turn),
      any(missing("lease"), atMost("leaseUntilMs", nowMs)),
      // Still due. Always asking for the same token would starve a hot key at maxWait.
      !staysDue(job.policy, head, nowMs) && equals("token", head.token),
    ),
  );
  // If the SDK repeated a write that won, the row shows our own lease.
  return claimed ?? table.get<Head>(head);
}

import type { Backend } from "../aws/backend.js";
import type { Job } from "../job/define-job.js";
import { type CancelOptions, cancelSelector, type Key } from "../job/select.js";
import { cancelEvents } from "../protocol/cancel.js";
import type { CancelResult as Cancelled } from "../protocol/drivers/driver.js";
import { holdUntilCommit } from "./after-commit.js";
import { type CancelCommand, connect } from "./command.js";

export interface CancelResult extends Cancelled {
  /** Set inside `publishAfterCommit` or a source, where nothing has been dropped yet. */
  outcome?: "held" | "discarded";
}

/** Drops what waits for a key. An event that is published afterwards, or meanwhile, stays. */
export async function cancel(job: Job, key?: Key, options: CancelOptions = {}): Promise<CancelResult> {
  const command = makeCancelCommand(connect(job, "cancel"), job, key, options);
  const outcome = holdUntilCommit(command);
  return outcome
    ? { cancelled: 0, replaced: 0, running: false, outcome }
    : cancelEvents(command.backend, command.cancels);
}

export function makeCancelCommand(backend: Backend, job: Job, key: unknown, options: unknown): CancelCommand {
  const cancels = cancelSelector(job.settings, key, options);
  const runKey = (job.batched ? cancels.group : cancels.key) ?? "";
  return { type: "cancel", backend, key: cancels.key ?? "", runKey, cancels, apply: cancelEvents };
}

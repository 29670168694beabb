import type { Job } from "../job/define-job.js";
import type { PublishOptions } from "../job/options.js";
import type { PublishOutcome } from "../protocol/stored-event.js";
import { defined } from "../support/defined.js";
import { holdUntilCommit } from "./after-commit.js";
import { connect, makePublishCommand } from "./command.js";
import { runCommands } from "./run-commands.js";

export interface PublishResult {
  /** False if the policy refused the event. Inside `publishAfterCommit` that is not known yet, and it is true. */
  accepted: boolean;
  /**
   * `duplicate`: its `id` has been published, or a unique job has an event of this key already.
   * `outdated`: a higher version has been seen.
   * `held`: it waits for `publishAfterCommit`. `discarded`: that scope has already thrown.
   */
  outcome: PublishOutcome | "held" | "discarded";
}

// This leads to the `put` of the job's layout, in protocol/drivers/. For `debounce`, that is `putEvent` in single-event.ts.

/** Publishes one event. Once this resolves, the event is handled, or accounted for by the job's policy. */
export async function publish<Event, Input>(
  job: Job<Event, Input>,
  payload: NoInfer<Input>,
  options?: PublishOptions,
): Promise<PublishResult> {
  const command = await makePublishCommand(connect(job, "publish"), job, payload, options);
  const held = holdUntilCommit(command);
  if (held) return { accepted: held === "held", outcome: held };

  const commandResult = defined((await runCommands([command]))[0], "each command has a result");
  if ("error" in commandResult) throw commandResult.error;
  return { accepted: commandResult.outcome === "accepted", outcome: commandResult.outcome };
}

import { logProblem } from "../aws/log.js";
import { type Runtime, withRuntime } from "../aws/runtime.js";
import type { ConsumerHandler } from "../consumer/handle.js";
import { functionTimeoutSeconds, MESSAGES_PER_INVOCATION, visibilityTimeoutSeconds } from "../job/limits.js";
import { endInvocation } from "../local/handlers.js";
import { type Clock, endsWithin } from "../support/clock.js";
import type { Agenda } from "./agenda.js";
import type { QueuedMessage } from "./virtual-queues.js";

/** Gives a batch of due messages to a consumer. Those that it fails come back after the visibility timeout. */
export async function invoke(runtime: Runtime, handler: ConsumerHandler, queue: Agenda<QueuedMessage>): Promise<void> {
  const { settings } = handler.job;
  const startMs = runtime.clock.now();
  const timeoutMs = 1000 * functionTimeoutSeconds(settings);
  const Records = queue.takeDue(startMs, MESSAGES_PER_INVOCATION);
  let failed = Records;

  // Nothing wakes in a process that has ended, so a hung handler never gets past its sleep.
  let isAlive = true;
  const clock: Clock = {
    now: runtime.clock.now,
    after: (ms, callback) => runtime.clock.after(ms, () => isAlive && callback()),
  };
  const endProcess = () => {
    isAlive = false;
    return endInvocation();
  };

  const context = { getRemainingTimeInMillis: () => startMs + timeoutMs - clock.now() };
  const invocation = withRuntime({ ...runtime, clock, endProcess }, () => handler({ Records }, context)).then(
    ({ batchItemFailures }) => {
      failed = Records.filter(({ messageId }) => batchItemFailures.some((item) => item.itemIdentifier === messageId));
    },
    (error) => logProblem(runtime, "ERROR", "An invocation failed", { job: settings.name, error }),
  );
  if (!(await endsWithin(runtime.clock, timeoutMs, invocation))) isAlive = false;
  for (const message of failed) queue.add(startMs + 1000 * visibilityTimeoutSeconds(settings), message);
}

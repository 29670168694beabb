import { logProblem } from "../aws/log.js";
import { type Runtime, withRuntime } from "../aws/runtime.js";
import type { ConsumerHandler } from "../consumer/handle.js";
import { functionTimeoutSeconds, MESSAGES_PER_INVOCATION, visibilityTimeoutSeconds } from "../job/limits.js";
import { endInvocation } from "../local/handlers.js";
import { type Clock, endsWithin } from "../support/clock.js";
import type { VirtualQueue } from "./virtual-queue.js";

/** Gives a batch of due messages to a consumer. Those that it fails come back after the visibility timeout. */
export async function invoke(runtime: Runtime, handler: ConsumerHandler, queue: VirtualQueue): Promise<void> {
  const { settings } = handler.job;
  const startMs = runtime.clock.now();
  const timeoutMs = 1000 * functionTimeoutSeconds(settings);
  const received = queue.receive(startMs, MESSAGES_PER_INVOCATION, startMs + 1000 * visibilityTimeoutSeconds(settings));
  const Records = received.map(({ messageId, body, receives }) => {
    return { messageId, receiptHandle: messageId, body, attributes: { ApproximateReceiveCount: String(receives) } };
  });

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
      const failed = new Set(batchItemFailures.map((item) => item.itemIdentifier));
      for (const { messageId } of Records) if (isAlive && !failed.has(messageId)) queue.delete(messageId);
    },
    (error) => logProblem(runtime, "ERROR", "An invocation failed", { job: settings.name, error }),
  );
  if (!(await endsWithin(runtime.clock, timeoutMs, invocation))) isAlive = false;
}

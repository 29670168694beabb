// A publisher or a consumer in a process of its own. processes.test.ts starts it, and tells it what to do.
import { once } from "node:events";
import { createRuntime, installRuntime } from "../../lib/aws/runtime.js";
import { handle } from "../../lib/consumer/index.js";
import { timerQueue } from "../../lib/format/wiring.js";
import { defineJob, publish } from "../../lib/index.js";
import { functionTimeoutSeconds } from "../../lib/job/limits.js";
import { poll } from "../../lib/local/poller.js";
import { systemClock } from "../../lib/support/clock.js";

const { role, options, isVersioned, ...start } = JSON.parse(process.argv[2]);
const job = defineJob({ ...options, ...(isVersioned && { version: (event) => event.number }) });

// The test moves every clock past the leases of the consumers that it has killed. A timer must not outwait that.
let { aheadMs } = start;
const clock = { ...systemClock, now: () => Date.now() + aheadMs };
const runtime = createRuntime({ clock, log: () => {} });
runtime.sqs.middlewareStack.add((next) => (args) => {
  for (const entry of args.input.Entries ?? [args.input]) if (entry.DelaySeconds > 1) entry.DelaySeconds = 1;
  return next(args);
});
installRuntime(runtime);
process.on("disconnect", () => process.exit());

/** On a busy machine the stand-in can be slower than the request timeout. */
function publishUntilAcknowledged(event) {
  return publish(job, event).catch((error) => {
    if (error.cause?.name !== "TimeoutError") throw error;
    return publishUntilAcknowledged(event);
  });
}

if (role === "publisher") {
  process.on("message", async (order) => {
    aheadMs = order.aheadMs;
    await Promise.all(order.events.map((event) => publishUntilAcknowledged(event)));
    process.send("acknowledged");
  });
} else {
  const handler = handle(job, async (event) => {
    process.send(event);
    await once(process, "message");
  });
  poll(runtime.sqs, clock, {
    queueUrl: timerQueue(runtime.wirings()[0].queuePrefix, job.name),
    handler,
    timeoutMs: 1000 * functionTimeoutSeconds(job.settings),
    concurrency: 4,
    onError: () => {},
  });
}

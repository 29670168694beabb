// What can happen to a call between a process and AWS. It plays the SDK's retries too, whose own waits are real.
import { BatchGetItemCommand, DeleteItemCommand } from "@aws-sdk/client-dynamodb";

/** A request that was on its way can still land this long after its sender has died. */
export const AFTERLIFE_MS = 2000;
/** A request that timed out can land this long after it was sent. */
export const LATEST_LANDING_MS = 60_000;
const REQUEST_TIMEOUT_MS = 5000;
const ANSWERS = ["ConditionalCheckFailedException", "ThrottlingException", "MessageNotInflight"];

export async function call(process, service, command, mostTries) {
  const { scheduler } = process.world;
  const isVisibility = command.constructor.name.startsWith("ChangeMessageVisibility");
  // Until SQS has answered, the process may die with its messages hidden through no fault of the product's.
  if (isVisibility) process.unanswered = (process.unanswered ?? 0) + 1;
  command.askedAtMs = scheduler.nowMs;
  for (let tries = 1; ; tries++) {
    const { value, reason, failure, isHot, isFinal } = await tryOnce(process, service, command);
    if (!failure) {
      if (isVisibility && !value?.Failed?.length) process.unanswered--;
      if (value && command instanceof DeleteItemCommand && command.input.Key.sk.S.startsWith("item#"))
        process.removed++;
      process.world.history.rowsRead += value?.Count ?? 0;
      return reason ? Promise.reject(reason) : value;
    }
    process.isInDoubt ||= failure === "TimeoutError";
    if (tries === mostTries || isFinal || (!isHot && scheduler.random() < 0.3)) {
      scheduler.count(isHot ? "hotPartition" : "failedCall");
      process.isInDoubt = true;
      throw Object.assign(new Error("injected"), { name: failure, isInjected: true });
    }
    await scheduler.sleep(scheduler.random() * (failure === "TimeoutError" ? 50 : 250) * 2 ** tries);
  }
}

/** Never resolves in a process that has died. */
function tryOnce(process, service, command) {
  const { scheduler, outage, scenario } = process.world;
  const isExposed = isPublisher(process) || !scenario.sparesConsumers;
  const crashes = (when) => {
    if (!process.isAlive || !scheduler.strikes("crash")) return;
    scheduler.disturb("crash");
    process.kill(`crashes ${when} a call`);
  };
  return new Promise((resolve) => {
    const answer = (ms, result) => scheduler.after(ms, () => process.isAlive && resolve(result));
    crashes("before");
    if (!process.isAlive) return;

    if (outage?.services.includes(service) || scheduler.strikes("throttle")) {
      scheduler.disturb("throttle");
      tell(process, command, "throttled");
      return answer(scheduler.between(2, 20), { failure: "ThrottlingException" });
    }
    if (scheduler.strikes("denied")) {
      scheduler.disturb("denied");
      tell(process, command, "denied");
      return answer(scheduler.between(2, 20), { failure: "AccessDeniedException", isFinal: true });
    }
    process.hasWritten ||= /^(Update|Delete)Item/.test(command.constructor.name);
    // Release 0.1 can lose an event to a late write of its own.
    if (isExposed && process.release !== process.world.pastRelease && scheduler.strikes("lateWrite")) {
      const heldMs = scheduler.between(REQUEST_TIMEOUT_MS, scheduler.pick([8000, 20_000, LATEST_LANDING_MS]));
      process.isInDoubt = true;
      tell(process, command, "held in the network");
      scheduler.after(scheduler.disturb("lateWrite", heldMs), () => land(process, service, command, " (lands late)"));
      return answer(REQUEST_TIMEOUT_MS, { failure: "TimeoutError" });
    }
    scheduler.after(latencyMs(process), async () => {
      if (scheduler.nowMs > process.diedAtMs + AFTERLIFE_MS) return;
      const isLost = isExposed && scheduler.strikes("lostReply");
      const result = await land(process, service, command, isLost ? " (reply lost)" : "");
      crashes("after");
      if (isLost) {
        // The connection is reset, or the request times out, or the sender is frozen as well.
        const waitMs = scheduler.pick([5, 5, REQUEST_TIMEOUT_MS, isPublisher(process) ? 20_000 : 5]);
        return answer(scheduler.disturb("lostReply", waitMs), { failure: "TimeoutError" });
      }
      const isHot = result.reason?.name === "ThrottlingException";
      answer(latencyMs(process), isHot ? { failure: "ThrottlingException", isHot } : result);
    });
  });
}

const isPublisher = ({ name }) => name.startsWith("P");

function latencyMs(process) {
  const { scheduler, scenario } = process.world;
  if (!scheduler.strikes("stall")) return scheduler.between(1, 10);
  // A publisher's Lambda can be frozen in the middle of a call, and go on minutes later.
  const isFrozen = isPublisher(process) && scheduler.random() < 0.03;
  return scheduler.disturb("stall", isFrozen ? 400_000 : scheduler.between(0, 3 * Math.min(scenario.windowMs, 2000)));
}

async function land(process, service, command, remark) {
  const { world } = process;
  const [result] = await Promise.allSettled([serve(world, world.clients[service], command)]);
  const { value, reason } = result;
  // A timer whose sending was held up fires that much later.
  const { nowMs, disturbances } = world.scheduler;
  for (const { DelaySeconds } of nowMs > command.askedAtMs + 100 ? (command.input.Entries ?? [command.input]) : []) {
    const [fromMs, untilMs] = [command.askedAtMs, nowMs].map((atMs) => atMs + 1000 * DelaySeconds);
    if (DelaySeconds) disturbances.push({ fault: "a slow send", fromMs, untilMs });
  }
  if (reason && !ANSWERS.includes(reason.name)) world.history.errors.push(`AWS refused ${process.name}: ${reason}`);
  if (world.scheduler.story)
    tell(process, command, (reason?.name ?? fieldsOf(value.Attributes ?? value.Item)) + remark);
  return result;
}

async function serve({ scheduler }, client, command) {
  const [[name, request] = []] = Object.entries(command.input.RequestItems ?? {});
  if (!(request?.Keys.length > 1 && scheduler.strikes("partialBatch"))) return client.send(command);
  scheduler.disturb("partialBatch");
  const [first, ...rest] = request.Keys;
  const reply = await client.send(new BatchGetItemCommand({ RequestItems: { [name]: { ...request, Keys: [first] } } }));
  return { ...reply, UnprocessedKeys: { [name]: { ...request, Keys: rest } } };
}

function fieldsOf({ pk, sk, format, ...fields } = {}) {
  const shown = (value) => (value.B ? `${value.B.length} bytes` : JSON.stringify(Object.values(value)[0]));
  return Object.entries(fields)
    .map(([field, value]) => `${field}=${(value.S ?? value.N ?? shown(value)).slice(0, 300)}`)
    .join(" ");
}

function tell({ world: { scheduler }, name }, { constructor: command, input }, outcome) {
  if (!scheduler.story) return;
  const { Key, QueueUrl, TableName, ...rest } = input;
  const target = Key ? `${Key.pk.S} ${Key.sk.S}` : JSON.stringify(rest).replaceAll('\\"', "").slice(0, 600);
  scheduler.tell(name, `${command.name.replace("Command", "")} ${target} -> ${outcome}`);
}

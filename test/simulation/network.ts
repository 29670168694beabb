// What can happen to a call between a process and AWS. This file also plays the SDK's retries, because the SDK's own
// would wait in real time.
import { BatchGetItemCommand, DeleteItemCommand } from "@aws-sdk/client-dynamodb";
import { placesOfRequest } from "./places.js";

/** A request that was on its way can still land this long after its sender has died. */
export const MAX_IN_FLIGHT_MS = 2000;
/** A request that timed out can land this long after it was sent. */
export const MAX_LATE_LANDING_MS = 60_000;
const REQUEST_TIMEOUT_MS = 5000;
/** The errors that AWS may give to a correct request. Any other means that the product sent a bad one. */
const EXPECTED_ERRORS = ["ConditionalCheckFailedException", "ThrottlingException", "MessageNotInflight"];

export async function call(process, service, command, maxTries) {
  const { scheduler, queues, history } = process.world;
  const action = command.constructor.name;
  const places = placesOfRequest(command.input, queues);
  const request = { process, service, command, places, askedAtMs: scheduler.nowMs };
  if (/^(UpdateItem|DeleteItem|SendMessage)/.test(action)) for (const place of places) process.places.add(place);
  // Until SQS has answered, the process may die with its messages hidden, through no fault of the product's.
  if (action.startsWith("ChangeMessageVisibility")) process.unansweredRequests.add(request);

  for (let tries = 1; ; tries++) {
    const { value, reason, failure, isHot, isFinal } = await tryOnce(request);
    if (!failure) {
      if (!value?.Failed?.length) process.unansweredRequests.delete(request);
      if (value && command instanceof DeleteItemCommand && command.input.Key.sk.S.startsWith("item#")) {
        process.removedItems++;
      }
      history.rowsRead += value?.Count ?? 0;
      return reason ? Promise.reject(reason) : value;
    }
    process.isInDoubt ||= failure === "TimeoutError";
    if (tries === maxTries || isFinal || (!isHot && scheduler.random() < 0.3)) {
      scheduler.count(isHot ? "hotPartition" : "failedCall");
      // A full partition is the product's to cope with, so it is no fault and excuses nothing.
      if (!isHot) disturb(request, "failedCall");
      process.isInDoubt = true;
      throw Object.assign(new Error("injected"), { name: failure, isInjected: true });
    }
    await scheduler.sleep(scheduler.random() * (failure === "TimeoutError" ? 50 : 250) * 2 ** tries);
  }
}

/** Notes that a fault delays the request for `forMs`, and returns `forMs`. */
function disturb({ process, places }, fault, forMs = 0) {
  process.world.scheduler.disturb(fault, { places, process, forMs });
  return forMs;
}

/** Never resolves in a process that has died. */
function tryOnce(request) {
  const { process, service, command, places } = request;
  const { scheduler, outage, scenario } = process.world;
  const isExposed = process.role === "publisher" || !scenario.sparesConsumers;
  const mayCrash = (when) => {
    if (!process.isAlive || !scheduler.strikes("crash")) return;
    disturb(request, "crash");
    process.kill(`crashes ${when} a call`);
  };
  return new Promise((resolve) => {
    const answer = (ms, result) => scheduler.after(ms, () => process.isAlive && resolve(result));
    mayCrash("before");
    if (!process.isAlive) return;

    if (outage?.services.includes(service) || scheduler.strikes("throttle")) {
      disturb(request, "throttle");
      tell(request, "throttled");
      return answer(scheduler.between(2, 20), { failure: "ThrottlingException" });
    }
    if (scheduler.strikes("denied")) {
      disturb(request, "denied");
      tell(request, "denied");
      return answer(scheduler.between(2, 20), { failure: "AccessDeniedException", isFinal: true });
    }
    if (/^(Update|Delete)Item/.test(command.constructor.name)) for (const place of places) process.written.add(place);
    if (isExposed && scheduler.strikes("lateWrite")) {
      const lateMs = scheduler.between(REQUEST_TIMEOUT_MS, scheduler.pick([8000, 20_000, MAX_LATE_LANDING_MS]));
      process.isInDoubt = true;
      tell(request, "stuck in the network");
      scheduler.after(disturb(request, "lateWrite", lateMs), () => land(request, " (lands late)"));
      return answer(REQUEST_TIMEOUT_MS, { failure: "TimeoutError" });
    }
    scheduler.after(latencyMs(request), async () => {
      if (scheduler.nowMs > process.diedAtMs + MAX_IN_FLIGHT_MS) return;
      const isLost = isExposed && scheduler.strikes("lostReply");
      const result = await land(request, isLost ? " (reply lost)" : "");
      mayCrash("after");
      if (isLost) {
        // The connection is reset, or the request times out, or the sender is frozen as well.
        const waitMs = scheduler.pick([5, 5, REQUEST_TIMEOUT_MS, process.role === "publisher" ? 20_000 : 5]);
        return answer(disturb(request, "lostReply", waitMs), { failure: "TimeoutError" });
      }
      const isHot = result.reason?.name === "ThrottlingException";
      answer(latencyMs(request), isHot ? { failure: "ThrottlingException", isHot } : result);
    });
  });
}

function latencyMs(request) {
  const { role, world } = request.process;
  const { scheduler, scenario } = world;
  if (!scheduler.strikes("stall")) return scheduler.between(1, 10);
  // A publisher's Lambda can be frozen in the middle of a call, and go on minutes later.
  const isFrozen = role === "publisher" && scheduler.random() < 0.03;
  return disturb(request, "stall", isFrozen ? 400_000 : scheduler.between(0, 3 * Math.min(scenario.windowMs, 2000)));
}

async function land(request, remark) {
  const { world, name } = request.process;
  const [result] = await Promise.allSettled([serve(request)]);
  const { value, reason } = result;
  request.process.lastCallAtMs = world.scheduler.nowMs;
  noteSlowSend(request);
  if (reason && !EXPECTED_ERRORS.includes(reason.name)) world.history.errors.push(`AWS refused ${name}: ${reason}`);
  if (world.scheduler.story) tell(request, (reason?.name ?? fieldsOf(value.Attributes ?? value.Item)) + remark);
  return result;
}

/** SQS counts a delay from when the message reaches it, so a timer that took 5 s to send fires 5 s late. */
function noteSlowSend({ process, command: { input }, askedAtMs }) {
  const { scheduler, queues } = process.world;
  const forMs = scheduler.nowMs - askedAtMs;
  if (forMs <= 100) return;
  for (const entry of (input.Entries ?? [input]).filter(({ DelaySeconds }) => DelaySeconds > 0)) {
    const fromMs = askedAtMs + 1000 * entry.DelaySeconds;
    scheduler.disturb("slowSend", { places: placesOfRequest(entry, queues), fromMs, forMs });
  }
}

async function serve(request) {
  const { process, service, command } = request;
  const { scheduler, clients } = process.world;
  const client = clients[service];
  const [[table, read] = []] = Object.entries(command.input.RequestItems ?? {});
  if (!(read?.Keys.length > 1 && scheduler.strikes("partialBatch"))) return client.send(command);
  disturb(request, "partialBatch");
  const [first, ...rest] = read.Keys;
  const reply = await client.send(new BatchGetItemCommand({ RequestItems: { [table]: { ...read, Keys: [first] } } }));
  return { ...reply, UnprocessedKeys: { [table]: { ...read, Keys: rest } } };
}

function fieldsOf({ pk, sk, format, ...fields } = {}) {
  const shown = (value) => (value.B ? `${value.B.length} bytes` : JSON.stringify(Object.values(value)[0]));
  return Object.entries(fields)
    .map(([field, value]) => `${field}=${(value.S ?? value.N ?? shown(value)).slice(0, 300)}`)
    .join(" ");
}

function tell({ process: { world, name }, command }, outcome) {
  if (!world.scheduler.story) return;
  const { Key, QueueUrl, TableName, ...rest } = command.input;
  const target = Key ? `${Key.pk.S} ${Key.sk.S}` : JSON.stringify(rest).replaceAll('\\"', "").slice(0, 600);
  world.scheduler.tell(name, `${command.constructor.name.replace("Command", "")} ${target} -> ${outcome}`);
}

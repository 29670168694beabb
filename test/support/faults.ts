import assert from "node:assert";
import { AsyncLocalStorage } from "node:async_hooks";
import { createRuntime, currentRuntime, withRuntime } from "../../lib/aws/runtime.js";

const processes = new AsyncLocalStorage();
const forever = () => new Promise(() => {});

/** Runs `work` as another process would: with a memory of its own, a clock that may be ahead, and a life to lose. */
export function inNewProcess(work, { aheadMs = 0 } = {}) {
  const { memory, ...runtime } = currentRuntime();
  const life = { isDead: false };
  const clock = {
    now: () => runtime.clock.now() + aheadMs,
    after: (ms, callback) => runtime.clock.after(ms, () => life.isDead || callback()),
  };
  return processes.run(life, () => withRuntime(createRuntime({ ...runtime, clock }), work));
}

/** From now on the calling process sends no request, and nothing in it wakes. */
export function killProcess() {
  processes.getStore().isDead = true;
}

// A request is its command's input, with the command's name as `command`.
const requestOf = ({ commandName }, { input }) => ({ command: commandName.replace(/Command$/, ""), ...input });
export const isWrite = ({ command }) => command === "UpdateItem";
export const isSend = ({ command }) => command.startsWith("SendMessage");
export const sends = (text) => (request) => messagesIn(request).some(({ MessageBody }) => MessageBody.includes(text));
export const isDeadLetter = (request) => isWrite(request) && request.Key.pk.S.includes("#dead#");
export const writes = (attribute) => (request) =>
  isWrite(request) && request.UpdateExpression.includes(`#${attribute} = :`);

function messagesIn(request) {
  return isSend(request) ? (request.Entries ?? [request]).map((entry) => ({ ...request, ...entry })) : [];
}

/** Stands between the real clients and their servers. */
export function tap({ dynamo, sqs }) {
  const rules = new Set();
  const requests = [];
  const middleware = (next, context) => (args) => {
    if (processes.getStore()?.isDead) return forever();
    const request = requestOf(context, args);
    requests.push(request);
    const rule = [...rules].find(({ matches }) => matches(request));
    if (!rule) return next(args);
    if (--rule.times === 0) rules.delete(rule);
    return rule.effect((change) => next({ ...args, input: { ...args.input, ...change } }), request);
  };
  // First in the stack, so that the virtual clock does not wait for a request that is held up here.
  for (const client of [dynamo, sqs]) client.middlewareStack.add(middleware, { priority: "high" });

  const on = (matches, effect, times = 1) => void rules.add({ matches, effect, times });
  return {
    requests,
    on,
    /** Every message that a send was tried for, alone or in a batch. */
    messages: () => requests.flatMap(messagesIn),
    /** How many faults have not struck yet. */
    pending: () => [...rules].filter(({ times }) => times !== Infinity).length,
    heal: () => rules.clear(),
    fail: (matches, times) => on(matches, () => Promise.reject(new Error("The service is down")), times),
    /** The reply is lost, so the SDK sends the request again. */
    repeat: (matches, times) => on(matches, (send) => send().then(() => send()), times),
    /** The message is accepted, and never delivered. */
    lose: (matches, times) => on(matches, async (_send, { Entries }) => ({ output: { Successful: Entries } }), times),
    /** Resolves once the request is held up, with the function that lets it go. */
    stall: (matches) => new Promise((stalled) => on(matches, (send) => new Promise(stalled).then(() => send()))),
  };
}

/**
 * Holds up the first try of a request to DynamoDB, and tells its sender that it has timed out. Resolves with the
 * function that lets that try land, where its condition may fail.
 */
export function timeOutOneTry(dynamo, matches) {
  return new Promise((heldUp) => {
    let hasStruck = false;
    const middleware = (next, context) => (args) => {
      if (hasStruck || !matches(requestOf(context, args))) return next(args);
      hasStruck = true;
      heldUp(() => next(args).catch((error) => assert.equal(error.name, "ConditionalCheckFailedException")));
      return Promise.reject(Object.assign(new Error("No reply"), { name: "TimeoutError" }));
    };
    // This step is inside the SDK's retries, unlike that of `tap`.
    dynamo.middlewareStack.add(middleware, { step: "deserialize", priority: "high" });
  });
}

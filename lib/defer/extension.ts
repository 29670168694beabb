import { Agent, get, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { isMainThread, Worker } from "node:worker_threads";
import type { Clock } from "../support/clock.js";
import { summarize } from "../support/errors.js";
import { sharedState } from "../support/shared-state.js";
import { FreezeGate, type InvokeEvent } from "./freeze-gate.js";
import { logToConsole } from "./log.js";

/** Half of the 10 s that Lambda allows for init. */
const REGISTER_WAIT_MS = 5000;
const POLL_RETRY_MS = 100;

/** Source text, because a single-file bundle has no second file to start a thread from. */
const REGISTER = `
const { parentPort, workerData: { url, done } } = require("node:worker_threads");
const finish = (reply) => {
  parentPort.postMessage(reply);
  Atomics.store(done, 0, 1);
  Atomics.notify(done, 0);
};
require("node:http")
  .request(url, { method: "POST", agent: false, headers: { "lambda-extension-name": "debounce-for" } }, (response) => {
    response.resume();
    const { statusCode, headers } = response;
    finish(statusCode === 200 ? { id: headers["lambda-extension-identifier"] } : { refusal: "HTTP " + statusCode });
  })
  .on("error", (error) => finish({ refusal: error.message }))
  .end('{"events":["INVOKE"]}');
`;

/**
 * Before Node 24 the runtime answers for a callback-style handler once the event loop is empty, so neither the
 * extension's timers nor its socket may keep the loop alive.
 */
const backgroundClock: Clock = {
  now: () => Date.now(),
  after(ms, callback) {
    const timeout = setTimeout(callback, ms).unref();
    return () => clearTimeout(timeout);
  },
};

/** `gate` is set once Lambda has accepted the extension, which is before the first invocation. */
export interface Extension {
  gate?: FreezeGate;
}

export const neverFreezes = (): boolean => process.env.AWS_LAMBDA_INITIALIZATION_TYPE === "lambda-managed-instances";

/** Registers the process's one extension on the first call, if this is a Lambda that freezes. */
export function ensureExtension(): Extension {
  return sharedState("defer-extension", () => {
    const extension: Extension = {};
    const api = process.env.AWS_LAMBDA_RUNTIME_API;
    if (api && isMainThread && !neverFreezes()) register(`http://${api}/2020-01-01/extension`, extension);
    return extension;
  });
}

/**
 * Registration closes when the runtime first asks for an event, and a CommonJS bundle cannot await anything before
 * that. So a thread makes the request while this one blocks.
 */
function register(baseUrl: string, extension: Extension): void {
  const refused = (reason: string) =>
    logToConsole({
      level: "WARN",
      message:
        "Lambda did not accept the extension, so deferred callbacks run before the response. Call withDefer() at the top level of the handler's file",
      reason,
    });
  try {
    const done = new Int32Array(new SharedArrayBuffer(4));
    const workerData = { url: `${baseUrl}/register`, done };
    // With the process's flags and NODE_OPTIONS, the thread would load any monitoring agent a second time.
    new Worker(REGISTER, { eval: true, workerData, execArgv: [], env: {} })
      .once("error", (error) => refused(summarize(error).message))
      .once("message", (reply: { id: string } | { refusal: string }) => {
        if ("refusal" in reply) return refused(reply.refusal);
        extension.gate = new FreezeGate(backgroundClock);
        void poll(`${baseUrl}/event/next`, reply.id, extension.gate);
      })
      .unref();
    Atomics.wait(done, 0, 0, REGISTER_WAIT_MS);
  } catch (error) {
    refused(summarize(error).message);
  }
}

/** Asking for the next event is what lets Lambda freeze. If this loop ended, every invocation would time out. */
async function poll(url: string, id: string, gate: FreezeGate): Promise<never> {
  const options = { agent: new Agent({ keepAlive: true }), headers: { "lambda-extension-identifier": id } };
  for (let failing = false; ; ) {
    try {
      // Not `fetch`: it gives up after 300 s, and the next event can be hours away.
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        get(url, options, resolve)
          .on("socket", (socket) => socket.unref())
          .on("error", reject);
      });
      const event = await json(response);
      if (response.statusCode !== 200) throw new Error(`HTTP ${response.statusCode}`);
      failing = false;
      await gate.pass(event as InvokeEvent);
    } catch (error) {
      const reason = summarize(error).message;
      if (!failing) logToConsole({ level: "WARN", message: "The Extensions API failed; asking again", reason });
      failing = true;
      await new Promise<void>((resolve) => backgroundClock.after(POLL_RETRY_MS, resolve));
    }
  }
}

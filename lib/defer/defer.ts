import { AsyncLocalStorage } from "node:async_hooks";
import { checkOptions } from "../support/check-options.js";
import { DebounceForError } from "../support/errors.js";
import { invalid, Name, OPTIONS } from "./options.js";
import { currentScope, type DeferredCallback, type DeferScope } from "./scope.js";

export interface DeferOptions {
  /** Of the callbacks with one name only the last runs, and `defer.forget` cancels it. Logs show the name. */
  name?: string;
  /** Runs the callback after a failure too. Default: false. */
  always?: boolean;
}

export interface Deferred {
  /** Runs the callback after a failure too. */
  always(): Deferred;
}

function scopeFor(caller: string): DeferScope {
  const scope = currentScope();
  if (scope) return scope;
  throw new DebounceForError(
    "NO_DEFER_SCOPE",
    `${caller} was called outside withDefer() and handle(), so nothing would run the callback. Wrap a Lambda handler as "export const handler = withDefer(async (event) => { … })", or a script's work as "await withDefer(main)()".`,
  );
}

/** Runs `callback` after the current response, job or command has succeeded. */
export function defer(callback: DeferredCallback, options: DeferOptions = {}): Deferred {
  if (typeof callback !== "function") {
    throw invalid("The callback of defer()", callback, "Pass a function, as in defer(() => track(event)).");
  }
  const { name, always = false } = checkOptions("defer()", OPTIONS.defer, options);

  const entry = { callback, name, always, inContext: AsyncLocalStorage.snapshot() };
  scopeFor("defer()").add(entry);
  const deferred: Deferred = {
    always() {
      entry.always = true;
      return deferred;
    },
  };
  return deferred;
}

/** Cancels the waiting callback of that name, if there is one. */
defer.forget = (name: string): void => {
  checkOptions("defer.forget()", Name, name);
  scopeFor("defer.forget()").forget(name);
};

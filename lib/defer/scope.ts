import { AsyncLocalStorage } from "node:async_hooks";
import { type Clock, endsWithin } from "../support/clock.js";
import { DebounceForError, loggable } from "../support/errors.js";
import { sharedState } from "../support/shared-state.js";
import { type Log, stamped } from "./log.js";

/** The signal aborts shortly before the time is up. */
export type DeferredCallback = (signal: AbortSignal) => unknown;

export interface Entry {
  callback: DeferredCallback;
  name: string | undefined;
  always: boolean;
  /** Restores the async context of the `defer` call, where loggers and tracers keep their state. */
  inContext: <T>(work: () => T) => T;
}

export interface DrainOptions {
  succeeded: boolean;
  /** Epoch milliseconds on `clock`, or `Infinity`. */
  deadlineMs: number;
  clock: Clock;
  log: Log;
}

/** How long before the deadline the signal aborts, so that a callback can clean up. */
const NOTICE_MS = 500;

const storage = () => sharedState("defer-scope", () => new AsyncLocalStorage<DeferScope>());
const label = (entry: Entry) => entry.name ?? (entry.callback.name || "(unnamed)");

export const currentScope = (): DeferScope | undefined => storage().getStore();

/** The deferred callbacks of one invocation, job run or command. */
export class DeferScope {
  /** In running order. An unnamed entry is its own key. */
  readonly #waiting = new Map<string | Entry, Entry>();
  /** Set once the scope has ended: it takes what a floating promise defers after that. */
  #late: ((entry: Entry) => void) | undefined;

  /** How many callbacks are waiting. */
  get size(): number {
    return this.#waiting.size;
  }

  get ended(): boolean {
    return this.#late !== undefined;
  }

  run<T>(work: () => T): T {
    return storage().run(this, work);
  }

  add(entry: Entry, key: string | Entry = entry.name ?? entry): void {
    if (this.#late) {
      // A microtask later, a chained `.always()` has had its say.
      queueMicrotask(() => this.#late?.(entry));
      return;
    }
    this.#waiting.delete(key);
    this.#waiting.set(key, entry);
  }

  forget(name: string): void {
    this.#waiting.delete(name);
  }

  /** Ends a nested scope: the callbacks that its outcome allows wait for the outer one, and keep their names apart. */
  handOver(outer: DeferScope, succeeded: boolean): void {
    this.#late = (entry) => {
      if (succeeded || entry.always) outer.add(entry, entry);
    };
    for (const entry of this.#waiting.values()) this.#late(entry);
    this.#waiting.clear();
  }

  /**
   * Runs the callbacks in order and ends the scope, so call it even when none is waiting. It never rejects, and
   * returns by the deadline even if a callback hangs.
   */
  async drain(options: DrainOptions): Promise<void> {
    const { succeeded, deadlineMs, clock } = options;
    const log = stamped(options.log, clock);
    const allowed = (entry: Entry) => succeeded || entry.always;
    const controller = new AbortController();
    const leftMs = deadlineMs - clock.now();
    const abortAtMs = Number.isFinite(leftMs) ? deadlineMs - Math.min(NOTICE_MS, leftMs / 4) : deadlineMs;
    const notRun: string[] = [];

    // A Map's iterator also visits what a callback adds on the way.
    for (const [key, entry] of this.#waiting) {
      this.#waiting.delete(key);
      if (!allowed(entry)) continue;
      if (controller.signal.aborted || clock.now() >= abortAtMs) {
        notRun.push(label(entry));
      } else if (deadlineMs === Infinity) {
        await this.#call(entry, controller.signal, log);
      } else {
        const work = this.#call(entry, controller.signal, log);
        if (await endsWithin(clock, Math.max(0, abortAtMs - clock.now()), work)) continue;
        controller.abort(new DebounceForError("TIMEOUT", "The time for deferred work is nearly up."));
        if (await endsWithin(clock, Math.max(0, deadlineMs - clock.now()), work)) continue;
        log({
          level: "ERROR",
          message: "A deferred callback had not finished by the deadline",
          callback: label(entry),
        });
      }
    }
    if (notRun.length > 0) {
      const callbacks = notRun.slice(0, 50);
      log({ level: "ERROR", message: "No time was left for deferred callbacks", count: notRun.length, callbacks });
    }

    // Throwing at a floating promise would be an unhandled rejection, which ends some other invocation.
    this.#late = (entry) => {
      if (!allowed(entry)) return;
      log({
        level: "WARN",
        message:
          "defer() was called after its handler ended, so the callback starts now and may be frozen. Await the code that calls it",
        callback: label(entry),
      });
      void this.#call(entry, controller.signal, log);
    };
  }

  async #call(entry: Entry, signal: AbortSignal, log: Log): Promise<void> {
    try {
      await entry.inContext(() => this.run(() => entry.callback(signal)));
    } catch (error) {
      log({ level: "ERROR", message: "A deferred callback failed", callback: label(entry), error: loggable(error) });
    }
  }
}

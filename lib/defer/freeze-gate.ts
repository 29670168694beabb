import type { Clock } from "../support/clock.js";

/** What the Extensions API says about an invocation. */
export interface InvokeEvent {
  requestId: string;
  deadlineMs: number;
}

/** One call of a wrapped handler. */
export interface Hold {
  /** Whether Lambda is sure to wait for `release` before it freezes the process. */
  isFirm(): boolean;
  /** The invocation's deadline, once its event has come. */
  deadlineMs(): number | undefined;
  release(): void;
}

/**
 * An extension cannot see the response, so it can only wait a while to learn whether a wrapped handler will be called.
 * That wait is billed, so it is short when the previous invocation called none.
 */
const LONG_WAIT_MS = 500;
const SHORT_WAIT_MS = 25;
/** The gate opens this long before the timeout, whatever still holds it. */
const LAST_MOMENT_MS = 100;

/**
 * Decides when Lambda may freeze. The runtime and the extension hear of an invocation over separate connections, so
 * the event can come before the handler starts, while it runs, or after it has ended.
 */
export class FreezeGate {
  readonly #clock: Clock;
  readonly #holds = new Set<Hold>();
  #current: { event: InvokeEvent; open: () => void; cancelTimer: () => void } | undefined;
  #heldId: string | undefined;
  #openedId: string | undefined;
  #waitMs = LONG_WAIT_MS;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves when the invocation may end. */
  pass(event: InvokeEvent): Promise<void> {
    return new Promise((open) => {
      this.#current = { event, open, cancelTimer: () => {} };
      if (this.#holds.size > 0) this.#openWithin(Infinity);
      else if (this.#heldId === event.requestId) this.#open();
      else {
        this.#openWithin(this.#waitMs);
        this.#waitMs = SHORT_WAIT_MS;
      }
    });
  }

  /** `requestId` is missing when the handler was called without Lambda's context. */
  hold(requestId: string | undefined): Hold {
    const hold: Hold = {
      isFirm: () => {
        const eventIsStillToCome = requestId !== undefined && requestId !== this.#openedId;
        return this.#holds.has(hold) && (this.#current !== undefined || eventIsStillToCome);
      },
      deadlineMs: () => this.#current?.event.deadlineMs,
      release: () => {
        if (this.#holds.delete(hold) && this.#holds.size === 0) this.#open();
      },
    };
    this.#holds.add(hold);
    this.#heldId = requestId;
    // A hold with no id may end before its event comes, and that event would then wait in vain.
    this.#waitMs = requestId === undefined ? SHORT_WAIT_MS : LONG_WAIT_MS;
    this.#openWithin(Infinity);
    return hold;
  }

  #openWithin(ms: number): void {
    if (!this.#current) return;
    const leftMs = this.#current.event.deadlineMs - LAST_MOMENT_MS - this.#clock.now();
    this.#current.cancelTimer();
    this.#current.cancelTimer = this.#clock.after(Math.max(0, Math.min(ms, leftMs)), () => this.#open());
  }

  #open(): void {
    if (!this.#current) return;
    const { event, open, cancelTimer } = this.#current;
    cancelTimer();
    this.#current = undefined;
    this.#holds.clear();
    // A retry of an asynchronous invocation comes with the same id.
    this.#heldId = undefined;
    this.#openedId = event.requestId;
    open();
  }
}

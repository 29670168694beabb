import { FORMAT } from "../format/rows.js";
import { tokenTtlMs } from "../job/settings.js";
import { decide, hasMark, phaseOf, runnableAtMs, trustedMark, type WaitingHead } from "../policies/head.js";
import { delaySeconds } from "../policies/timing.js";
import type { DebouncePolicy } from "./options.js";

/** Named as in the test app's `usage()`. */
export interface Requests {
  messagesSent: number;
  tableReads: number;
  tableWrites: number;
}

/** A run that starts at `atMs`, for the events from number `first` up to, but without, number `end`. */
export type OnRun = (atMs: number, first: number, end: number) => void;

/**
 * The protocol for one key at a time, with the row and the queue in memory. The decisions are the policies' own;
 * this stands in for the requests around them, which take no time and never fail.
 */
export class Simulation {
  readonly requests: Requests = { messagesSent: 0, tableReads: 0, tableWrites: 0 };
  readonly #policy: DebouncePolicy;
  /** In the order of arrival. There are never more than a few. */
  readonly #timers: { id: string; atMs: number }[] = [];
  #head: WaitingHead | undefined;
  #published = 0;
  #handled = 0;

  constructor(policy: DebouncePolicy) {
    this.#policy = policy;
  }

  /** `timesMs` must be in order. A timer goes before an event of the same millisecond. */
  replayKey(timesMs: Float64Array, onRun: OnRun): void {
    this.#published = 0;
    this.#handled = 0;
    for (const atMs of timesMs) {
      this.#deliverUntil(atMs, onRun);
      this.#publish(atMs);
    }
    this.#deliverUntil(Number.POSITIVE_INFINITY, onRun);
  }

  #publish(nowMs: number): void {
    const token = String(this.#published++);
    this.#head ??= { pk: "", sk: "", format: FORMAT, token, round: token, firstAtMs: nowMs, lastAtMs: nowMs };
    const head = this.#head;
    head.lastAtMs = nowMs;
    this.requests.tableWrites++;
    // Each publish comes from a new process, which remembers no timer: only a mark spares it the send.
    if (trustedMark(head, nowMs) !== undefined) return;
    if (hasMark(head)) {
      // The mark has expired, and a write starts a new phase.
      head.turn = token;
      this.requests.tableWrites++;
    }
    this.#sendTimer(head, token, nowMs);
  }

  #deliverUntil(untilMs: number, onRun: OnRun): void {
    for (let timer = this.#timers[0]; timer && timer.atMs <= untilMs; timer = this.#timers[0]) {
      this.#timers.shift();
      this.requests.tableReads++;
      const decision = decide(this.#policy, this.#head, timer, timer.atMs);
      if (decision.type === "wait") {
        this.#sendTimer(decision.head, timer.id, timer.atMs);
      } else if (decision.type === "run") {
        // The claim, and the write that settles the row.
        this.requests.tableWrites += 2;
        this.#head = undefined;
        onRun(timer.atMs, this.#handled, this.#published);
        this.#handled = this.#published;
      }
    }
  }

  #sendTimer(head: WaitingHead, id: string, nowMs: number): void {
    const atMs = nowMs + 1000 * delaySeconds(runnableAtMs(this.#policy, head), nowMs);
    this.#timers.splice(this.#timers.findLastIndex((timer) => timer.atMs <= atMs) + 1, 0, { id, atMs });
    this.requests.messagesSent++;
    if (id === head.round || hasMark(head)) return;
    head.mark = id;
    head.markPhase = phaseOf(head);
    head.markUntilMs = nowMs + tokenTtlMs(this.#policy);
    this.requests.tableWrites++;
  }
}

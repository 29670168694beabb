import { FORMAT, type WaitingHead } from "../format/rows.js";
import { PAUSE_LAG_MS } from "../job/limits.js";
import { rulesOf } from "../policies/index.js";
import type { Rules } from "../policies/rules.js";
import { decide, decidePublisherTimer, type Send } from "../protocol/decide.js";
import { stateOf } from "../protocol/state.js";
import { delaySeconds, recordOf } from "../protocol/timer-record.js";
import type { DebouncePolicy } from "./options.js";

/** Named as in the test app's `usage()`. */
export interface Requests {
  messagesSent: number;
  tableReads: number;
  tableWrites: number;
}

/** A run that starts at `atMs`, for the events from number `first` up to, but without, number `end`. */
export type OnRun = (atMs: number, first: number, end: number) => void;

interface Timer {
  type: "timer";
  id: string;
  firesAtMs: number;
}

/**
 * The protocol for one key at a time, with the head and the queue in memory. The decisions are the engine's own. This
 * class stands in for the requests that carry them out, which here take no time and never fail.
 */
export class Simulation {
  readonly requests: Requests = { messagesSent: 0, tableReads: 0, tableWrites: 0 };
  readonly #rules: Rules;
  /** In the order in which they fire. There are never more than a few. */
  readonly #timers: Timer[] = [];
  #head: WaitingHead | undefined;
  #quietAtMs: number | undefined;
  #published = 0;
  #handled = 0;
  /** What a consumer remembers. Each key has its own, so that no result depends on the order of the keys. */
  #unpausedUntilMs = 0;

  constructor(policy: DebouncePolicy) {
    this.#rules = rulesOf({ policy });
  }

  /** `timesMs` must be in order. A timer goes before an event of the same millisecond. */
  replayKey(timesMs: Float64Array, onRun: OnRun): void {
    this.#published = 0;
    this.#handled = 0;
    this.#quietAtMs = undefined;
    this.#unpausedUntilMs = Number.NEGATIVE_INFINITY;
    for (const atMs of timesMs) {
      this.#deliverUntil(atMs, onRun);
      this.#publish(atMs);
    }
    this.#deliverUntil(Number.POSITIVE_INFINITY, onRun);
  }

  #publish(nowMs: number): void {
    const token = String(this.#published++);
    const quietAtMs = this.#quietAtMs;
    this.#head ??= {
      pk: "",
      sk: "",
      format: FORMAT,
      token,
      openedBy: token,
      firstAtMs: nowMs,
      lastAtMs: nowMs,
      quietAtMs,
    };
    this.#head.token = token;
    this.#head.lastAtMs = nowMs;
    this.requests.tableWrites++;
    // Each publish is taken to come from a new process, which remembers no timer of its own.
    const send = decidePublisherTimer(stateOf(this.#rules, this.#head, nowMs), token, nowMs);
    if (send) this.#send(token, send, nowMs);
  }

  #deliverUntil(untilMs: number, onRun: OnRun): void {
    for (let timer = this.#timers[0]; timer && timer.firesAtMs <= untilMs; timer = this.#timers[0]) {
      this.#timers.shift();
      this.requests.tableReads++;
      const nowMs = timer.firesAtMs;
      const state = stateOf(this.#rules, this.#head, nowMs);
      // Scheduled runs are not modelled, so a wait of over an hour is counted as a timer every 15 minutes.
      const decision = decide(state, timer, { nowMs, canRunHere: true, canSchedule: false });
      if (decision.type === "claim") this.#run(decision.head, nowMs, onRun);
      if (decision.type === "resend") this.#send(timer.id, decision, nowMs);
    }
  }

  #run(head: WaitingHead, nowMs: number, onRun: OnRun): void {
    // The claim, and the write that settles the head.
    this.requests.tableWrites += 2;
    if (nowMs >= this.#unpausedUntilMs) {
      this.requests.tableReads++;
      this.#unpausedUntilMs = nowMs + PAUSE_LAG_MS;
    }
    this.#quietAtMs = this.#rules.quietAtMs?.(head, nowMs);
    this.#head = undefined;
    onRun(nowMs, this.#handled, this.#published);
    this.#handled = this.#published;
  }

  #send(id: string, { head, atMs, forgetsRecord, records }: Send, nowMs: number): void {
    if (forgetsRecord) {
      head.epoch = `${head.epoch}+`;
      this.requests.tableWrites++;
    }
    const timer: Timer = { type: "timer", id, firesAtMs: nowMs + 1000 * delaySeconds(atMs, nowMs) };
    this.#timers.splice(this.#timers.findLastIndex((other) => other.firesAtMs <= timer.firesAtMs) + 1, 0, timer);
    this.requests.messagesSent++;
    if (records) {
      Object.assign(head, recordOf(head, timer));
      this.requests.tableWrites++;
    }
  }
}

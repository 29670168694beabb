import { FORMAT, type WaitingHead } from "../format/rows.js";
import { PAUSE_LAG_MS } from "../job/limits.js";
import { rulesOf } from "../policies/index.js";
import type { Rules } from "../policies/rules.js";
import {
  delaySeconds,
  doubtAfter,
  givesWay,
  isLone,
  isRecorded,
  phaseOf,
  queuedTimerOf,
  reliableTimer,
  runnableAtMs,
  TIMER_GRACE_MS,
} from "../protocol/state.js";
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
  id: string;
  atMs: number;
  /** When its event alone would be due, if the row held nothing else. */
  loneDueAtMs?: number;
}

/**
 * The protocol for one key at a time, with the row and the queue in memory. The decisions are the engine's own;
 * this stands in for the requests around them, which take no time and never fail.
 */
export class Simulation {
  readonly requests: Requests = { messagesSent: 0, tableReads: 0, tableWrites: 0 };
  readonly #rules: Rules;
  /** In the order of arrival. There are never more than a few. */
  readonly #timers: Timer[] = [];
  #head: WaitingHead | undefined;
  #quietAtMs: number | undefined;
  #published = 0;
  #handled = 0;
  /** What a consumer remembers. Each key has its own, so that no result depends on the order of the keys. */
  #doubt = 0;
  #unpausedUntilMs = 0;

  constructor(policy: DebouncePolicy) {
    this.#rules = rulesOf({ policy });
  }

  /** `timesMs` must be in order. A timer goes before an event of the same millisecond. */
  replayKey(timesMs: Float64Array, onRun: OnRun): void {
    this.#published = 0;
    this.#handled = 0;
    this.#quietAtMs = undefined;
    this.#doubt = 0;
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
    const head = this.#head;
    head.token = token;
    head.lastAtMs = nowMs;
    this.requests.tableWrites++;
    // Each publish comes from a new process, which remembers no timer: only a recorded one spares it the send.
    if (reliableTimer(this.#rules, head, nowMs)) return;
    if (queuedTimerOf(head)) this.#forget(head);
    const loneDueAtMs = isLone(head) ? runnableAtMs(this.#rules, head) : undefined;
    this.#sendTimer(head, { id: token, loneDueAtMs }, nowMs, head.openedBy !== token);
  }

  #deliverUntil(untilMs: number, onRun: OnRun): void {
    for (let timer = this.#timers[0]; timer && timer.atMs <= untilMs; timer = this.#timers[0]) {
      this.#timers.shift();
      const head = this.#head;
      this.#look(head, timer);
      if (!head) continue;
      if (runnableAtMs(this.#rules, head) <= timer.atMs) this.#run(head, timer.atMs, onRun);
      else if (!givesWay(this.#rules, head, timer, timer.atMs)) {
        const queued = queuedTimerOf(head);
        if (queued && !isRecorded(timer, queued)) this.#forget(head);
        this.#sendTimer(head, { id: timer.id }, timer.atMs, queued !== undefined || head.openedBy !== timer.id);
      }
    }
  }

  /** A lone event's row is claimed unread. If that fails, it costs a write, and the next such rows are read first. */
  #look(head: WaitingHead | undefined, { id, atMs, loneDueAtMs }: Timer): void {
    const isStillLone = loneDueAtMs !== undefined && head?.token === id;
    const isBlind = this.#doubt === 0 && (loneDueAtMs ?? Number.POSITIVE_INFINITY) <= atMs;
    if (!isBlind || !isStillLone) this.requests.tableReads++;
    if (isBlind && !isStillLone) this.requests.tableWrites++;
    if (isBlind || (this.#doubt > 0 && loneDueAtMs !== undefined)) this.#doubt = doubtAfter(this.#doubt, isStillLone);
  }

  #run(head: WaitingHead, nowMs: number, onRun: OnRun): void {
    // The claim, and the write that settles the row.
    this.requests.tableWrites += 2;
    if (nowMs >= this.#unpausedUntilMs) {
      this.requests.tableReads++;
      this.#unpausedUntilMs = nowMs + PAUSE_LAG_MS;
    }
    this.#quietAtMs = this.#rules.quietAtMs?.(head);
    this.#head = undefined;
    onRun(nowMs, this.#handled, this.#published);
    this.#handled = this.#published;
  }

  #forget(head: WaitingHead): void {
    head.epoch = `${head.epoch}+`;
    this.requests.tableWrites++;
  }

  #sendTimer(head: WaitingHead, timer: Omit<Timer, "atMs">, nowMs: number, records: boolean): void {
    const atMs = nowMs + 1000 * delaySeconds(runnableAtMs(this.#rules, head), nowMs);
    // No spread: with a million keys, that takes hundreds of megabytes.
    const sent = { id: timer.id, loneDueAtMs: timer.loneDueAtMs, atMs };
    this.#timers.splice(this.#timers.findLastIndex((other) => other.atMs <= atMs) + 1, 0, sent);
    this.requests.messagesSent++;
    if (!records) return;
    head.queuedTimer = timer.id;
    head.queuedTimerPhase = phaseOf(head);
    head.queuedTimerUntilMs = atMs + TIMER_GRACE_MS;
    this.requests.tableWrites++;
  }
}

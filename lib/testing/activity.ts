import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";
import { endsWithin, systemClock } from "../support/clock.js";

interface Task {
  /** How many virtual sleeps it is in. */
  sleeps: number;
  /** It has kept us waiting too long, so time goes on without it. */
  isLeftBehind: boolean;
}

/** Knows when everything waits for virtual time, which is the only moment at which that may move. */
export class Activity {
  readonly #tasks = new Set<Task>();
  readonly #current = new AsyncLocalStorage<Task>();
  readonly #patienceMs: number;
  #requests = 0;
  #changed = () => {};

  constructor(patienceMs: number) {
    this.#patienceMs = patienceMs;
  }

  /** A call to a stand-in. */
  async request<T>(work: () => Promise<T>): Promise<T> {
    this.#requests++;
    try {
      return await work();
    } finally {
      this.#requests--;
      this.#changed();
    }
  }

  /** The user's code, which may be doing real I/O of its own. */
  async task<T>(work: () => Promise<T>): Promise<T> {
    const task = { sleeps: 0, isLeftBehind: false };
    this.#tasks.add(task);
    try {
      return await this.#current.run(task, work);
    } finally {
      this.#tasks.delete(task);
      this.#changed();
    }
  }

  /** The calling task waits for virtual time until `waking` settles. */
  async sleep(waking: Promise<void>): Promise<void> {
    const task = this.#current.getStore() ?? { sleeps: 0, isLeftBehind: false };
    task.sleeps++;
    this.#changed();
    try {
      await waking;
    } finally {
      task.sleeps--;
      task.isLeftBehind = false;
    }
  }

  /** Gives tasks that were left behind another chance, since the test may have let them go on. */
  renewPatience(): void {
    for (const task of this.#tasks) task.isLeftBehind = false;
  }

  async idle(): Promise<void> {
    for (;;) {
      await setImmediate();
      const awake = [...this.#tasks].filter((task) => task.sleeps === 0 && !task.isLeftBehind);
      if (this.#requests === 0 && awake.length === 0) return;
      const change = new Promise<void>((resolve) => {
        this.#changed = resolve;
      });
      if (this.#requests > 0) await change;
      else if (!(await endsWithin(systemClock, this.#patienceMs, change))) {
        for (const task of awake) task.isLeftBehind = true;
      }
    }
  }

  close(): void {
    this.#current.disable();
  }
}

import type { ErrorSummary } from "../support/errors.js";

/** How many failed alike, with one of their errors as the example. */
export type Total<Facts = unknown> = Facts & { error?: Pick<ErrorSummary, "name" | "message">; count: number };

/** Counts failures by their error, and by any other facts. */
export class Totals<Facts> {
  readonly #groups = new Map<string, Total<Facts>>();

  add(facts: Facts, error: ErrorSummary | undefined, key = ""): void {
    // Messages that differ only in the key, an id or a time are one error. HTTP's statuses stay apart.
    const words = error?.message.split(/[^\p{L}\p{N}_-]+/u);
    const pattern = words?.map((word) => (word === key || /^(?![45]\d\d$).*\d/.test(word) ? "" : word));
    const id = JSON.stringify([facts, error?.name, pattern]);
    const example = error && { error: { name: error.name, message: error.message } };
    const group = this.#groups.get(id) ?? { ...facts, ...example, count: 0 };
    group.count++;
    this.#groups.set(id, group);
  }

  /** The largest first. */
  get all(): Total<Facts>[] {
    return [...this.#groups.values()].sort((a, b) => b.count - a.count);
  }
}

import { COUNTER_METRICS, type Counters } from "../format/metric-names.js";

/** Sums the metrics in log lines, as CloudWatch would. */
export class CounterBoard {
  readonly #byJob = new Map<string, Counters>();

  /** Returns whether the line held metrics. */
  add(entry: Record<string, unknown>): boolean {
    if (!("_aws" in entry)) return false;
    const counters = this.of(String(entry.job));
    for (const [counter, metric] of Object.entries(COUNTER_METRICS)) {
      counters[counter as keyof Counters] += Number(entry[metric] ?? 0);
    }
    this.#byJob.set(String(entry.job), counters);
    return true;
  }

  of(job: string): Counters {
    const none = { published: 0, debounced: 0, duplicates: 0, succeeded: 0, retried: 0, deadLettered: 0 };
    return { ...none, ...this.#byJob.get(job) };
  }
}

/** Metrics have two dimensions: `service`, which is the app's name, and `job`. */
export const METRIC_NAMESPACE = "DebounceFor";

export const COUNTER_METRICS = {
  published: "Published",
  debounced: "Debounced",
  duplicates: "Duplicates",
  succeeded: "Succeeded",
  retried: "Retried",
  deadLettered: "DeadLettered",
} as const;

/** Milliseconds from when a run was due to its start. It has one sample for each call of the handler. */
export const LATENESS_METRIC = "Lateness";

/** All in events. Once nothing waits, `published` = `debounced` + `duplicates` + `succeeded` + `deadLettered`. */
export type Counters = Record<keyof typeof COUNTER_METRICS, number>;

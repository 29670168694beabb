// The first table: every policy, as the options that choose it.
const key = (event) => event.key;
const window = "20s";

export const POLICIES = {
  none: { key },
  withoutOverlapping: { key, withoutOverlapping: true },
  debounce: { key, debounce: { window } },
  "unique until started": { key, unique: { until: "started" } },
  "unique until finished": { key, unique: { until: "finished" } },
  "unique until expired": { key, unique: { until: "expired", for: "12s" } },
  "keyed batch": { key, batch: { window, maxSize: 10, keep: "last" } },
  "keep-all batch": { batch: { window, maxSize: 10, keep: "all" } },
};

export const ALL = Object.keys(POLICIES);
export const BATCHES = ALL.filter((name) => POLICIES[name].batch);
export const UNIQUES = ALL.filter((name) => POLICIES[name].unique);
export const WINDOWED = ["debounce", ...BATCHES];
export const allBut = (policies) => ALL.filter((name) => !policies.includes(name));

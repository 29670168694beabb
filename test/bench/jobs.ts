import { defineJob } from "../../lib/index.js";

export interface Edit {
  id: string;
  /** Rises through a workload, so that the event that ran can be checked. */
  serial: number;
  text: string;
}

export const WINDOW_SECONDS = 30;

const common = { name: "reindex-product", key: (edit: Edit) => edit.id };
const window = `${WINDOW_SECONDS}s` as const;

export const JOBS = {
  debounce: defineJob({ ...common, debounce: { window } }),
  batch: defineJob({ ...common, batch: { window, maxSize: 100 } }),
  // Too high to be reached: the question is what passing the limit costs.
  rateLimit: defineJob({ ...common, debounce: { window }, rateLimit: { limit: 10_000, per: "1m" } }),
};

import "./peers.js";

export type { AppAlarms, JobAlarms, QueueAlarms } from "./alarms.js";
export { DebounceFor } from "./debounce-for.js";
export type { JobResources } from "./job-resources.js";
export type { ConsumerProps, DebounceForProps, FunctionOptions, ProducerProps, Publisher } from "./props.js";

export { type ConsumerHandler, type HandleOptions, handle } from "./handle.js";
export type { BatchRun, Run } from "./run.js";
export { handleWithTarget, type TargetOptions } from "./target.js";

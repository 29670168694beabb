export { type ConsumerHandler, handle } from "./handle.js";
export type { FailedForGood, HandleOptions } from "./invocation.js";
export type { BatchRun, LambdaContext, Run } from "./run.js";
export { handleWithTarget, type TargetOptions } from "./target.js";

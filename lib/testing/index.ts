export type { Counters } from "../format/metric-names.js";
export type { Usage } from "./meter.js";
export { startTestApp, type TestApp, type TestAppOptions, type TestDeadLetter } from "./test-app.js";

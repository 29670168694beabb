// Every event runs as soon as it can.
import { onArrival, type Rules } from "./rules.js";

/** Side by side. */
export const EACH: Rules = { layout: "event", keeps: "every", due: onArrival };
/** One after another for each key. */
export const SERIAL: Rules = { layout: "list", keeps: "every", due: onArrival };

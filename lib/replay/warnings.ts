import { quote } from "../support/errors.js";
import { count } from "./format.js";
import type { EventLog } from "./log/collector.js";
import { bare } from "./log/columns.js";
import type { DebouncePolicy } from "./options.js";

/** With fewer events, round times and keys that never repeat can be chance or an example. */
const ENOUGH_EVENTS = 20;
const HOUR_MS = 3_600_000;
const INSIGHTS_ROW_LIMIT = 10_000;

export function warningsOf({ timesMs, keys, files, skipped }: EventLog, policies: DebouncePolicy[]): string[] {
  const events = timesMs.length;
  const shortestMs = Math.min(...policies.map(({ windowMs }) => windowMs));
  const isRoundedTo = (unitMs: number) =>
    events >= ENOUGH_EVENTS && shortestMs < 5 * unitMs && timesMs.every((atMs) => atMs % unitMs === 0);
  const unit = isRoundedTo(60_000) ? "minute" : isRoundedTo(1000) && "second";
  const keyColumns = new Map(
    files.map(({ columns: { key } }) => [bare(key ?? ""), key === null ? "none" : quote(key)]),
  );

  return [
    skipped && `Bad rows left out: ${count(skipped.rows)}. The first: ${skipped.first}`,
    unit &&
      `Every time is a whole ${unit}, so the figures for windows under 5 ${unit}s are rough. ` +
        "A spreadsheet cuts times short when it saves them.",
    events >= ENOUGH_EVENTS &&
      keys.length === events &&
      "No key comes twice, so no window can save a run. Check that the key names what changed, and not the event.",
    policies.some(({ windowMs }) => windowMs > HOUR_MS) &&
      "The cost of a window of over an hour is rough: it counts a timer every 15 minutes, and so long a wait needs fewer.",
    keyColumns.size > 1 &&
      `The files have their keys in different columns: ${[...keyColumns.values()].join(", ")}. Check that these name the same thing.`,
    files.some(({ events, columns }) => events === INSIGHTS_ROW_LIMIT && columns.time === "@timestamp") &&
      "A file has exactly 10,000 events, the default limit of a Logs Insights query. Some may be missing.",
  ].filter((warning) => typeof warning === "string");
}

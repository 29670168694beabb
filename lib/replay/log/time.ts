import { quote } from "../../support/errors.js";
import type { ReplayOptions } from "../options.js";
import { BadRow } from "./bad-row.js";

type TimeOptions = Pick<ReplayOptions, "dateOrder" | "timeUnit">;

/** A comma is a decimal mark only after more digits than a thousands separator follows. */
const NUMBER = /^(?:\d+(?:\.\d+)?|\d{4,},\d+)$/;
const DATE_AND_TIME =
  /^(.{5,29}?\d)(?:T|,? +| @ |:)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s?([AP]M)? ?(?:Z|UTC|GMT)?(?:([+-])(\d\d)(?::?(\d\d))?)?$/i;
const YEAR_FIRST = /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$/;
const YEAR_LAST = /^(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)$/;
const MONTH_NAMED = /^(?:[a-z]+,? )?(?:(\d\d?)[-/ ]([a-z]{3,})|([a-z]{3,}) (\d\d?)),?[-/ ](\d{4})$/i;
const MONTHS = "january february march april may june july august september october november december".split(" ");

const CENTURY = { fromMs: Date.UTC(2000, 0), toMs: Date.UTC(2100, 0) };
/** The same century, as a spreadsheet counts it. */
const SPREADSHEET_DAYS = { from: 36_526, to: 73_051 };
/** Seconds down to nanoseconds. No number falls within the century in two of them. */
const UNITS_PER_SECOND = [1, 1e3, 1e6, 1e9];

/** Returns a function that gives whole epoch milliseconds. `Date.parse` will not do: it guesses, and in local time. */
export function timeReader(options: TimeOptions): (value: unknown) => number {
  let last = { date: "", ms: 0 };
  return (value) => {
    if (value instanceof Date && !Number.isNaN(value.getTime())) return value.getTime();
    if (typeof value === "number") return fromNumber(value, value, options);
    const text = typeof value === "string" ? value.trim() : "";
    if (NUMBER.test(text)) return fromNumber(Number(text.replace(",", ".")), text, options);

    const match = DATE_AND_TIME.exec(text);
    if (!match) throw unreadable(value);
    const [, date = "", hour, minute, second = 0, fraction = "", half, sign, zoneHours = 0, zoneMinutes = 0] = match;
    if (date !== last.date) last = { date, ms: midnightMs(date, text, options) };
    if (Number(hour) > (half ? 12 : 23) || Number(minute) > 59 || Number(second) > 60) throw impossible(text);
    if (Number(zoneHours) > 14 || Number(zoneMinutes) > 59) throw impossible(text);

    const hours = half ? (Number(hour) % 12) + (half.toUpperCase() === "PM" ? 12 : 0) : Number(hour);
    const offset = (sign === "-" ? -1 : 1) * (60 * Number(zoneHours) + Number(zoneMinutes));
    const seconds = 60 * (60 * hours + Number(minute) - offset) + Number(second);
    return last.ms + 1000 * seconds + Number(fraction.slice(0, 3).padEnd(3, "0"));
  };
}

function fromNumber(number: number, written: unknown, { timeUnit }: TimeOptions): number {
  for (const perSecond of timeUnit ? [timeUnit === "s" ? 1 : 1000] : UNITS_PER_SECOND) {
    const ms = Math.round(number * (1000 / perSecond));
    if (ms >= (timeUnit ? 0 : CENTURY.fromMs) && ms < CENTURY.toMs) return ms;
  }
  const problem = `the time ${quote(written)} is`;
  if (timeUnit) throw new BadRow(`${problem} out of range for the unit "${timeUnit}". Check --time-unit.`);
  const mend =
    number > SPREADSHEET_DAYS.from && number < SPREADSHEET_DAYS.to
      ? "If it is a spreadsheet's day number, format the column as yyyy-mm-dd hh:mm:ss.000 and save again."
      : "If it counts from the start of a recording, add --time-unit s or --time-unit ms.";
  throw new BadRow(`${problem} not an epoch time in this century. ${mend}`);
}

function midnightMs(date: string, text: string, options: TimeOptions): number {
  const [year = 0, month = 0, day = 0] = partsOf(date, text, options);
  const midnight = new Date(Date.UTC(year, month - 1, day));
  if (midnight.getUTCMonth() !== month - 1 || midnight.getUTCDate() !== day) throw impossible(text);
  // Programs write the year 1 or 1970 for a time that was never set.
  if (year <= 1970) throw new BadRow(`the time ${quote(text)} is before 1971. Mend or remove the row.`);
  return midnight.getTime();
}

/** Year, month and day. */
function partsOf(date: string, text: string, { dateOrder }: TimeOptions): number[] {
  const yearFirst = YEAR_FIRST.exec(date);
  if (yearFirst) return yearFirst.slice(1).map(Number);

  const named = MONTH_NAMED.exec(date);
  if (named) {
    const name = String(named[2] ?? named[3]).toLowerCase();
    return [Number(named[5]), 1 + MONTHS.findIndex((month) => month.startsWith(name)), Number(named[1] ?? named[4])];
  }

  const [, first, separator, second, year] = YEAR_LAST.exec(date) ?? [];
  if (year === undefined) throw unreadable(text);
  const [a, b] = [Number(first), Number(second)];
  // With two digits for the year, that could come first too.
  const evident = year.length === 2 ? undefined : separator === "." || a > 12 || a === b ? "dmy" : b > 12 && "mdy";
  const order = dateOrder ?? evident;
  if (!order) throw new AmbiguousDate(text);
  return [Number(year.padStart(4, "20")), ...(order === "dmy" ? [b, a] : [a, b])];
}

/** Not a row to skip: that would leave out the first twelve days of every month. */
export class AmbiguousDate extends BadRow {
  constructor(text: string) {
    super(
      `the date in ${quote(text)} is ambiguous. Add --date-order dmy if the day comes first, or --date-order mdy if the month does.`,
    );
  }
}

function impossible(text: string): BadRow {
  return new BadRow(`the time ${quote(text)} does not exist. Mend the row, or check the order of day and month.`);
}

function unreadable(value: unknown): BadRow {
  if (value === undefined || value === null || value === "") return new BadRow("it has no time. Mend or remove it.");
  if (typeof value === "string" && /^\d[.,]\d+E\+\d+$/i.test(value)) {
    return new BadRow(`a spreadsheet has rounded the time to ${quote(value)}. Use the file as it was first exported.`);
  }
  return new BadRow(
    `${quote(value)} is not a date with a time of day. Write it as 2026-03-14T09:26:53.589Z or as an epoch time, or name another column with --time.`,
  );
}

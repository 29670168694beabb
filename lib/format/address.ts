import { createHash } from "node:crypto";

export interface TableKey {
  pk: string;
  sk: string;
}

/** The row that a timer watches. */
export interface Address {
  job: string;
  keyId: string;
  /** `"key"` holds a key's newest event, `"set"` heads a set of item rows, and `"event#…"` holds one event. */
  row: string;
}

export const KEY_ROW = "key";
export const SET_ROW = "set";
export const EVENT_PREFIX = "event#";
export const ITEM_PREFIX = "item#";
/** What is remembered of a batch item after it has run. */
export const PAST_PREFIX = "past#";
export const PARKED_PREFIX = "run#";
/** Sorts after every character of a sort key. */
export const LAST = "~";

// Every partition key starts with one of these, so that IAM can scope access with dynamodb:LeadingKeys.
export const jobPrefix = (job: string): string => `${job}#job#`;
export const lockPrefix = (lock: string): string => `${lock}#lock#`;
export const ratePrefix = (job: string, { bucket }: { bucket?: string }): string =>
  bucket === undefined ? `${job}#rate#` : `${bucket}#bucket#`;

/** A key as it stands in the table: itself where that is safe and short, so that people can find it, else a hash. */
export function keyIdOf(key: string): string {
  return Buffer.byteLength(key) <= 200 && !/\p{Surrogate}/u.test(key) ? `=${key}` : `~${hash(key)}`;
}

/** The key, unless only its hash was kept. */
export function keyOf(keyId: string): string | undefined {
  return keyId.startsWith("=") ? keyId.slice(1) : undefined;
}

/** The key, or else its hash, for people to read. */
export const shownKey = (keyId: string): string => keyOf(keyId) ?? keyId;

/** Hashes UTF-16 code units, since UTF-8 would turn all lone surrogates into one character. */
export function hash(text: string): string {
  return createHash("sha256").update(text, "utf16le").digest("base64url").slice(0, 32);
}

export function tableKey({ job, keyId, row }: Address): TableKey {
  return { pk: jobPrefix(job) + keyId, sk: row };
}

/** Hashed, so that a consumer which goes round the set reaches every key however new ones arrive. */
export const batchItemRow = (key: string): string => ITEM_PREFIX + hash(key);
export const pastRow = (itemRow: string): string => PAST_PREFIX + itemRow.slice(ITEM_PREFIX.length);

let sequence = 0;

/** Sorts by time, and then in the order in which this process asked. */
export function placeAt(atMs: number): string {
  const sortable = (value: number) => Math.floor(value).toString(36).padStart(9, "0");
  return `${sortable(atMs)}.${sortable(sequence++)}`;
}

/** The row of an event in a list, which is served in the order of these times. */
export const listItemRow = (atMs: number, token: string): string => `${ITEM_PREFIX}${placeAt(atMs)}.${token}`;

/** The time that an item is listed under. The item of a batch's key has none. */
export function listedAtMs(itemRow: string): number | undefined {
  return itemRow.includes(".") ? Number.parseInt(itemRow.slice(ITEM_PREFIX.length), 36) : undefined;
}

/** A line is a set of parked runs. Its head is among its job's rows, under an id that no key has. */
export const lineAddress = (job: string, line: string): Address => ({ job, keyId: `!${line}`, row: SET_ROW });
export const lineOf = ({ keyId }: Address): string | undefined => (keyId.startsWith("!") ? keyId.slice(1) : undefined);

/** The runs of a job that is paused, and those that are due in over an hour. Other lines wait for limits. */
export const PAUSE_LINE = "pause";
export const CALENDAR_LINE = "calendar";

/** Apart from the line's rows, whose writes would throttle the reads of every consumer. */
export const pauseKey = (job: string): TableKey => ({ pk: `${jobPrefix(job)}?stop`, sk: "pause" });
export const holdKey = (job: string): TableKey => ({ ...pauseKey(job), sk: "hold" });
export const limitKey = (pk: string): TableKey => ({ pk, sk: "state" });

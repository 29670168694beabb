import { createHash } from "node:crypto";
import type { JobSettings, RateLimit } from "../job/settings.js";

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

// Every partition key starts with one of these, so that IAM can scope access with dynamodb:LeadingKeys.
export const jobPrefix = (job: string): string => `${job}#job#`;
export const lockPrefix = (lock: string): string => `${lock}#lock#`;
export const ratePrefix = (job: string, { bucket }: RateLimit): string =>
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

/** The row of an event in a key's line. Rows sort by when they are ready to run, and are served in that order. */
export function lineItemRow(readyAtMs: number, token: string): string {
  const sortable = (value: number) => Math.floor(value).toString(36).padStart(9, "0");
  return `${ITEM_PREFIX}${sortable(readyAtMs)}.${sortable(sequence++)}.${token}`;
}

export function lockKey(lock: string, keyId: string): TableKey {
  return { pk: lockPrefix(lock) + keyId, sk: "state" };
}

export function rateKey(job: JobSettings, limit: RateLimit, keyId: string): TableKey {
  return { pk: `${ratePrefix(job.name, limit)}${limit.perMs}#${limit.perKey ? keyId : "*"}`, sk: "state" };
}

// Which write removes which attribute of a head. A new attribute does not compile until it has a line here.
import type { FenceAttribute, Head } from "../format/rows.js";

/**
 * `publish`  A newer event has all its attempts and its own time. Its row has no TTL, since it holds the only copy.
 * `claim`    The burst ends, so that an event which comes during the run starts a new one.
 * `release`  A run ends, however it went.
 * `cancel`   The waiting event is dropped.
 * `settle`   Nothing waits any more.
 */
type Write = "publish" | "claim" | "release" | "cancel" | "settle";

export type HeadAttribute = Exclude<keyof Head, FenceAttribute>;

const CLEARED_BY: Record<HeadAttribute, Write[]> = {
  // The event.
  event: ["cancel", "settle"],
  count: ["settle"],
  lastAtMs: ["settle"],
  sentAtMs: ["settle"],
  hops: ["settle"],
  trace: ["settle"],
  tenantId: ["settle"],
  terms: ["settle"],
  windowMs: ["settle"],
  attempts: ["publish", "cancel", "settle"],
  lastError: ["publish", "cancel", "settle"],
  started: ["publish", "settle"],

  // The burst, and what it waits for.
  openedBy: ["claim", "cancel", "settle"],
  firstAtMs: ["claim", "cancel", "settle"],
  hasBurstEnded: ["claim", "cancel", "settle"],
  dueAtMs: ["publish", "claim", "cancel", "settle"],
  // The claim of a serial set leaves this one, until a run leaves no item that is ready.
  dueSinceMs: ["claim", "cancel", "settle"],
  hasComeDue: ["claim", "cancel", "settle"],
  // A claim removes this one only if it has read it, so that the run can put it back.
  runByMs: ["cancel", "settle"],
  heldUntilMs: ["claim", "release", "cancel", "settle"],
  heldBy: ["claim", "release", "cancel", "settle"],
  parking: ["claim", "cancel", "settle"],
  position: ["release", "settle"],

  // The recorded timer. A claim need not remove it, since a claim starts a new phase.
  queuedTimer: ["settle"],
  queuedTimerResentAtMs: ["settle"],
  queuedTimerPhase: ["settle"],
  queuedTimerUntilMs: ["settle"],

  // The run under way.
  lease: ["release"],
  leaseUntilMs: ["release"],
  claimedToken: ["release", "cancel"],
  crashMarker: ["release"],
  // It outlasts the release, as the lease of a handler that hangs does.
  permitId: ["claim"],

  // What one run leaves for the next. A release sets these anew.
  crashed: ["settle"],
  failures: ["settle"],
  cursor: ["settle"],
  search: ["settle"],

  // What a settled head remembers until its TTL.
  pk: [],
  sk: [],
  format: [],
  ttl: ["publish"],
  token: [],
  epoch: [],
  ranTokens: [],
  fencedUntilMs: [],
  keepUntilMs: [],
  deadSentAtMs: [],
  lastOutcome: [],
  quietAtMs: [],
  uniqueUntilMs: ["cancel"],
  version: [],
  bigVersion: [],
  sqsAtMs: [],
  snsAtMs: [],
  eventbridgeAtMs: [],
  s3AtMs: [],
  dynamodbAtMs: [],
  outboxAtMs: [],
  webhookAtMs: [],
};

export const HEAD_ATTRIBUTES = Object.keys(CLEARED_BY) as HeadAttribute[];

/** The part of a change that removes what this write clears. */
export function clearedBy(write: Write): Partial<Head> {
  const names = HEAD_ATTRIBUTES.filter((name) => CLEARED_BY[name].includes(write));
  return Object.fromEntries(names.map((name) => [name, undefined]));
}

// What a rule may say of a case. A rule is a generator that yields one of these for each of its cases.

export const KEPT = { type: "kept" };

export const broken = (sentence) => ({ type: "broken", sentence });

/** The case is let off, and is counted under `reason`. Keep names and numbers out of it, so that the counts add up. */
export const excuse = (reason) => ({ type: "excused", reason });

export const POLICY_CHANGED = excuse("a deploy had changed its job's policy");
export const KEY_MOVED = excuse("a deploy had moved its key to another shard");
export const SHARD_CHANGED = excuse("a deploy had moved a key into or out of its shard");
export const PREVIOUS_RELEASE = excuse("release 0.2, which lacks this promise, had a hand in its key");
export const COPIED = excuse("a fault may have left a copy of the failed event");

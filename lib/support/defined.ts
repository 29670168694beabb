import assert from "node:assert";

/** Returns a value that the compiler cannot know to be there. `why` says why it must be. */
export function defined<T>(value: T | undefined, why: string): T {
  assert(value !== undefined, why);
  return value;
}

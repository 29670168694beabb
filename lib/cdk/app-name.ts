import { createHash } from "node:crypto";
import { Stack, Token } from "aws-cdk-lib";
import type { Construct } from "constructs";
import { DebounceForError, quote } from "../support/errors.js";

export const shortHash = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 8);

/** With the longest job name and suffix, 26 characters fill the 80 of a queue's name. `_` is kept for the suffixes. */
export function appName(construct: Construct, chosen: string | undefined): string {
  if (chosen === undefined) return defaultName(construct);
  if (typeof chosen === "string" && /^[A-Za-z0-9-]{1,26}$/.test(chosen)) return chosen;
  const received = Token.isUnresolved(chosen) ? "not known until deployment" : quote(chosen);
  throw new DebounceForError("INVALID_ARGUMENT", `name is ${received}. Use 1 to 26 letters, digits and -.`);
}

/** Any change to this replaces the queues of every deployed app. */
function defaultName(construct: Construct): string {
  let stack = Stack.of(construct);
  // A nested stack has no name until it is deployed.
  while (stack.nestedStackParent) stack = stack.nestedStackParent;
  if (Token.isUnresolved(stack.stackName)) {
    throw new DebounceForError("INVALID_ARGUMENT", "The stack's name is not known until deployment. Set name.");
  }
  const pathInStack = construct.node.path.slice(stack.node.path.length);
  return `${stack.stackName.slice(0, 17)}-${shortHash(stack.stackName + pathInStack)}`;
}

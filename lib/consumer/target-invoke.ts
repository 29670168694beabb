import { InvokeCommand, type LambdaClient } from "@aws-sdk/client-lambda";
import type { Runtime } from "../aws/runtime.js";
import { jsonOrText } from "../format/decode-message.js";
import { endsWithin, sleep } from "../support/clock.js";
import { DebounceForError, quote } from "../support/errors.js";

export interface Target {
  client: LambdaClient;
  functionName: string;
  /** By this long after its start, a call has ended in Lambda, whatever became of the reply. */
  callMs: number;
}

export type Invoked = { type: "returned"; value: unknown } | { type: "throttled"; retryAfterSeconds: number };

/** Invokes the target once. When this ends, by result or by error, the target is not running. */
export async function invokeTarget(
  { clock }: Runtime,
  { client, functionName, callMs }: Target,
  json: string,
  custom: Record<string, string>,
): Promise<Invoked> {
  const endMs = clock.now() + callMs;
  const command = new InvokeCommand({
    FunctionName: functionName,
    Payload: json,
    ClientContext: Buffer.from(JSON.stringify({ custom })).toString("base64"),
  });
  // Not the run's signal: giving up on the request would not stop the target.
  const controller = new AbortController();
  const sending = client.send(command, { abortSignal: controller.signal });
  if (!(await endsWithin(clock, callMs, sending))) {
    controller.abort();
    throw new DebounceForError("TIMEOUT", `The target ${quote(functionName)} did not answer within its timeout.`);
  }

  const reply = await sending.catch(async (error) => {
    const status = error?.$metadata?.httpStatusCode;
    if (status === 429) return { retryAfterSeconds: Number(error.retryAfterSeconds) || 0 };
    // Only a refusal shows that it never started. After any other failure it may be running, and the key stays held.
    if (!(status >= 400 && status < 500)) await sleep(clock, endMs - clock.now());
    throw error;
  });
  if ("retryAfterSeconds" in reply) return { type: "throttled", ...reply };

  const value = jsonOrText(Buffer.from(reply.Payload ?? []).toString());
  if (!reply.FunctionError) return { type: "returned", value };
  const { errorType = "Error", errorMessage = "The target failed. See its log.", stackTrace, trace } = Object(value);
  const stack = [`${errorType}: ${errorMessage}`, stackTrace ?? trace ?? []].flat().join("\n");
  throw Object.assign(new Error(String(errorMessage)), { name: String(errorType), stack });
}

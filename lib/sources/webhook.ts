import * as v from "valibot";
import type { WebhookSource } from "../job/define-source.js";
import type { WebhookRequest } from "../job/source-records.js";
import { invalidArgument, quote } from "../support/errors.js";
import { exactJsonOrText } from "./json.js";

export interface HttpReply {
  statusCode: number;
  headers: Record<string, string>;
  body: string;
}

/** The sender is told nothing of the app: the reasons are in the log and the rejected queue. */
export function httpReply(statusCode: number, message: string, headers = {}): HttpReply {
  return { statusCode, headers: { "content-type": "application/json", ...headers }, body: JSON.stringify({ message }) };
}

/** Returns the request if it is signed, with a copy that is fit to keep, or else the answer that turns it away. */
export async function admit(
  source: WebhookSource,
  event: unknown,
  readSecret: () => Promise<string>,
): Promise<{ request: WebhookRequest; event: unknown } | HttpReply> {
  const schema = v.object({
    requestContext: v.object({ http: v.object({ method: v.string() }) }),
    headers: v.record(v.string(), v.string()),
    body: v.nullish(v.string(), ""),
    isBase64Encoded: v.optional(v.boolean()),
  });
  const { success, output: http } = v.safeParse(schema, event) as v.SafeParseResult<typeof schema>;
  if (!success) return httpReply(400, "This is not the request of a function URL.");
  if (http.requestContext.http.method !== "POST") return httpReply(405, "Use POST.", { allow: "POST" });

  const bytes = Buffer.from(http.body, http.isBase64Encoded ? "base64" : "utf8");
  if (bytes.length > source.maxBytes) return httpReply(413, `The body is larger than ${source.maxBytes} bytes.`);

  const text = bytes.toString();
  const headers = Object.fromEntries(Object.entries(http.headers).map(([name, value]) => [name.toLowerCase(), value]));
  const secret = await readSecret();
  // Most libraries throw at a bad signature, and some put the body into their error.
  const result = await (async () => source.verify({ body: text, bytes, headers, secret }))().catch(() => false);
  if (result === false) return httpReply(401, "The signature is not valid.");
  if (result !== true) {
    const returned = result === undefined ? "nothing" : `a value of type ${typeof result}`;
    throw invalidArgument(`Source ${quote(source.name)}: verify returned ${returned}. Return true or false.`);
  }

  // Some senders prove themselves with the secret itself.
  const harmless = Object.entries(headers).filter(
    ([name, value]) => name !== "authorization" && name !== "cookie" && !value.includes(secret),
  );
  return {
    request: { body: exactJsonOrText(text), text, headers },
    event: { ...http, headers: Object.fromEntries(harmless) },
  };
}

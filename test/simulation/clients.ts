// Real SDK clients whose requests go to a function, with no socket, signature or retry.
import { localConfig } from "../../lib/local/dynamo-server.js";

/** An error as a service answers it. dynalite's have this shape too. */
export const refusal = (__type, message) => Object.assign(new Error(message), { body: { __type, message } });

/** `serve(action, request)` returns the reply's JSON, or throws a refusal. */
export function clientOf(Client, serve) {
  const decoder = new TextDecoder();
  const reply = (statusCode, json) => ({
    response: { statusCode, headers: {}, body: Buffer.from(JSON.stringify(json)) },
  });
  async function handle({ headers, body }) {
    const request = JSON.parse(typeof body === "string" ? body : decoder.decode(body));
    try {
      return reply(200, await serve(headers["x-amz-target"].split(".")[1], request));
    } catch (error) {
      if (!error.body) throw error;
      return reply(400, error.body);
    }
  }
  const client = new Client({
    ...localConfig("http://127.0.0.1"),
    md5: false,
    cacheMiddleware: true,
    requestHandler: { handle },
  });
  // These take most of a request's time, and nothing here reads what they add.
  for (const name of UNUSED_MIDDLEWARE) client.middlewareStack.remove(name);
  return client;
}

const UNUSED_MIDDLEWARE = [
  "retryMiddleware",
  "httpSigningMiddleware",
  "getUserAgentMiddleware",
  "loggerMiddleware",
  "recursionDetectionMiddleware",
  "hostHeaderMiddleware",
  "contentLengthMiddleware",
];

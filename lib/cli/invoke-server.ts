import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { ProducerHandler } from "../producer/create-producer.js";
import { summarize } from "../support/errors.js";

/** Answers Lambda's Invoke for one function, on loopback. */
export async function startInvokeServer(name: string, handler: ProducerHandler) {
  const server = createServer(async (request, response) => {
    const reply = (status: number, body: unknown, headers = {}) =>
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

    // Every SDK signs its requests, and a web page cannot send that header to another origin.
    if (request.url !== `/2015-03-31/functions/${name}/invocations` || !request.headers.authorization) {
      const message = `debounce-for dev only invokes the function ${name}.`;
      return reply(404, { message }, { "x-amzn-errortype": "ResourceNotFoundException" });
    }
    try {
      reply(200, await handler(await json(request)));
    } catch (error) {
      const { name: errorType, message: errorMessage } = summarize(error);
      reply(200, { errorType, errorMessage }, { "x-amz-function-error": "Unhandled" });
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { startTestApp } from "debounce-for/testing";
import { onTestFinished, vi } from "vitest";

export const START_MS = Date.UTC(2026, 0, 1);

/** A test app for one recipe, and the loopback services that its handler calls. */
export async function startRecipe(handler, now = START_MS) {
  // The handler's requests are real, so a busy machine must not make the clock move on without it.
  const app = await startTestApp([handler], { now, patience: "2m" });
  onTestFinished(async () => {
    await app.stop();
    vi.unstubAllEnvs();
  });

  /** Puts a server's URL in `variable`, and returns the requests that it gets, with their virtual times in seconds. */
  async function serve(variable, answer = () => {}) {
    const requests = [];
    const server = createServer(async (incoming, response) => {
      const { method, url, headers } = incoming;
      const request = { method, url, headers, text: await text(incoming), at: (app.now() - now) / 1000 };
      if (headers["content-type"] === "application/json" && request.text) request.json = JSON.parse(request.text);
      requests.push(request);
      const { status = 200, headers: replyHeaders, body = {} } = answer(request) ?? {};
      response.writeHead(status, replyHeaders).end(typeof body === "string" ? body : JSON.stringify(body));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close().closeAllConnections());
    vi.stubEnv(variable, `http://127.0.0.1:${server.address().port}`);
    return requests;
  }
  return { ...app, serve };
}

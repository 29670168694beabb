// A publisher may be a function with the CDK's defaults, which Lambda ends after 3 s.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { publish } from "debounce-for";
import { expect, onTestFinished, test, vi } from "vitest";
import { createRuntime, withRuntime } from "../../lib/aws/runtime.js";
import { createResources, environmentFor, startServers } from "../../lib/local/servers.js";
import { debounced } from "./fixtures/jobs.js";

const LAMBDAS_DEFAULT_MS = 3000;

test.each(["dynamoEndpoint", "sqsEndpoint"])("a request to %s that hangs is repeated in time", async (endpoint) => {
  const servers = await startServers();
  onTestFinished(servers.stop);
  const wiring = await createResources(servers, "shop", [debounced.settings]);

  const steps = [];
  let requests = 0;
  const proxy = createServer((incoming, reply) => {
    if (requests++ === 0) return void sleep(LAMBDAS_DEFAULT_MS).then(() => steps.push("timed out"));
    steps.push("repeated");
    const forward = (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.headers));
    incoming.pipe(request(servers[endpoint], { method: "POST", headers: incoming.headers }, forward));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close().closeAllConnections());

  const environment = environmentFor({ ...servers, [endpoint]: `http://127.0.0.1:${proxy.address().port}` }, wiring);
  for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const published = await withRuntime(createRuntime({ log() {} }), () => publish(debounced, { id: "a" }));
  expect([published.accepted, steps[0]]).toEqual([true, "repeated"]);
});

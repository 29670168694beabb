// Stands in for CloudFormation's DescribeStacks and Lambda's Invoke, on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const xml = (value) => value.replace(/[<&"]/g, (char) => `&#${char.charCodeAt(0)};`);
const MAX_INVOKE_BYTES = 6 * 1024 * 1024;

/** `stacks` holds outputs by stack name, and `functions` handlers by function name. */
export async function startControlPlane() {
  const plane = { stacks: {}, functions: {}, calls: [] };

  function describeStacks(name, reply) {
    if (!plane.stacks[name]) {
      const error = `<Code>ValidationError</Code><Message>Stack with id ${xml(name)} does not exist</Message>`;
      return reply.writeHead(400).end(`<ErrorResponse><Error>${error}</Error></ErrorResponse>`);
    }
    const outputs = plane.stacks[name].map(
      ({ OutputKey = "Key", OutputValue }) =>
        `<member><OutputKey>${OutputKey}</OutputKey><OutputValue>${xml(OutputValue)}</OutputValue></member>`,
    );
    const stacks = `<Stacks><member><Outputs>${outputs.join("")}</Outputs></member></Stacks>`;
    reply.end(
      `<DescribeStacksResponse><DescribeStacksResult>${stacks}</DescribeStacksResult></DescribeStacksResponse>`,
    );
  }

  async function invoke(name, body, reply) {
    if (Buffer.byteLength(body) > MAX_INVOKE_BYTES) return reply.writeHead(413).end("{}");
    try {
      reply.end(JSON.stringify(await plane.functions[name](JSON.parse(body))));
    } catch (error) {
      reply
        .writeHead(200, { "x-amz-function-error": "Unhandled" })
        .end(JSON.stringify({ errorMessage: error.message }));
    }
  }

  const server = createServer(async (request, reply) => {
    const body = await text(request);
    const [, caller, region] = /Credential=([^/]+)\/\d+\/([^/]+)/.exec(request.headers.authorization);
    const [, invoked] = /^\/2015-03-31\/functions\/(.+)\/invocations$/.exec(request.url) ?? [];
    const form = new URLSearchParams(body);
    const action = invoked ? "lambda:InvokeFunction" : `cloudformation:${form.get("Action")}`;
    const name = invoked ?? form.get("StackName");
    plane.calls.push({ action, name, caller, region });
    return invoked ? invoke(name, body, reply) : describeStacks(name, reply);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(plane, {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    stop: () => server.close().closeAllConnections(),
  });
}

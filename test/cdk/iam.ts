// No stand-in judges IAM. This records the calls that functions make, and judges them by their policies.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { queueArn, tableArn } from "./deployment.js";

const list = (value) => [value ?? []].flat();
const like = (pattern, text) =>
  new RegExp(
    `^${pattern
      .replace(/[.+^${}()|[\]\\]/g, "\\$&")
      .replaceAll("?", ".")
      .replaceAll("*", ".*")}$`,
    "s",
  ).test(text);

/** Knows only the part of IAM that the construct uses, and throws at anything else. */
export function allows(statements, { action, resource, keys = [], tags = {} }) {
  return statements.some(({ Effect, Action, Resource, Condition = {}, ...rest }) => {
    const { "ForAllValues:StringLike": forAll = {}, StringEquals = {}, ...others } = Condition;
    const { "dynamodb:LeadingKeys": prefixes = ["*"] } = forAll;
    if (Effect !== "Allow" || Object.keys({ ...rest, ...others }).length > 0) throw new Error("Unknown statement");
    return (
      list(Action).some((pattern) => like(pattern, action)) &&
      list(Resource).some((pattern) => like(pattern, resource)) &&
      keys.every((key) => list(prefixes).some((pattern) => like(pattern, key))) &&
      Object.entries(StringEquals).every(([name, value]) => tags[name.replace("aws:ResourceTag/", "")] === value)
    );
  });
}

/** What IAM would be asked about one request. */
function callsOf(target, body) {
  const [service, operation] = target.split(".");
  if (service === "AmazonSQS") {
    const queue = operation === "ListQueues" ? "*" : body.QueueUrl.split("/").at(-1);
    return [{ action: `sqs:${operation.replace(/Batch$/, "")}`, resource: queueArn(queue) }];
  }
  const call = (table, keys) => ({ action: `dynamodb:${operation}`, resource: tableArn(table), keys });
  if (operation === "BatchGetItem") {
    return Object.entries(body.RequestItems).map(([table, { Keys }]) =>
      call(
        table,
        Keys.map((key) => key.pk.S),
      ),
    );
  }
  if (operation === "Scan") return [call(body.TableName, [])];
  const pk = operation === "Query" ? body.ExpressionAttributeValues[":pk"] : (body.Key ?? body.Item).pk;
  return [call(body.TableName, [pk.S])];
}

/** A proxy in front of DynamoDB's and SQS's stand-ins. A call's `caller` is the access key that signed it. */
export async function startRecorder({ dynamoEndpoint, sqsEndpoint }) {
  const calls = [];
  let previous = Promise.resolve();
  const server = createServer(async (incoming, reply) => {
    const { method, headers } = incoming;
    const body = await buffer(incoming);
    const caller = /Credential=([^/]+)/.exec(headers.authorization)[1];
    const target = headers["x-amz-target"];
    calls.push(...callsOf(target, JSON.parse(body)).map((call) => ({ caller, ...call })));

    const forward = async () => {
      const upstream = request(target.startsWith("AmazonSQS") ? sqsEndpoint : dynamoEndpoint, { method, headers });
      const [answer] = await once(upstream.end(body), "response");
      reply.writeHead(answer.statusCode, answer.headers).end(await buffer(answer));
    };
    // One at a time, because moto loses updates that race.
    previous = previous.then(forward).catch(() => reply.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    calls,
    endpoint: `http://127.0.0.1:${server.address().port}`,
    stop: () => server.close().closeAllConnections(),
  };
}

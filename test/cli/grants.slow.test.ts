import { expect, onTestFinished, test } from "vitest";
import { POLICIES, servers } from "../admin/rig.js";
import { allows, startRecorder } from "../cdk/iam.js";
import { deployed, logicalId, newApp, newFunction, newStack } from "../cdk/stack.js";
import { deploy, environment, plane, project } from "./stack.js";

test("from a real template's output, the commands use each action of grantOperate and no other", async () => {
  const app = await deploy({ ...POLICIES.batch, withoutOverlapping: { lock: "index" } });
  const stack = newStack(app.name);
  const construct = newApp(stack, { name: app.name }, app.jobs);
  const operator = newFunction(stack);
  construct.grantOperate(operator);
  const physicalIds = { [logicalId(construct.table)]: app.wiring.table, [logicalId(construct.producer)]: app.name };
  const { outputs, fn } = deployed(stack, { physicalIds });
  // The local server knows its queues by URLs of its own.
  plane.stacks[app.name] = outputs.map(({ OutputValue }) => ({
    OutputValue: OutputValue.replace(/https:[^"]+/, app.wiring.queuePrefix),
  }));
  const recorder = await startRecorder(servers);
  onTestFinished(recorder.stop);
  const env = {
    ...environment(),
    AWS_ENDPOINT_URL_DYNAMODB: recorder.endpoint,
    AWS_ENDPOINT_URL_SQS: recorder.endpoint,
  };

  await app.kill({ id: "dead", n: 1 });
  // Overdue, so that the lock is looked at.
  await app.newProcess({ aheadMs: -600_000 }).publish({ id: "late", n: 2 });
  const stages = [
    ["status", "inspect job0 --payloads", "dead", "repair"],
    ["flush job0 late", "redrive job0", 'publish job0 {"id":"new"}'],
    ["cancel job0 late"],
  ];
  for (const commands of stages) {
    const results = await Promise.all(
      commands.map((line) => project.run([...line.split(" "), "--stack", app.name], env)),
    );
    expect(results).toMatchObject(commands.map(() => ({ code: 0, stderr: "" })));
  }

  const { statements } = fn(operator);
  const calls = [
    ...recorder.calls,
    ...plane.calls.map(({ action, name }) => ({
      action,
      resource: action.startsWith("lambda") ? `arn:${name}` : "AWS::StackId",
    })),
  ];
  expect(calls.filter((call) => !allows(statements, call))).toEqual([]);
  expect(new Set(calls.map(({ action }) => action))).toEqual(new Set(statements.flatMap(({ Action }) => Action)));
  expect(calls.flatMap(({ keys = [] }) => keys)).toContain("index#lock#=");
});

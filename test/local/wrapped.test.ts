import middy from "@middy/core";
import { defineJob, publish } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { startTestApp } from "debounce-for/testing";
import { expect, onTestFinished, test } from "vitest";

test("middy(handle(…)) runs in the test app, with its middleware", async () => {
  const job = defineJob({ name: "index", debounce: { window: "5s" } });
  const steps = [];
  const before = ({ event }) => void steps.push(`${event.Records.length} messages`);
  const app = await startTestApp([middy(handle(job, ({ n }) => steps.push(`ran ${n}`))).before(before)]);
  onTestFinished(app.stop);
  await publish(job, { n: 1 });
  await app.travel("5s");
  expect(steps).toEqual(["0 messages", "1 messages", "ran 1"]);
});

// Puts a rig's jobs behind a stack, for the command to find.
import { createProducer } from "debounce-for/producer";
import { afterAll, beforeAll } from "vitest";
import { encodeManifest } from "../../lib/format/manifest.js";
import { removeJob, taggedRig } from "../admin/deploys.js";
import { servers } from "../admin/rig.js";
import { startControlPlane } from "./control-plane.js";
import { newProject } from "./project.js";

export let plane;
export let project;
beforeAll(async () => {
  [plane, project] = await Promise.all([startControlPlane(), newProject()]);
});
afterAll(async () => {
  plane.stop();
  await project.remove();
});

export const environment = () => ({
  AWS_ENDPOINT_URL: plane.endpoint,
  AWS_ENDPOINT_URL_DYNAMODB: servers.dynamoEndpoint,
  AWS_ENDPOINT_URL_SQS: servers.sqsEndpoint,
  AWS_REGION: "us-east-1",
  AWS_ACCESS_KEY_ID: "local",
  AWS_SECRET_ACCESS_KEY: "local",
});

/** The stack and its producer have the app's name. */
export async function deploy(...options) {
  const app = await taggedRig(...options);
  const { name } = app.wiring;
  const manifest = encodeManifest({ wiring: app.wiring, producer: name, jobs: app.jobs.map((job) => job.settings) });
  plane.stacks[name] = [{ OutputValue: "https://example.com" }, { OutputValue: manifest }];
  plane.functions[name] = (event) => app.run(() => createProducer(app.jobs)(event));
  const cli = (...args) => project.run([...args, "--stack", name], environment());
  return Object.assign(app, { name, cli });
}

/** `fill` gives `job0` its events. A deploy then removes it, and keeps `job1`. */
export async function deployWithLeftover(removed, kept, fill) {
  const app = await deploy(removed, kept);
  await fill(app);
  await removeJob(app.wiring, "job0");
  const manifest = { wiring: app.wiring, producer: app.name, jobs: [app.jobs[1].settings] };
  plane.stacks[app.name] = [{ OutputValue: encodeManifest(manifest) }];
  return app;
}

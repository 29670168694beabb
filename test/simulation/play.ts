// Plays one seed: faults while the events come, then calm until everything has come to rest.
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { SQSClient } from "@aws-sdk/client-sqs";
import { CounterBoard } from "../../lib/local/counters.js";
import { loadRelease } from "../support/release.js";
import { check } from "./checker/index.js";
import { clientOf } from "./clients.js";
import { optionsOf, settingsOf } from "./jobs.js";
import { SimulatedLambda } from "./lambda.js";
import { plan } from "./plan.js";
import { Process } from "./process.js";
import { scenarioOf } from "./profiles.js";
import { SimulatedQueues } from "./queues.js";
import { Scheduler } from "./scheduler.js";
import { SimulatedTable } from "./table.js";
import { handlerOf, slowSchema } from "./users.js";

/** It plays one schedule at a time. */
export async function startSimulator() {
  let world;
  const clients = {
    dynamo: clientOf(DynamoDBClient, (action, request) => world.table.serve(action, request)),
    sqs: clientOf(SQSClient, (action, request) => world.queues.serve(action, request)),
  };
  return {
    async play(product, seed, profile, { tellsStory = false } = {}) {
      const { scenario, random } = scenarioOf(seed, profile);
      const pastRelease = scenario.deploy?.isUpgrade && (await loadRelease());
      const scheduler = new Scheduler(random, scenario.faults, tellsStory ? [] : undefined);
      world = { scenario, scheduler, product, pastRelease, clients, containers: [] };
      return play(world);
    },
  };
}

async function play(world) {
  const { scenario, scheduler, product, pastRelease } = world;
  const { deploy, load } = scenario;
  const history = { events: [], runs: [], letters: [], operations: [], invocations: [], errors: [] };
  Object.assign(history, { eventsById: new Map(), board: new CounterBoard(), rowsRead: 0 });
  const [jobs, laterJobs] = [undefined, deploy].map((change) =>
    scenario.jobs.map((_, n) => settingsOf(scenario, n, change)),
  );
  Object.assign(world, {
    history,
    wiring: {
      name: "sim",
      table: "simulation",
      queuePrefix: "http://127.0.0.1/sim",
      jobs: jobs.map(({ name }) => name),
    },
    table: new SimulatedTable(world),
    queues: new SimulatedQueues(world),
    lambda: new SimulatedLambda(world),
  });

  const define = (release) => (settings, index) => {
    const schema = load?.schemaMs && slowSchema(world, load.schemaMs);
    const job = release.main.defineJob({ ...optionsOf(settings), ...(schema && { schema }) });
    return { release, settings, job, handler: release.handle(job, handlerOf(world, index, settings)) };
  };
  const before = jobs.map(define(deploy?.isUpgrade ? pastRelease : product));
  const after = deploy ? laterJobs.map(define(product)) : before;
  // For a while, old and new code run side by side.
  world.deployed = () =>
    deploy && scheduler.nowMs > world.deployedAtMs + scheduler.between(0, deploy.sideBySideMs) ? after : before;
  plan(world, jobs);

  async function settleAndCheck() {
    const mostSteps = 20_000 + 1000 * scenario.events.length + 60 * (load?.count ?? 0);
    if (!(await scheduler.run(mostSteps))) return [`convergence: it had not come to rest after ${mostSteps} steps`];
    const { injected, disturbances, startMs } = scheduler;
    return check({ ...history, rows: world.table.rows, jobs, laterJobs, scenario, injected, disturbances, startMs });
  }

  let broken = await settleAndCheck();
  // The promises must hold without it. It is for the events of publishers that died before they were answered.
  if (broken.length === 0 && world.table.rows.length > 0) {
    scheduler.calmAtMs = scheduler.nowMs;
    scheduler.count("repair");
    history.repairedAt = scheduler.moment();
    const process = new Process(world, "R");
    process.run(() => product.admin.repair(after.map(({ job }) => job))).catch((error) => process.report(error));
    broken = await settleAndCheck();
  }
  return { broken, scenario, history, injected: scheduler.injected, story: scheduler.story };
}

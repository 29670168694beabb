// `npm run simulate`: many seeded schedules on every core, or one in full detail.
import { fork } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { Command, Option } from "commander";
import * as v from "valibot";
import { Coverage } from "./coverage.js";
import { startSimulator } from "./play.js";
import * as product from "./product.js";
import { PROFILES } from "./profiles.js";
import { catchShortcut, SHORTCUTS } from "./shortcuts.js";

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
const whole = (text) => v.parse(v.pipe(v.string(), v.digits("Give a whole number."), v.toNumber()), text);
const options = new Command("simulate")
  .option("--schedules <count>", "how many to run", whole, 20_000)
  .option("--from <seed>", "the first seed", whole, 1)
  .option("--seed <seed>", "replay one schedule, and print every step", whole)
  .addOption(
    new Option("--profile <name>", "the kind of scenario").choices(["all", ...Object.keys(PROFILES)]).default("all"),
  )
  .option("--workers <count>", "how many processes play them", whole, availableParallelism())
  .option("--shortcuts [pattern]", "put in each known shortcut, or those that match, and show that it is caught")
  .parse()
  .opts();

async function replay(simulator) {
  const { scenario, story, broken } = await simulator.play(product, options.seed, options.profile, {
    tellsStory: true,
  });
  console.log([JSON.stringify(scenario), ...story, ...broken].join("\n"));
  if (broken.length > 0) process.exitCode = 1;
}

async function tryShortcuts(simulator) {
  const { shortcuts, from, schedules } = options;
  for (const name of Object.keys(SHORTCUTS).filter((each) => shortcuts === true || each.match(shortcuts))) {
    const caught = await catchShortcut(simulator, name, { from, count: schedules });
    console.log(caught ? `caught at seed ${caught.seed} (${caught.profile}): ${name}` : `NOT CAUGHT: ${name}`);
    if (!caught) process.exitCode = 1;
  }
}

async function work(simulator) {
  const [index, workers] = JSON.parse(process.env.SIMULATION_SHARE);
  for (let seed = options.from + index; seed < options.from + options.schedules; seed += workers) {
    const { broken, counts, injected, history, scenario } = await simulator.play(product, seed, options.profile);
    const { events, runs, deadLetters } = history;
    const happened = { events: events.length, runs: runs.length, deadLetters: deadLetters.length, ...injected };
    const result = { seed, broken, counts, happened, profile: scenario.profile };
    await new Promise((resolve) => process.send(result, resolve));
  }
  process.disconnect();
}

async function lead() {
  const { workers } = options;
  const seedsByRule = {};
  const totals = {};
  const coverage = new Coverage();
  let played = 0;
  let failed = 0;
  const onResult = ({ seed, broken, profile, counts, happened }) => {
    for (const [name, count] of Object.entries(happened)) totals[name] = (totals[name] ?? 0) + count;
    coverage.add(counts);
    if (++played % 500 === 0) console.log(`${played} of ${options.schedules}`);
    if (broken.length === 0) return;
    failed++;
    for (const rule of new Set(broken.map((sentence) => sentence.split(":")[0]))) {
      seedsByRule[rule] ??= [];
      seedsByRule[rule].push(seed);
    }
    console.log(`${broken.join("\n")}\n  Replay it: npm run simulate -- --profile ${profile} --seed ${seed}`);
  };
  const start = (index) => {
    const env = { ...process.env, SIMULATION_SHARE: JSON.stringify([index, workers]) };
    return once(fork(fileURLToPath(import.meta.url), process.argv.slice(2), { env }).on("message", onResult), "close");
  };
  await Promise.all(Array.from({ length: workers }, (_, index) => start(index)));
  console.table(totals);
  console.log(coverage.table());
  for (const [rule, seeds] of Object.entries(seedsByRule)) {
    console.log(`${rule}: broken in ${seeds.length}, such as seeds ${seeds.slice(0, 8).join(", ")}`);
  }
  console.log(`${played} schedules were played, and ${failed} broke a promise.`);
  // Any other profile is meant to leave some rules out.
  const idle = options.profile === "all" ? coverage.idleRules() : [];
  if (idle.length > 0)
    console.log(`No case was judged by: ${idle.join(", ")}. 1,000 schedules should reach every rule.`);
  if (failed > 0 || played < options.schedules || idle.length > 0) process.exitCode = 1;
}

if (options.seed !== undefined) await replay(await startSimulator());
else if (options.shortcuts) await tryShortcuts(await startSimulator());
else if (process.env.SIMULATION_SHARE) await work(await startSimulator());
else await lead();

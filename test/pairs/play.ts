// Plays one combination in the test app, and tells the checker all that happens. Every combination has the same script.
// An event's id is its key and a number. The keys "a" and "b" belong to one tenant, and "c" to another.
//
//   Moment    When                                                     The script publishes
//   empty     before anything is published
//   start     0 s                                                      a1, b1, a2 and c1
//   early     2 s: the first runs are under way, or a window is open   a3
//   midway    5 s
//   late      14 s: they are over, or the window is still open         a4
//   running   a second into the next run of key "a"                    a5
//   failed    a second after each of the first runs that go wrong
//   later     50 s
//   idle      when nothing is left to run                              a6
//
// The features act at these moments too, after the script. Every run takes 8 s.
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { unmarshall } from "@aws-sdk/util-dynamodb";
import { defineJob, publish, publishMany } from "debounce-for";
import * as admin from "debounce-for/admin";
import { handle } from "debounce-for/consumer";
import { startTestApp } from "debounce-for/testing";
import { currentRuntime } from "../../lib/aws/runtime.js";
import { Checker } from "./checker.js";
import { FEATURES, withNeeds } from "./features.js";
import { POLICIES } from "./policies.js";

const START_MS = Date.UTC(2026, 0, 1);
const RUN = "8s";
const MAX_SECONDS = 1500;
const SCRIPT = { start: ["a1", "b1", "a2", "c1"], early: ["a3"], late: ["a4"], running: ["a5"], idle: ["a6"] };
const FIXED_MOMENTS = { 0: "start", 2: "early", 5: "midway", 14: "late", 50: "later" };
const MAX_FAILED_MOMENTS = 2;

/** What `defineJob` gets for a policy and its features. */
export function optionsOf(policy, names) {
  let options = { name: "main", ...POLICIES[policy] };
  const section = ["debounce", "unique", "batch"].find((name) => options[name]);
  for (const { options: own, inPolicy } of withNeeds(names).map((name) => FEATURES[name])) {
    if (inPolicy) options = merge(options, section ? { [section]: inPolicy } : inPolicy);
    options = merge(options, typeof own === "function" ? own(options) : own);
  }
  return options;
}

function merge(options, more = {}) {
  const isObject = (value) => value?.constructor === Object;
  const merged = Object.entries(more).map(([name, value]) => {
    return [name, isObject(value) && isObject(options[name]) ? { ...options[name], ...value } : value];
  });
  return { ...options, ...Object.fromEntries(merged) };
}

/** A second job, with no policy, that names the same lock or buckets. Its keys are those of the first job's runs. */
function neighbourOf(options, features) {
  const shared = features.flatMap(({ shares }) => shares ?? []);
  if (shared.length === 0) return [];
  const sharedOption = (name) => [name, [options[name]].flat()[0]];
  const key = options.batch ? options.batch.groupBy : options.key;
  return [{ name: "neighbour", key, ...Object.fromEntries(shared.map(sharedOption)) }];
}

/**
 * Rejects if a call is refused or a rule is broken.
 *
 * `hidden` names a feature that the checker is told of and the product is not, as if the product ignored it.
 * `onUse` is given the name and the options of each call that the play makes.
 */
export async function play(policy, names, { hidden, onUse = () => {} } = {}) {
  const features = withNeeds(names).map((name) => FEATURES[name]);
  const options = optionsOf(policy, names);
  const neighbours = neighbourOf(options, features);
  const shown = withNeeds(names).filter((name) => name !== hidden);
  const shownOptions = optionsOf(policy, shown);
  const jobs = [shownOptions, ...neighbourOf(shownOptions, features)].map((each) => defineJob(each));
  const checker = new Checker([options, ...neighbours], () => app.now() - START_MS, START_MS);

  /** The moments that runs have brought about, and that are still to be played. */
  const moments = [];
  const counts = { running: 0, failed: 0 };
  const endings = features.flatMap((row) => (row.ends ? ["a", "b"].map((key) => ({ key, row })) : []));

  async function handler(job, input, run) {
    const events = [input].flat();
    const isMain = job === jobs[0];
    const record = checker.runStarted(job.name, events, run);
    const isOfKey = (key) => (event) => event.key === key;
    if (isMain && checker.now() >= 14_000 && events.some(isOfKey("a")) && counts.running++ === 0) {
      moments.push({ name: "running", atMs: checker.now() + 1000 });
    }
    const index = isMain ? endings.findIndex(({ key }) => events.some(isOfKey(key))) : -1;
    const [ending] = index >= 0 ? endings.splice(index, 1) : [];
    const result = { type: "succeeded" };
    const call = callOf(
      app,
      ending?.row === FEATURES[hidden] ? undefined : run,
      result,
      events.find(isOfKey(ending?.key)),
    );
    try {
      await app.sleep(RUN, run.signal);
      await ending?.row.ends(call);
      if (result.type === "succeeded" && events.some((event) => event.isBad)) {
        result.type = "threw";
        throw new Error("A bad event");
      }
    } catch (error) {
      if (run.signal.aborted) result.type = run.signal.reason.code;
      throw error;
    } finally {
      checker.runEnded(record, result);
      if (result.type !== "succeeded" && counts.failed++ < MAX_FAILED_MOMENTS) {
        moments.push({ name: "failed", atMs: checker.now() + 1000 });
      }
    }
  }

  const consumers = jobs.map((job) =>
    spied({ handle }, onUse).handle(job, (input, run) => handler(job, input, spied(run, onUse, "run.")), {
      onFailure: (failure) => checker.deadLettered(failure),
      onDebounced: ({ dropped }) => checker.debounced(dropped),
    }),
  );
  const app = await startTestApp(consumers, { now: START_MS });
  let version = 0;

  /** What the rows of features.ts work with. */
  const context = {
    app,
    checker,
    options,
    job: jobs[0],
    api: spied({ ...admin, publish, publishMany }, onUse),
    event(id) {
      const [key] = id;
      return { id, key, tenant: key === "c" ? "y" : "x", cost: key === "a" ? 2 : 1, version: ++version };
    },
    timingOf: (event) => timingOf(shown, event),
    async publish(...events) {
      const expected = events.map((event) => checker.published("main", event, timingOf(names, event)));
      let publishThem = async () => {
        const results = [];
        for (const event of events) results.push(await context.api.publish(jobs[0], event, context.timingOf(event)));
        return results;
      };
      for (const { publishes } of features.filter((row) => row.publishes)) {
        const inner = publishThem;
        publishThem = () => publishes(context, events, inner);
      }
      checker.checkOutcomes(expected, await publishThem(), names.includes("publishAfterCommit"));
    },
  };
  const timingOf = (of, { id }) => of.map((name) => FEATURES[name].timing?.[id]?.(app.now())).find(Boolean);

  async function playMoment(moment) {
    if (SCRIPT[moment]) await context.publish(...SCRIPT[moment].map(context.event));
    if (jobs[1] && (moment === "start" || moment === "late")) {
      // Under a window, this comes just before the first job's runs are due.
      const event = { ...context.event("a"), id: `neighbour's ${moment}` };
      const timing = { delay: moment === "start" ? "0s" : "16s" };
      checker.published("neighbour", event, timing);
      await publish(jobs[1], event, timing);
    }
    for (const { on } of features) await on?.[moment]?.(context);
  }

  try {
    await playMoment("empty");
    let hasBeenIdle = false;
    for (let second = 0; checker.problems.length === 0; second++) {
      if (FIXED_MOMENTS[second]) await playMoment(FIXED_MOMENTS[second]);
      while (moments[0]?.atMs <= checker.now()) await playMoment(moments.shift().name);
      if (second >= 50 && moments.length === 0 && checker.isIdle()) {
        if (hasBeenIdle) break;
        hasBeenIdle = true;
        await playMoment("idle");
      }
      if (second === MAX_SECONDS) checker.fail("lost", "events still wait");
      await app.travel("1s");
      checker.checkNothingIsLate();
    }
    if (checker.problems.length === 0) {
      // Spare timers fire, and must run nothing.
      await app.travel("3m");
      checker.checkEnd(app, jobs, await readRows());
    }
  } catch (error) {
    error.message += `\n\n${checker.story()}`;
    throw error;
  } finally {
    await app.stop();
  }
  if (checker.problems.length > 0) throw new Error(`${checker.problems[0]}\n\n${checker.story()}`);
}

/** The ways to end a run. Each notes itself in `result`. Without `run`, the product is not told. */
function callOf(app, run, result, event) {
  return {
    throw() {
      result.type = "threw";
      if (run) throw new Error("A failure");
    },
    async hang() {
      // Longer than the job's timeout, and shorter than the default.
      await app.sleep("12s", run?.signal);
    },
    retryAfter(delay, options) {
      Object.assign(result, { type: "retryAfter", delay, ...options });
      run?.retryAfter(delay, options);
    },
    failPermanently() {
      result.type = "failPermanently";
      run?.failPermanently(new Error("A failure for good"));
    },
    failItem(options) {
      Object.assign(result, { type: "failItem", id: event.id, ...options });
      run?.failItem(event, new Error("A failure of one event"), options);
    },
  };
}

/** A copy of an object that reports each member that is used, and the arguments of each call. */
function spied(object, onUse, prefix = "") {
  return new Proxy(
    { ...object },
    {
      get(_copy, name) {
        onUse(`${prefix}${String(name)}`, []);
        if (typeof object[name] !== "function") return object[name];
        return (...args) => {
          onUse(`${prefix}${String(name)}`, args);
          return object[name](...args);
        };
      },
    },
  );
}

async function readRows() {
  const { dynamo, wirings } = currentRuntime();
  const { Items } = await dynamo.send(new ScanCommand({ TableName: wirings()[0].table }));
  return Items.map((item) => unmarshall(item));
}

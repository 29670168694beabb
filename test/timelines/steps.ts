// Steps and checks for timelines whose events have times, tenants or costs of their own.
import { createHash } from "node:crypto";
import { cancel, publish, publishMany } from "debounce-for";
import { expect } from "vitest";
import { inNewProcess, isWrite } from "../support/faults.js";
import { START_MS, times } from "../support/timeline.js";

/** SQS delays by whole seconds, so a run may be this late. It is never early. */
const LATE_S = 2;

/** An id's first letter is its tenant, and its number is its cost: "a7_40" costs tenant "a" 40. */
export const by = ({ id }) => id[0];
export const eventsOf = (tenant, count, cost = 1) => times(count, (index) => ({ id: `${tenant}${index}_${cost}` }));
export const callsOf = (t, tenant) => t.calls.filter(({ ids }) => ids[0][0] === tenant);

/** For a batch that keeps every event, which takes no key. */
export const keepAll = (batch = {}) => ({ key: undefined, batch: { window: "3s", maxSize: 5, keep: "all", ...batch } });

export const isRead = ({ command }) => /Get|Query/.test(command);
export const changesRow = ({ command }) => /^(Update|Put|Delete)Item$/.test(command);
export const keyIn = ({ Key, Item }) => ({ pk: (Key ?? Item).pk.S, sk: (Key ?? Item).sk.S });
export const isHeadWrite = (request) => isWrite(request) && keyIn(request).sk === "set";
export const errorNamed = (name) => Object.assign(new Error(name), { name });

/** Text that hardly compresses, and is the same for the same seed. */
export const noise = (bytes, seed = "") =>
  createHash("shake256", { outputLength: 0.75 * bytes })
    .update(String(seed))
    .digest("base64");

/** Awaits work that may sleep on the virtual clock, which moves only while it does. */
export async function finish(t, work) {
  let isOver = false;
  const end = () => {
    isOver = true;
  };
  work.then(end, end);
  for (await t.travel("0s"); !isOver; ) await t.travel("50ms");
  return work;
}

export const publishAll = (t, events, job = t.job) => finish(t, publishMany(job, events));

/** Plays steps such as "a1@0 a2@5,window=1s a3@9,at=600 -a@20". The last of those cancels the key "a". */
export async function play(t, script, endS) {
  for (const step of script.split(" ")) {
    const [, isCancel, id, atS, option, value] = /^(-?)(\w+)@([\d.]+)(?:,(\w+)=(\S+))?$/.exec(step);
    if (Number(atS) > t.seconds()) await t.until(atS);
    const timing = option && { [option]: option === "at" ? new Date(START_MS + 1000 * value) : value };
    if (isCancel) await inNewProcess(() => cancel(t.job, id));
    else t.outcomes.push((await inNewProcess(() => publish(t.job, { id }, timing))).outcome);
  }
  if (endS !== undefined) await t.until(endS);
}

/** Compares `t.ran()` with a script, and lets each call be a little late. */
export function expectRan(t, script) {
  const wanted = script.split(" ").map((step) => Number(/@([\d.]+)/.exec(step)?.[1]));
  let index = 0;
  const ran = t.ran().replace(/@([\d.]+)/g, (whole, atS) => {
    const dueS = wanted[index++];
    return atS >= dueS && atS <= dueS + LATE_S ? `@${dueS}` : whole;
  });
  expect(ran).toBe(script);
}

export const startOf = (t, id) => t.calls.find(({ ids }) => ids.includes(id))?.at ?? Infinity;
export const sumOf = (t, metric) => t.metrics.reduce((sum, line) => sum + (line[metric] ?? 0), 0);

/** The most calls that were under way at one time. */
export const mostAtOnce = (calls) =>
  Math.max(...calls.map((call) => calls.filter(({ at, end = Infinity }) => at <= call.at && call.at < end).length));

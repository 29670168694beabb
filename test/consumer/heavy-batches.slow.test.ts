import { expect, test } from "vitest";
import { sleep } from "../../lib/support/clock.js";
import { distinct, timeline } from "../support/timeline.js";
import { changesRow, errorNamed, keyIn, noise, publishAll } from "../timelines/steps.js";

const UNITS_PER_SECOND = 1000;
/** The SDK tries three times, and waits about this long after a throttled try. */
const SDK_WAITS_MS = [0, 250, 500];

const bytesOf = (values = {}) => Object.values(values).reduce((sum, { S, B }) => sum + ((S ?? B)?.length ?? 8), 0);

/** A model of DynamoDB's limit on one partition key. A write is billed by its row, before or after. */
function throttlePartitions(t) {
  const spentUntilMs = new Map();
  const rowBytes = new Map();
  const write = async (send, request) => {
    const { pk, sk } = keyIn(request);
    const bytes = Math.max(rowBytes.get(pk + sk) ?? 1, bytesOf(request.Item ?? request.ExpressionAttributeValues));
    for (const waitMs of SDK_WAITS_MS) {
      if (waitMs > 0) await sleep(t.runtime.clock, waitMs);
      const fromMs = Math.max(spentUntilMs.get(pk) ?? 0, t.now());
      if (fromMs - t.now() >= 1000) continue;
      spentUntilMs.set(pk, fromMs + (1000 * Math.ceil(bytes / 1024)) / UNITS_PER_SECOND);
      rowBytes.set(pk + sk, bytes);
      return send();
    }
    throw errorNamed("ProvisionedThroughputExceededException");
  };
  t.faults.on(changesRow, write, Infinity);
}

test.each([
  { count: 1000, kb: 16, crashes: 0 },
  { count: 100, kb: 150, crashes: 0 },
  { count: 100, kb: 150, crashes: 1 },
])("$count events of $kb KB run on a throttled partition, after $crashes crashes", async ({ count, kb, crashes }) => {
  const batch = { window: "1m", maxSize: count };
  const t = await timeline({ batch }, (_events, _run, t) => t.calls.length <= crashes && t.crash());
  throttlePartitions(t);
  const events = distinct(count).map(({ id }) => ({ id, text: noise(1024 * kb, id) }));
  expect(await publishAll(t, events)).toMatchObject({ accepted: count });
  await t.travel("15m");

  const handled = t.calls.slice(crashes).flatMap(({ ids }) => ids);
  expect([handled.length, new Set(handled).size]).toEqual([count, count]);
  expect(t.counters()).toMatchObject({ succeeded: count, deadLettered: 0 });
});

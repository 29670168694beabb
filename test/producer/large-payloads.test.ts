import { publish, publishMany } from "debounce-for";
import { inspect } from "debounce-for/admin";
import { describe, expect, test } from "vitest";
import { errorOf, refusal } from "../support/errors.js";
import { timeline, times } from "../support/timeline.js";
import { changesRow, errorNamed, finish, keepAll, noise } from "../timelines/steps.js";

const debounce = { window: "5s" };
const lines = times(400, (index) => ({ sku: `sku-${index}`, title: "Crème brûlée 🍮 \ud800 \uffff \0", index }));
const order = { id: "a1", lines };
const sizeOf = (value) => (typeof value === "string" || value instanceof Uint8Array ? value.length : 8);

describe.each(
  Object.entries({
    debounce: { debounce },
    batch: { batch: { ...debounce, maxSize: 5 } },
    "a batch that keeps all": keepAll(),
    withoutOverlapping: { withoutOverlapping: true },
    "no policy": {},
  }),
)("%s", (_name, options) => {
  test("a large payload is stored small, and is whole in the handler and the dead letter", async () => {
    const t = await timeline({ ...options, retry: { attempts: 2 } }, () => Promise.reject(new Error("Down")));
    await publish(t.job, order);
    const stored = (await t.rows()).flatMap(Object.values).reduce((sum, value) => sum + sizeOf(value), 0);
    expect(stored).toBeLessThan(JSON.stringify(order).length / 4);

    await t.until(100);
    expect(t.calls.flatMap(({ input }) => input)).toEqual([order, order]);
    expect(t.deadLetters(t.job).map(({ payload }) => payload)).toEqual([order]);
  });
});

test("small, compressible and incompressible payloads replace each other whole", async () => {
  const t = await timeline({ debounce });
  for (const payload of [order, { id: "a2" }, { id: "a3", text: noise(255 * 1024) }, order]) {
    await publish(t.job, payload);
    expect((await inspect(t.job, "a", { payloads: true })).waiting).toMatchObject([{ payload }]);
  }
  await t.until(10);
  expect(t.calls.map(({ input }) => input)).toEqual([order]);
});

test("the limit is on the JSON, however well it compresses", async () => {
  const t = await timeline({ debounce });
  const error = await errorOf(() => publish(t.job, { id: "a1", text: "x".repeat(256 * 1024) }));
  expect(error).toEqual(refusal("PAYLOAD_TOO_LARGE", /262144/));
});

test("publishMany stops reading while every write is refused", async () => {
  const t = await timeline({ debounce });
  t.faults.on(changesRow, () => Promise.reject(errorNamed("AccessDeniedException")), Infinity);
  const text = noise(100 * 1024);
  let read = 0;
  function* source() {
    while (read < 800) yield { id: `k${read++}_1`, text };
  }
  const error = await errorOf(() => finish(t, publishMany(t.job, source())));
  expect(error).toMatchObject({ code: "PUBLISH_FAILED", read, failed: { length: read } });
  expect(read * text.length).toBeLessThan(64 * 1024 * 1024);
});

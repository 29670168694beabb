// Never run: `npm run typecheck` is the test.
import { cancel, defineJob, publish, publishAfterCommit, publishMany } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { createProducer } from "debounce-for/producer";
import { startTestApp } from "debounce-for/testing";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const name = "job";
const debounce = { window: "30s" } as const;
const unique = { until: "finished" } as const;
const batch = { window: "5s", maxSize: 10 } as const;
const rateLimit = { limit: 1, per: "1s" } as const;
const schema = z.object({ id: z.string(), at: z.string().transform((at) => new Date(at)) });
const key = (event: { id: string }) => event.id;

type Input = { id: string; at: string };
type Event = { id: string; at: Date };

// The schema's input goes in, and its output comes out.
const single = defineJob({ name, schema, debounce, key: (event) => event.id, version: (event) => event.at.getTime() });
const batched = defineJob({
  name,
  schema,
  key: (event) => event.id,
  batch: { ...batch, groupBy: (event) => event.id },
});
declare const input: Input;
declare const stream: AsyncIterable<Input>;

await publish(single, input);
await publish(batched, input);
await publishMany(single, new Set([input]));
await publishMany(batched, stream);
// @ts-expect-error a field is missing
await publish(single, { id: "a" });
// @ts-expect-error a field is misspelled
await publish(single, { ...input, idd: "a" });
// @ts-expect-error the schema's output is not its input
await publish(single, { id: "a", at: new Date() });
// @ts-expect-error a batch job is published one event at a time
await publish(batched, [input]);
// @ts-expect-error a wrong payload in a list
await publishMany(single, [{ id: 1, at: "" }]);

const app = await startTestApp([
  handle(single, (event, run) => {
    expectTypeOf(event).toEqualTypeOf<Event>();
    // @ts-expect-error only a batch has items
    run.failItem(event, "bad");
    // @ts-expect-error a duration has a unit
    run.retryAfter(30);
  }),
  handle(batched, (events, run) => {
    expectTypeOf(events).toEqualTypeOf<Event[]>();
    for (const event of events) run.failItem(event, "bad", { permanent: true });
    expectTypeOf(events.map(run.idOf)).toEqualTypeOf<string[]>();
    // @ts-expect-error an item is failed by its event
    run.failItem("a", "bad");
  }),
]);
// @ts-expect-error the handler of another job
handle(single, (event: { sku: string }) => event);
// @ts-expect-error a batch's handler gets a list
handle(batched, (event: Event) => event);

expectTypeOf(app.deadLetters(single).map((letter) => letter.payload)).toEqualTypeOf<Input[]>();
expectTypeOf(await publishAfterCommit(async () => 7 as number)).toEqualTypeOf<number>();

// With no schema, the type comes from the key's parameter or from a type argument.
const byKey = defineJob({ name, key, debounce });
const byArgument = defineJob<{ id: string }>({ name, key: (event) => event.id, batch });
// @ts-expect-error a wrong payload
await publish(byKey, { id: 1 });
// @ts-expect-error a wrong payload
await publish(byArgument, {});
createProducer([single, batched, byKey, byArgument]);

// A key function that several jobs share must not narrow what the schema says.
handle(defineJob({ name, schema, key, debounce }), (event) => expectTypeOf(event).toEqualTypeOf<Event>());

// What composes.
defineJob({ name, debounce, rateLimit: [rateLimit], withoutOverlapping: { lock: "account" } });
defineJob({ name, unique, withoutOverlapping: { lock: "account" } });
defineJob({ name, key, batch, rateLimit });
defineJob({ name, withoutOverlapping: true });
defineJob({ name, rateLimit });
defineJob({ name });

defineJob({ name, batch: { ...batch, keep: "all", leading: true }, abortOnNewer: true });
defineJob({ name, unique: { until: "expired", for: "1h" }, version: () => 1n });
defineJob({ name, schema, concurrency: { limit: 1, by: (event) => event.id } });
defineJob({ name, schema, rateLimit: { ...rateLimit, cost: (event) => event.at.getDay() } });

await publish(single, input, { at: new Date() });
await publishMany(single, [input], (payload) => ({ at: payload.at }));
await cancel(batched, "a", { group: "a" });
// @ts-expect-error two times for one event
await publish(single, input, { delay: "1s", window: "1s" });

// @ts-expect-error a batch that keeps every event has no keys
defineJob({ name, key, batch: { ...batch, keep: "all" } });
// @ts-expect-error no end to the period
defineJob({ name, unique: { until: "expired" } });
// @ts-expect-error no newer event would run in its place
defineJob({ name, unique, abortOnNewer: true });
// @ts-expect-error two policies
defineJob({ name, debounce, unique });
// @ts-expect-error two policies
defineJob({ name, key, debounce, batch });
// @ts-expect-error two policies
defineJob({ name, key, unique, batch });
// @ts-expect-error a batch needs a key
defineJob({ name, batch });
// @ts-expect-error a job that runs every event has no use for a version
defineJob({ name, withoutOverlapping: true, version: () => 1 });
// @ts-expect-error not an option
defineJob({ name, debounce, delay: "5s" });
// @ts-expect-error a bare number
defineJob({ name, debounce: { window: 30 } });
// @ts-expect-error no unit
defineJob({ name, debounce: { window: "30" } });
// @ts-expect-error not a point in a run
defineJob({ name, unique: { until: "done" } });
// @ts-expect-error a key that may be undefined
defineJob({ name, debounce, key: (event: { id?: string }) => event.id });
// @ts-expect-error a key from a field that the schema does not have
defineJob({ name, debounce, schema, key: (event) => event.sku });

import { createSocket } from "node:dgram";
import { once } from "node:events";
import { InvokeStore } from "@aws/lambda-invoke-store";
import { defineSource, publish } from "debounce-for";
import { createSourceHandler } from "debounce-for/producer";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { records, sqsRecord } from "../sources/events.js";
import { fails, START_MS, takes, timeline } from "../support/timeline.js";

const debounce = { window: "5s" };
const rootOf = (n) => `1-5759e988-${String(n).padStart(24, "a")}`;
const parentOf = (n) => String(n).padStart(16, "b");
const header = (n, sampled = 1) => `Root=${rootOf(n)};Parent=${parentOf(n)};Sampled=${sampled};Lineage=1:a87bd80c:0`;
const invoke = (n, sampled?) => vi.stubEnv("_X_AMZN_TRACE_ID", header(n, sampled));
const linkTo = (n) => ({ trace_id: rootOf(n), id: parentOf(n) });
const CONSUMER = 999;

let daemon;
let datagrams;
beforeEach(async () => {
  datagrams = [];
  daemon = createSocket("udp4").on("message", (bytes) => datagrams.push(String(bytes)));
  await once(daemon.bind(0, "127.0.0.1"), "listening");
  vi.stubEnv("AWS_XRAY_DAEMON_ADDRESS", `127.0.0.1:${daemon.address().port}`);
});
afterEach(() => {
  daemon.close();
  vi.unstubAllEnvs();
});

/** Runs the consumers in a sampled invocation, and returns the segments that the daemon got. */
async function segmentsOf(t, count, untilS = 60) {
  invoke(CONSUMER);
  await t.until(untilS);
  await expect.poll(() => datagrams.length, { timeout: 10_000 }).toBe(count);
  return datagrams.map((datagram) => {
    const [opening, segment] = datagram.split("\n");
    expect(JSON.parse(opening)).toEqual({ format: "json", version: 1 });
    return JSON.parse(segment);
  });
}

test("a run is a segment of its invocation, linked to the publish that won", async () => {
  const t = await timeline({ debounce }, takes("2s"));
  for (const n of [1, 2]) {
    invoke(n);
    await t.publish(`a${n}`);
  }
  expect(await segmentsOf(t, 1)).toEqual([
    {
      name: "job",
      id: expect.stringMatching(/^[\da-f]{16}$/),
      trace_id: rootOf(CONSUMER),
      parent_id: parentOf(CONSUMER),
      start_time: START_MS / 1000 + 5,
      end_time: START_MS / 1000 + 7,
      fault: false,
      annotations: { job: "job", key: "a", attempt: 1, events: 2, outcome: "succeeded" },
      links: [{ ...linkTo(2), attributes: { "aws.xray.reserved.reference_type": "parent" } }],
    },
  ]);
  expect((await t.rows()).filter((row) => "trace" in row)).toEqual([]);
});

test("a failed attempt is a fault, and its retry links again", async () => {
  const t = await timeline({ debounce }, fails("a1", 1));
  vi.stubEnv("AWS_XRAY_DAEMON_ADDRESS", `tcp:127.0.0.1:9 udp:127.0.0.1:${daemon.address().port}`);
  invoke(1);
  await t.publish("a1");
  expect(await segmentsOf(t, 2)).toMatchObject([true, false].map((fault) => ({ fault, links: [linkTo(1)] })));
});

test("a batch links to its ten newest publishes, each once", async () => {
  const t = await timeline({ key: ({ id }) => id, batch: { ...debounce, maxSize: 100 } });
  for (let n = 1; n <= 12; n++) {
    invoke(n);
    await Promise.all([t.publish(`a${n}`), t.publish(`b${n}`)]);
    await t.travel("1ms");
  }
  const [{ links }] = await segmentsOf(t, 1);
  expect(links).toMatchObject([12, 11, 10, 9, 8, 7, 6, 5, 4, 3].map(linkTo));
});

test.each([header(2, 0), `Root=${rootOf(2)}`, "Root=x;Parent=y;Sampled=1", ""])(
  "a publish under %j stores nothing, and leaves no older link",
  async (text) => {
    const t = await timeline({ debounce });
    invoke(1);
    await t.publish("a1");
    vi.stubEnv("_X_AMZN_TRACE_ID", text);
    await t.publish("a2");
    expect((await t.rows()).filter((row) => "trace" in row)).toEqual([]);
    expect(await segmentsOf(t, 1)).toMatchObject([{ links: [] }]);
  },
);

test("an invocation that is not sampled sends nothing, and a bad address fails no run", async () => {
  const t = await timeline({ debounce });
  invoke(1, 0);
  await t.play("a1@0", 10);
  const address = process.env.AWS_XRAY_DAEMON_ADDRESS;
  invoke(2);
  vi.stubEnv("AWS_XRAY_DAEMON_ADDRESS", "127.0.0.1:99999");
  await t.play("b1@10", 20);
  vi.stubEnv("AWS_XRAY_DAEMON_ADDRESS", address);
  await t.publish("c1");
  expect(await segmentsOf(t, 1)).toMatchObject([{ annotations: { key: "c" } }]);
  expect(t.ran()).toBe("a1@5 b1@15 c1@25");
});

test("the runtime's InvokeStore goes before the environment", async () => {
  const t = await timeline({ debounce });
  const store = await InvokeStore.getInstanceAsync();
  invoke(1);
  await store.run({ [Symbol.for("_AWS_LAMBDA_X_RAY_TRACE_ID")]: header(2) }, () => t.publish("a1"));
  store.run({}, () => {});
  expect(await segmentsOf(t, 1)).toMatchObject([{ links: [linkTo(2)] }]);
});

test("the producer and a source link to the record's trace, or the message's, or their own", async () => {
  const t = await timeline({ debounce });
  const message = (content, n?) => {
    const record = sqsRecord(content);
    return { ...record, attributes: { ...record.attributes, AWSTraceHeader: n && header(n) } };
  };
  const record = (id, traceparent?) => ({ job: "job", payload: { id }, traceparent });
  const source = defineSource({ name: "edits", from: "sqs", on: () => publish(t.job, { id: "e1" }) });
  const own = `00-5759e988${"1".padStart(24, "a")}-${parentOf(1)}-01`;
  invoke(3);
  await t.producer(records(message(record("a1", own), 2), message(record("b1"), 2), message(record("c1"))));
  await t.producer(record("d1", "nonsense"));
  await createSourceHandler(source, t.jobs)(records(message({}, 4)));

  const links = (await segmentsOf(t, 5)).map(({ annotations, links }) => [annotations.key, links[0]]);
  expect(Object.fromEntries(links)).toMatchObject({
    a: linkTo(1),
    b: linkTo(2),
    c: linkTo(3),
    d: linkTo(3),
    e: linkTo(4),
  });
});

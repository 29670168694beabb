// What no stand-in can show. `lambda` is AWS's or the stand-ins', and `app` is the deployed example.
import assert from "node:assert/strict";
import { GetMetricStatisticsCommand } from "@aws-sdk/client-cloudwatch";
import { DeleteObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { ReceiveMessageCommand, SendMessageCommand } from "@aws-sdk/client-sqs";
import { METRIC_NAMESPACE } from "../../lib/format/metric-names.js";
import { deadLetterQueue, ingressQueue } from "../../lib/format/wiring.js";
import { inParallel } from "../../lib/support/collections.js";
import { messagesIn, queueUrl } from "../cdk/poll.js";

const HOPS = 20;
const NEEDS_AWS = "needs AWS";

const CHECKS = {
  async "IAM lets the API, the producer, the consumers and the healer work"({ app, lambda, until }) {
    const product = { name: "Checked", priceCents: 100 };
    const put = { method: "PUT", rawPath: "/products/by-api", body: JSON.stringify(product) };
    assert.equal(await lambda.callUrl("Api", put), 200);
    const MessageBody = JSON.stringify({ job: "import-product", payload: { productId: "by-queue", ...product } });
    await app.sqs.send(
      new SendMessageCommand({ QueueUrl: ingressQueue(app.manifest.wiring.queuePrefix), MessageBody }),
    );
    for (const id of ["by-api", "by-queue"]) await until(`${id} is indexed`, 5, () => app.catalogueRow(`index#${id}`));
    assert.equal((await lambda.invoke("JobsHealerFunction", {})).length, app.manifest.jobs.length);
  },

  async "A timer outlives 16 hops"({ app, publishProbe, until }) {
    await publishProbe({ id: "hops", hops: HOPS });
    await until(`${HOPS} runs`, 5, async () => (await app.catalogueRow("edits#hops"))?.edits >= HOPS);
  },

  async "200 uploads give one run"({ app, lambda, until }) {
    const Bucket = app.nameOf("ProbesUploads");
    const keys = [...Array.from({ length: 200 }, (_, page) => `site/page ${page}.html`), "elsewhere.txt"];
    const forEach = (command) => inParallel(keys, (Key) => app.s3.send(command({ Bucket, Key })));
    const runs = async () => (await app.catalogueRow("edits#site"))?.edits;
    try {
      await forEach((object) => new PutObjectCommand({ ...object, Body: "<p>" }));
      await until("the run", 5, runs);
      // Longer than the job's window.
      for (let wait = 0; wait < 6; wait++) await lambda.letTimePass();
      assert.equal(await runs(), 1);
    } finally {
      // A bucket must be empty to be destroyed.
      await forEach((object) => new DeleteObjectCommand(object));
    }
  },

  async "The counters reach CloudWatch"({ app, until }) {
    const Dimensions = Object.entries({ service: app.manifest.wiring.name, job: "import-product" });
    for (const MetricName of ["Published", "Succeeded"]) {
      const command = new GetMetricStatisticsCommand({
        Namespace: METRIC_NAMESPACE,
        MetricName,
        Dimensions: Dimensions.map(([Name, Value]) => ({ Name, Value })),
        StartTime: new Date(Date.now() - 3_600_000),
        EndTime: new Date(Date.now() + 900_000),
        Period: 60,
        Statistics: ["Sum"],
      });
      await until(MetricName, 10, async () =>
        (await app.cloudWatch.send(command)).Datapoints.some(({ Sum }) => Sum > 0),
      );
    }
  },

  async "An alarm fires, and reaches an encrypted, TLS-only topic"({ app, lambda, publishProbe, until }) {
    const { name } = app.probes.wiring;
    await publishProbe({ id: "alarm" });
    await until("a dead letter", 5, async () => (await messagesIn(app.sqs, deadLetterQueue(name, "probe"))) > 0);
    const receive = new ReceiveMessageCommand({
      QueueUrl: await queueUrl(app.sqs, `inbox${app.suffix}`),
      MaxNumberOfMessages: 10,
    });
    if (lambda.isStandIn) return NEEDS_AWS;

    // SQS can take 15 minutes to report the metrics of a queue that was idle.
    await until("the alarm's message", 20, async () => {
      const told = ((await app.sqs.send(receive)).Messages ?? []).map(({ Body }) => JSON.parse(Body));
      return told.some((it) => it.AlarmName === `${name}-probe.DeadLetters` && it.NewStateValue === "ALARM");
    });
  },

  async "defer runs after a function URL's response"({ app, lambda, until }) {
    assert.equal(await lambda.callUrl("ProbesUrl", { method: "GET", rawPath: "/" }), 200);
    const wasDone = await app.catalogueRow("edits#deferred");
    await until("the deferred work", 1, () => app.catalogueRow("edits#deferred"));
    // Outside Lambda, deferred work comes before the response.
    if (lambda.isStandIn) return NEEDS_AWS;
    assert(!wasDone, "The response waited for the deferred work.");
  },
};

/** Runs every check, whatever the earlier ones found. */
export async function runChecks(app, lambda, onResult = (_row) => {}) {
  async function until(what, minutes, holds) {
    const deadlineMs = Date.now() + 60_000 * minutes;
    while (!(await holds())) {
      assert(Date.now() < deadlineMs, `Waited ${minutes} minutes for: ${what}.`);
      await lambda.letTimePass();
    }
  }
  async function publishProbe(payload) {
    assert.equal((await lambda.invoke("ProbesJobsProducerFunction", { job: "probe", payload })).ok, true);
  }

  const rows = [];
  for (const [check, run] of Object.entries(CHECKS)) {
    const result = await run({ app, lambda, until, publishProbe }).catch((error) => `FAILED: ${error.message}`);
    rows.push({ check, result: result ?? "passed" });
    onResult(rows.at(-1));
  }
  return rows;
}

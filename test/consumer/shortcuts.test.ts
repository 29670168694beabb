import { expect, test } from "vitest";
import { inNewProcess, isSend, writes } from "../support/faults.js";
import { takes, timeline } from "../support/timeline.js";

// Each test is an interleaving in which a tempting simplification of the protocol loses an acknowledged event.

const options = { debounce: { window: "10s", maxWait: "never" } };

async function publishAndDieBeforeSending(t, id) {
  t.faults.fail(isSend);
  await expect(t.publish(id)).rejects.toMatchObject({ code: "PUBLISH_FAILED" });
}

/** Publishes up to the record of its timer, and returns a function that lets the publish finish. */
async function publishUpToRecord(t, id, how) {
  const stalled = t.faults.stall(writes("mark"));
  const publishing = inNewProcess(() => t.publish(id), how);
  const resume = await stalled;
  return () => {
    resume();
    return publishing;
  };
}

test("an open burst is no reason to skip the send", async () => {
  const t = await timeline(options);
  await publishAndDieBeforeSending(t, "a1");
  await t.play("a2@1", 1000);
  expect(t.ran()).toBe("a2@11");
});

test("…and a timer is recorded only once it has been sent", async () => {
  const t = await timeline(options);
  await publishAndDieBeforeSending(t, "a1");
  await publishAndDieBeforeSending(t, "a2");
  await t.play("a3@1", 1000);
  expect(t.ran()).toBe("a3@11");
});

test("a stale token is no reason to drop a message", async () => {
  const t = await timeline(options);
  await t.play("a1@0", 5);
  await publishAndDieBeforeSending(t, "a2");
  await t.until(1000);
  expect(t.ran()).toBe("a2@15");
});

test("a run under way is no reason to drop a message", async () => {
  const t = await timeline(options, (_event, _run, t) => t.calls.length === 1 && t.crash());
  t.faults.lose(isSend);
  await t.play("a1@0", 10);
  const [{ MessageBody: timer }] = t.sent();

  void t.deliver([timer]);
  await t.until(11);
  // SQS delivers the message a second time. Acknowledging this copy deletes the one whose run has crashed.
  expect(await t.deliver([timer])).toEqual({ batchItemFailures: [] });
  await t.until(1000);
  expect(t.ran()).toBe("a1@10 a1@65");
});

test("settling compares tokens", async () => {
  const t = await timeline(options, takes("5s"));
  await t.play("a1@0 a2@12", 1000);
  expect(t.ran()).toBe("a1@10 a2@22");
});

test("a record needs the same phase", async () => {
  const t = await timeline(options);
  await t.play("a1@0", 1);
  const finishSlowPublish = await publishUpToRecord(t, "a2");
  await t.until(20);
  await publishAndDieBeforeSending(t, "a3");
  await finishSlowPublish();
  await t.play("a4@21", 1000);
  expect(t.ran()).toBe("a2@11 a4@31");
});

test("…and no other record", async () => {
  const t = await timeline(options);
  await t.play("a1@0", 1);
  const finishSlowPublish = await publishUpToRecord(t, "a2");
  // At 11 s, the slow publisher's timer gives way to that of a3.
  await t.play("a3@2 a4@5", 11.5);
  await finishSlowPublish();
  await t.until(1000);
  expect(t.ran()).toBe("a4@15");
});

test("a timer keeps its id when it is sent again", async () => {
  const t = await timeline(options);
  await t.play("a1@0 a2@1 a3@8 a4@15 a5@22", 1000);
  expect(t.ran()).toBe("a5@32");
});

test("an expired record is cleared before the new timer is sent", async () => {
  const t = await timeline({ debounce: { window: "2s", maxWait: "never" } });
  t.faults.lose(isSend, 2);
  await t.play("a1@0 a2@1", 11);
  // The record expires at 18 s. This publisher's clock is past that, while the consumer's still trusts it.
  const finishSlowPublish = await publishUpToRecord(t, "a3", { aheadMs: 8000 });
  await t.until(14);
  await finishSlowPublish();
  await t.until(1000);
  expect(t.ran()).toBe("a3@21");
});

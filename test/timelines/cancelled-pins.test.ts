import { cancel } from "debounce-for";
import { expect, test } from "vitest";
import { DISTANT_TTL } from "../../lib/format/failure-rows.js";
import { isWrite } from "../support/faults.js";
import { timeline } from "../support/timeline.js";
import { keyIn } from "./steps.js";

test("a cancel that supersedes a dead letter lets its tombstone expire, although the reply to its write was lost", async () => {
  const t = await timeline({ batch: { window: "10s", maxSize: 9 }, retry: { attempts: 1 } }, () => {
    throw new Error("The index is down");
  });
  const tombstoneTtl = async () => (await t.rows()).find(({ sk }) => sk.startsWith("past#")).ttl;
  await t.play("a1@0 a2@20", 21);
  expect(await tombstoneTtl()).toBe(DISTANT_TTL);

  t.faults.repeat((request) => isWrite(request) && keyIn(request).sk.startsWith("past#"));
  await cancel(t.job, "a");
  expect(t.faults.pending()).toBe(0);
  expect(await tombstoneTtl()).toBeLessThan(DISTANT_TTL);
});

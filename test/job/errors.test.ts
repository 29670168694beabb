import { DebounceForError, PublishManyError } from "debounce-for";
import { expect, test } from "vitest";
import { timeline } from "../support/timeline.js";

test("an error of another copy of the package, such as its CommonJS build, is an instance of this copy's class", async () => {
  const other = await import("../../lib/support/errors.js?copy");
  const { PublishManyError: OtherPublishManyError } = await import("../../lib/producer/failures.js?copy");
  expect([other.DebounceForError === DebounceForError, OtherPublishManyError === PublishManyError]).toEqual([
    false,
    false,
  ]);
  class Custom extends DebounceForError {}

  const classesOf = (error) => [DebounceForError, PublishManyError, Custom].map((type) => error instanceof type);
  expect(classesOf(new other.DebounceForError("TIMEOUT", "Late"))).toEqual([true, false, false]);
  expect(classesOf(new OtherPublishManyError([], 0, ""))).toEqual([true, true, false]);
  expect(classesOf(new Custom("TIMEOUT", "Late"))).toEqual([true, false, true]);
  for (const value of [new Error("Other"), null, "text"]) expect(classesOf(value)).toEqual([false, false, false]);
});

test.each([
  ["INVALID_TENANT", { by: (event) => event.tenant }],
  ["INVALID_COST", { cost: () => 11 }],
])("the producer rejects a record with %s, since trying again cannot help", async (code, measures) => {
  const t = await timeline({ rateLimit: { limit: 10, per: "1m", ...measures } });
  expect(await t.producer({ job: "job", payload: { id: "a1" } })).toMatchObject({ ok: false, error: { code } });
  expect(t.rejected()).toHaveLength(1);
});

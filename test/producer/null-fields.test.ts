import { expect, test } from "vitest";
import { timeline } from "../support/timeline.js";

test("a field that another language writes as null counts as left out", async () => {
  const t = await timeline({ debounce: { window: "5s" } });
  const unset = { window: null, delay: null, at: null };
  const replies = await t.producer([
    { job: "job", payload: { id: "a1" }, ...unset },
    { job: "job", payload: { id: "b1" }, ...unset, delay: "8s" },
    { job: "job", cancel: { key: "a", group: null, all: null } },
  ]);
  await t.until(10);
  expect([replies.map(({ ok }) => ok), t.ran()]).toEqual([[true, true, true], "b1@8"]);
});

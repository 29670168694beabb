import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { readEvents } from "../../lib/cli/event-file.js";

const folder = mkdtempSync(join(tmpdir(), "events-"));
afterAll(() => rmSync(folder, { recursive: true }));

async function payloadsIn(content) {
  writeFileSync(join(folder, "events"), content);
  return (await readEvents(join(folder, "events"))).lines.map(({ json }) => JSON.parse(json));
}

const EVENTS = [{ id: "Zoë\u2028" }, { id: "b", tags: [1] }];

test.each([
  ["JSON Lines", EVENTS.map((event) => JSON.stringify(event)).join("\r\n\r\n"), EVENTS],
  ["a list on one line", JSON.stringify(EVENTS), EVENTS],
  ["an indented list from Windows", `\ufeff${JSON.stringify(EVENTS, null, 2).replaceAll("\n", "\r\n")}`, EVENTS],
  ["an empty list", "[]", []],
  ["lines whose payloads are lists", "[1]\n[2]", [[1], [2]]],
])("%s", async (_, content, payloads) => {
  expect(await payloadsIn(content)).toEqual(payloads);
});

test.each([
  ['[\n{"id":"hunter2"},\n]', /^The file starts like a JSON list, but is not valid JSON\. jq \. FILE shows where\.$/],
  [JSON.stringify({ items: EVENTS }, null, 2), /object over several lines.*jq -c/],
  ['[{"id":9007199254740993}]', /"id".*as a string/],
])("what cannot be published as it is says why: %#", async (content, message) => {
  await expect(payloadsIn(content)).rejects.toThrow(message);
});

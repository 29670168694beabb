import { expect, test } from "vitest";
import { progressTeller } from "../../lib/cli/output.js";

test("progress is silent on short work, and comes every two seconds on long work", ({ onTestFinished }) => {
  let nowMs = 0;
  const lines = [];
  const { write } = process.stderr;
  onTestFinished(() => Object.assign(process.stderr, { write }));
  process.stderr.write = (line) => lines.push(line);
  const tell = progressTeller({ now: () => nowMs });
  for (; nowMs <= 5000; nowMs += 500) tell(`At ${nowMs}`);
  expect(lines).toEqual(["At 2000\n", "At 4000\n"]);
});

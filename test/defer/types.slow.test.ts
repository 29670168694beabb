import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

test("results and arguments are typed", () => {
  const project = fileURLToPath(new URL("types", import.meta.url));
  expect(spawnSync("npx", ["tsc", "--project", project], { encoding: "utf8" })).toMatchObject({
    stdout: "",
    status: 0,
  });
});

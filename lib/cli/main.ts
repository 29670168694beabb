#!/usr/bin/env node
import { EXIT, explain, tell } from "./output.js";
import { program } from "./program.js";

// The notice is about later releases of the SDK, and would stand above the output of every command.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

// A reader such as `head` may leave early. The command still finishes, so that no dead letter stays hidden.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

program()
  .parseAsync()
  .catch((error) => {
    tell(`error: ${explain(error)}`);
    process.exitCode ||= EXIT.failed;
  });

// Plays Lambda's runtime for the bundle in the working directory. Its parent sends one event at a time.
const [file, name] = process.env._HANDLER.split(".");
const path = [".js", ".cjs"].map((end) => `${process.cwd()}/${file}${end}`).find(require("node:fs").existsSync);
const handler = require(path)[name];

process.on("message", async ({ event, deadlineMs }) => {
  const context = { awsRequestId: crypto.randomUUID(), getRemainingTimeInMillis: () => deadlineMs - Date.now() };
  process.send((await handler(event, context)) ?? null);
});

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { OUTBOX_SQL } from "debounce-for/outbox";
import pg from "pg";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { eventually } from "../support/local.js";

/** PostgreSQL refuses to run as root. */
const USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : {};

async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Starts a real PostgreSQL on loopback for the tests of a file. The returned function makes a database with an outbox. */
export function usePostgres() {
  let directory, server, admin, config;
  let databases = 0;

  beforeAll(async () => {
    execFileSync(".ci/install-postgres", { stdio: "inherit" });
    directory = mkdtempSync(join(tmpdir(), "debounce-for-postgres-"));
    if (USER.uid) chownSync(directory, USER.uid, USER.gid);
    const options = { ...USER, cwd: directory };
    let prefix = realpathSync(".tools/postgres");
    // The checkout may be in a directory that only root can enter.
    if (spawnSync(`${prefix}/bin/postgres`, ["--version"], options).status !== 0) {
      execFileSync("cp", ["-a", prefix, join(directory, "postgres")]);
      prefix = join(directory, "postgres");
    }
    const init = ["-D", "data", "-U", "postgres", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8"];
    execFileSync(`${prefix}/bin/initdb`, init, options);
    config = { host: "127.0.0.1", port: await freePort(), user: "postgres" };
    const flags = ["-D", "data", "-F", "-h", config.host, "-p", String(config.port), "-k", ""];
    server = spawn(`${prefix}/bin/postgres`, flags, { ...options, stdio: "ignore" });
    // Its `end` resolves before its sockets have closed, so the server's shutdown can still reach them.
    admin = new pg.Pool(config).on("error", () => {});
    await eventually(() => admin.query("SELECT 1"), 60_000);
  });

  afterAll(async () => {
    await admin?.end();
    if (server?.kill("SIGINT")) await once(server, "exit");
    if (directory) rmSync(directory, { recursive: true });
  });

  return async () => {
    const database = `test${++databases}`;
    await admin.query(`CREATE DATABASE ${database}`);
    const pool = new pg.Pool({ ...config, database }).on("error", () => {});
    const clients = [];
    onTestFinished(() => Promise.all([pool, ...clients].map((each) => each.end())));
    await pool.query(OUTBOX_SQL);
    return {
      pool,
      config: { ...config, database },
      /** A connection of its own, inside a transaction. */
      async begin() {
        const client = new pg.Client({ ...config, database });
        clients.push(client);
        await client.connect();
        await client.query("BEGIN");
        return client;
      },
      rows: async (table = "debounce_for_outbox") => (await pool.query(`SELECT * FROM ${table} ORDER BY 1`)).rows,
    };
  };
}

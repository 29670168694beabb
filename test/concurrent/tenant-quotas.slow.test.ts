import { once } from "node:events";
import { createServer } from "node:http";
import { defineJob, publishMany } from "debounce-for";
import { handle } from "debounce-for/consumer";
import { expect, onTestFinished, test } from "vitest";
import { startLocalApp } from "../../lib/local/local-app.js";
import { eventually, useServers } from "../support/local.js";
import { times } from "../support/timeline.js";

const servers = useServers();
const [TENANTS, RECORDS, EDITS] = [20, 9, 3];
const QUOTA = { limit: 3, perMs: 5000 };
/** The limit is on starts, and the server counts arrivals. So the job's period has room for a request's way there. */
const PER = "6s";

/** An API that allows each tenant `QUOTA` requests in any span, and keeps what it accepted. */
async function startApi() {
  const arrivals = new Map();
  const api = { refused: 0, edits: new Map() };
  const server = createServer((request, response) => {
    const [, tenant, record, edit] = request.url.split("/");
    const recent = (arrivals.get(tenant) ?? []).filter((atMs) => performance.now() - atMs < QUOTA.perMs);
    if (recent.length < QUOTA.limit) {
      arrivals.set(tenant, [...recent, performance.now()]);
      api.edits.set(`${tenant}/${record}`, Number(edit));
    } else {
      api.refused++;
      response.statusCode = 429;
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const put = async ({ tenant, record, edit }) =>
    (await fetch(`http://127.0.0.1:${server.address().port}/${tenant}/${record}/${edit}`, { method: "PUT" })).status;
  return Object.assign(api, { put });
}

test("the API refuses a tenant that is over its quota, and no other", async () => {
  const api = await startApi();
  const statuses = await Promise.all([..."aaaab"].map((tenant) => api.put({ tenant, record: 0, edit: 0 })));
  expect([statuses.toSorted(), statuses[4]]).toEqual([[200, 200, 200, 200, 429], 200]);
});

test("a debounced job of 20 tenants gets no 429, and every record's last edit arrives", async () => {
  const api = await startApi();
  const job = defineJob({
    name: "sync",
    key: ({ tenant, record }) => `${tenant}/${record}`,
    debounce: { window: "2s" },
    rateLimit: { limit: QUOTA.limit, per: PER, by: ({ tenant }) => tenant },
  });
  const app = await startLocalApp(servers, [handle(job, api.put)]);
  onTestFinished(app.stop);

  const count = TENANTS * RECORDS;
  for (let edit = 1; edit <= EDITS; edit++) {
    await publishMany(
      job,
      times(count, (index) => ({ tenant: `t${index % TENANTS}`, record: Math.floor(index / TENANTS), edit })),
    );
  }
  await eventually(() => {
    const { succeeded, debounced } = app.counters(job);
    expect(succeeded + debounced).toBeGreaterThanOrEqual(count * EDITS);
  });
  expect([api.refused, [...api.edits.values()]]).toEqual([0, Array(count).fill(EDITS)]);
});

import { defineJob } from "debounce-for";
import { handle } from "debounce-for/consumer";

type Change = { tenant: string; contactId: string };
const by = (change: Change) => change.tenant;

export const syncContact = defineJob<Change>({
  name: "sync-contact",
  key: (change) => JSON.stringify([change.tenant, change.contactId]),
  debounce: { window: "5s" },
  rateLimit: [
    { limit: 10, per: "10s", by },
    { limit: 1000, per: "1m", bucket: "crm" },
  ],
  concurrency: { limit: 5, by },
});

export const handler = handle(syncContact, async (change, run) => {
  const response = await fetch(`${process.env.CRM_URL}/sync`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(change),
    signal: run.signal,
  });
  const seconds = Number(response.headers.get("retry-after")) || 30;
  if (response.status === 429) return run.retryAfter(`${seconds}s`, { all: true });
  if (response.status === 404) return run.failPermanently(new Error("The contact is gone."));
  if (!response.ok) throw new Error(`The CRM answered ${response.status}.`);
});

import { handle } from "debounce-for/consumer";
import { products } from "./catalogue.js";
import { pushPrice } from "./jobs.js";

export const handler = handle(pushPrice, async ({ productId }, run) => {
  const marketplace = process.env.MARKETPLACE_URL;
  if (!marketplace) return run.failPermanently(new Error("No marketplace is set. Deploy with -c marketplaceUrl=URL."));

  // Rate-limited events run in no promised order, so the price is read now.
  const product = await products.get(productId);
  if (!product) return;

  const response = await fetch(`${marketplace}/prices`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ productId, priceCents: product.priceCents }),
    signal: run.signal,
  });
  await response.body?.cancel();
  if (response.ok) return;

  // Being told to wait is no failure, and spends no attempt. The other prices wait too.
  if (response.status === 429) return run.retryAfter(`${secondsToWait(response)}s`, { all: true });
  const error = new Error(`The marketplace answered ${response.status}.`);
  if (response.status < 500) return run.failPermanently(error);
  throw error;
});

function secondsToWait({ headers }: Response): number {
  const seconds = Number(headers.get("retry-after"));
  return seconds >= 1 ? Math.min(seconds, 3600) : 30;
}

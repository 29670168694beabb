import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { parse } from "csv-parse";
import { defineJob, publishMany } from "debounce-for";
import { handle } from "debounce-for/consumer";
import * as z from "zod";

export const importProduct = defineJob({
  name: "import-product",
  schema: z.object({ sku: z.string().min(1), name: z.string() }),
  key: (product) => product.sku,
  batch: { window: "5s", maxWait: "1m", maxSize: 500 },
});

export const importCsv = (csv: Readable) =>
  pipeline(csv, parse({ columns: true }), (rows) => publishMany(importProduct, rows));

type BulkReply = { items: { index: { status: number; error?: { type: string } } }[] };

export const handler = handle(importProduct, async (products, run) => {
  const lines = products.flatMap((product) => [{ index: { _id: product.sku } }, product]);
  const response = await fetch(`${process.env.SEARCH_URL}/products/_bulk`, {
    method: "POST",
    headers: { "content-type": "application/x-ndjson" },
    body: lines.map((line) => `${JSON.stringify(line)}\n`).join(""),
    signal: run.signal,
  });
  if (!response.ok) throw new Error(`The index answered ${response.status}.`);

  const { items } = (await response.json()) as BulkReply;
  for (const [place, product] of products.entries()) {
    const { status, error } = items[place]?.index ?? {};
    if (error) run.failItem(product, new Error(error.type), { permanent: status === 400 });
  }
});

// What the benchmark publishes. A payload depends on its serial alone, so every side gets the same bytes.
import { createHash } from "node:crypto";
import type { Edit } from "./jobs.js";

export const idOf = (key: number) => `product-${key}`;
const randomBytes = (seed: unknown, outputLength: number) =>
  createHash("shake256", { outputLength }).update(String(seed)).digest();

/** The 93 printable ASCII characters that JSON does not escape. At random, no compressor can save a fifth of them. */
const ALPHABET = Array.from({ length: 95 }, (_, index) => 32 + index).filter((code) => code !== 34 && code !== 92);

/** Fills `text` with random characters, until the JSON has exactly `bytes` bytes. */
export function noiseOf(key: number, serial: number, bytes: number, fields: object = {}): Edit {
  const edit = { id: idOf(key), serial, ...fields, text: "" };
  const random = randomBytes(serial, bytes - JSON.stringify(edit).length);
  return { ...edit, text: Buffer.from(random.map((byte) => ALPHABET[byte % ALPHABET.length])).toString() };
}

/** A shop's "product updated" webhook: nested objects, prose, URLs and times, with ids that differ in every event. */
export function webhookOf(key: number, serial: number, bytes: number): Edit {
  let draws = 0;
  const draw = (length: number) => randomBytes(`${serial} ${draws++}`, length);
  const number = (digits: number) => 10 ** (digits - 1) + (draw(6).readUIntBE(0, 6) % (9 * 10 ** (digits - 1)));
  const time = () => new Date(Date.UTC(2025, 0, 1) + 1000 * number(7)).toISOString().replace(".000", "");
  const uuid = () =>
    draw(16)
      .toString("hex")
      .replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");

  const [productId, updatedAt, createdAt] = [number(13), time(), time()];
  const api = `https://api.shop.example/v2/products/${productId}`;
  const images = ["front", "back"].map((view, index) => ({
    id: number(13),
    product_id: productId,
    position: index + 1,
    alt: `Merino trail jacket, ${view}`,
    width: 2048,
    height: 2560,
    src: `https://cdn.shop.example/files/${productId}/trail-jacket-${view}.jpg?v=${number(10)}`,
    created_at: createdAt,
  }));
  const variants = ["Small", "Medium", "Large", "X-Large"].map((size, index) => {
    const id = number(13);
    return {
      id,
      product_id: productId,
      url: `${api}/variants/${id}`,
      title: `${size} / Forest green`,
      sku: `TJ-${number(5)}-${size[0]}`,
      barcode: String(number(13)),
      position: index + 1,
      price: { amount: "149.00", currency_code: "EUR" },
      compare_at_price: null,
      option1: size,
      option2: "Forest green",
      taxable: true,
      requires_shipping: true,
      grams: number(3),
      inventory_item_id: number(13),
      inventory_quantity: number(2),
      inventory_policy: "deny",
      fulfillment_service: "manual",
      image_id: images[0].id,
      created_at: createdAt,
      updated_at: updatedAt,
    };
  });
  return noiseOf(key, serial, bytes, {
    type: "product.updated",
    delivery_id: uuid(),
    api_version: "2026-01",
    shop: { id: number(11), domain: "outdoor.shop.example", timezone: "Europe/Berlin" },
    actor: { id: number(11), type: "staff", email: `staff${number(4)}@shop.example` },
    changed: ["variants.inventory_quantity"],
    product: {
      id: productId,
      url: api,
      title: "Merino trail jacket",
      handle: "merino-trail-jacket",
      body_html:
        "<p>A light jacket for cold mornings, with a merino lining and a shell that keeps out wind and drizzle. " +
        "It packs into its own chest pocket.</p><ul><li>Two-way zip</li><li>Machine wash at 30 degrees</li></ul>",
      product_type: "Jackets",
      status: "active",
      tags: ["autumn", "hiking", "wool"],
      options: [
        { id: number(13), name: "Size", values: variants.map(({ option1 }) => option1) },
        { id: number(13), name: "Colour", values: ["Forest green"] },
      ],
      variants,
      images,
      created_at: createdAt,
      updated_at: updatedAt,
    },
  });
}

export const PAYLOADS = { noise: noiseOf, webhook: webhookOf };

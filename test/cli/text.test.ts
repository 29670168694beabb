import { expect, test } from "vitest";
import { safeJson, safeText, table } from "../../lib/cli/text.js";

const HOSTILE = "a\u001b[2J\u009b\r\n\u202eb\ud800\u2028";

test("controls are shown, and ordinary text of any script is left alone", () => {
  expect(safeText(HOSTILE)).toBe("a\\u001b[2J\\u009b\\u000d\\u000a\\u202eb\\ud800\\u2028");
  expect(safeText("Zoë 商品 שלום 👩‍🔧 C:\\temp")).toBe("Zoë 商品 שלום 👩‍🔧 C:\\temp");
});

test("JSON holds no control but its own newlines, and parses to the same value", () => {
  const json = safeJson({ key: HOSTILE });
  expect(json).toMatch(/^[ -~\n]+$/);
  expect(JSON.parse(json)).toEqual({ key: HOSTILE });
});

test("a table lines up wide and combining characters, and keeps a row on one line", () => {
  const columns = [
    { title: "Key", cell: ([key]) => key },
    { title: "Runs", cell: ([, runs]) => runs, align: "right" },
  ];
  const rows = Object.entries({ 商品: 1, "e\u0301": 20, "a\nb": 300 });
  expect(table(columns, rows).split("\n")).toEqual([
    "Key       Runs",
    "商品         1",
    "e\u0301           20",
    "a\\u000ab   300",
  ]);
});

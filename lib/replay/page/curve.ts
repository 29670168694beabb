import { groupBy } from "../../support/collections.js";
import { percent, plural, repeatsWindows, span } from "../format.js";
import type { SettingResult } from "../result.js";
import { at, html, type Markup } from "./markup.js";

const TICKS_MS = [0.1, 1, 3, 10, 30, 60, 300, 900, 3600, 14_400, 86_400, 604_800].map((seconds) => 1000 * seconds);

/** The share saved against the delay: a dot at the median, and a whisker out to the 99th percentile. */
export function curve(settings: SettingResult[]): Markup {
  const x = delayAxis(settings);
  const y = savedAxis(settings);
  // Curves for different max waits would lie on top of each other, so each has a chart, on the same axes.
  const lines = groupBy(settings, ({ maxWait }) => (repeatsWindows(settings) ? maxWait : ""));
  const placeOf = ({ delayMs, saved }: SettingResult): [number, number] => [x.at(delayMs.median), y.at(saved)];
  const above = new Set(lines.flatMap((line) => [...apart(line, placeOf)]));
  const below = new Set(
    lines.flatMap((line) => [
      ...apart(
        line.filter((setting) => !above.has(setting)),
        placeOf,
      ),
    ]),
  );

  function point(setting: SettingResult, before: SettingResult): Markup {
    const { window, maxWait, runs, saved, delayMs } = setting;
    const [left, right, top] = [at(x.at(delayMs.median)), at(x.at(delayMs.p99)), at(y.at(saved))];
    const [fromLeft, fromTop] = placeOf(before);
    const title = `Window ${window}, max wait ${maxWait}: ${plural(runs, "run")}, ${percent(saved)} saved`;
    const [dx, dy] = above.has(setting) ? [-4, -11] : [4, 21];
    const name = html`<text class="name" x="${left}" y="${top}" dx="${dx}" dy="${dy}">${window}</text>`;
    return html`
      <line class="link" x1="${at(fromLeft)}" y1="${at(fromTop)}" x2="${left}" y2="${top}"/>
      <line class="whisker" x1="${left}" x2="${right}" y1="${top}" y2="${top}"/>
      <circle class="end" cx="${right}" cy="${top}" r="3.5"/>
      <circle cx="${left}" cy="${top}" r="5.5"><title>${title}</title></circle>
      ${(above.has(setting) || below.has(setting)) && name}`;
  }

  const across = y.ticks.map((tick) => {
    const top = at(y.at(tick));
    return html`<line class="grid" x1="0" x2="100%" y1="${top}" y2="${top}"/>
      <text x="-8" y="${top}" dy="4" text-anchor="end">${Math.round(100 * tick)}%</text>`;
  });
  const down = x.ticks.map((tick) => {
    const left = at(x.at(tick));
    return html`<line class="grid" y1="0" y2="100%" x1="${left}" x2="${left}"/>
      <text x="${left}" y="100%" dy="18" text-anchor="middle">${span(tick)}</text>`;
  });
  const charts = lines.map(
    (line) => html`<div>
      ${lines.length > 1 && html`<h3>Max wait ${line[0].maxWait}</h3>`}
      <div class="curve"><svg role="img" aria-label="Share of runs saved against delay. The table has the figures.">
        ${across}${down}
        <text x="50%" y="100%" dy="38" text-anchor="middle">Delay (logarithmic)</text>
        ${line.map((setting, index) => point(setting, line[index - 1] ?? setting))}
      </svg></div>
    </div>`,
  );
  return html`<div class="curves">${charts}</div>`;
}

function delayAxis(settings: SettingResult[]) {
  const log = (ms: number) => Math.log(Math.max(ms, 100));
  const from = Math.min(...settings.map(({ delayMs }) => log(delayMs.median))) - 0.5;
  const to = Math.max(from + 2, ...settings.map(({ delayMs }) => log(delayMs.p99) + 0.4));
  const position = (ms: number) => (log(ms) - from) / (to - from);
  const ticks = TICKS_MS.filter((ms) => log(ms) >= from && log(ms) <= to);
  return { at: position, ticks: [...apart(ticks, (ms) => [position(ms), 0])] };
}

function savedAxis(settings: SettingResult[]) {
  const most = Math.max(...settings.map(({ saved }) => saved));
  const top = [0.05, 0.1, 0.25, 0.5].find((share) => share >= most) ?? 1;
  return { at: (share: number) => 1 - share / top, ticks: [0, 1, 2, 3, 4, 5].map((fifths) => (top * fifths) / 5) };
}

/** Those whose labels would not run into an earlier one's on a narrow screen. */
function apart<T>(values: T[], placeOf: (value: T) => [number, number]): Set<T> {
  const kept = new Set<T>();
  for (const value of values) {
    const [x, y] = placeOf(value);
    if ([...kept].map(placeOf).every(([a, b]) => Math.abs(a - x) > 0.1 || Math.abs(b - y) > 0.06)) kept.add(value);
  }
  return kept;
}

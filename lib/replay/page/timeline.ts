import { count, plural, repeatsWindows, span, utc } from "../format.js";
import type { BusyKey, SettingResult } from "../result.js";
import { at, html, type Markup } from "./markup.js";

const MAX_KEY_LENGTH = 300;

/** One key: a lane of its events, and below it a lane of waits and runs for each setting. */
export function timeline({ key, events, runs, timeline }: BusyKey, settings: SettingResult[]): Markup {
  const { fromMs, toMs, waits } = timeline;
  const x = (ms: number) => at(Math.min(1, Math.max(0, (ms - fromMs) / (toMs - fromMs))));
  const most = Math.max(...timeline.events);

  const bars = timeline.events.map((number, part, { length }) => {
    const middle = at((part + 0.5) / length);
    return number > 0 && html`<line x1="${middle}" x2="${middle}" y1="100%" y2="${at(0.7 * (1 - number / most))}"/>`;
  });
  const lanes = settings.map(({ window, maxWait }, index) => {
    const marks = (waits[index] ?? []).map(({ sinceMs, runAtMs }) => [
      html`<line class="wait" x1="${x(sinceMs)}" x2="${x(runAtMs)}" y1="50%" y2="50%"/>`,
      runAtMs <= toMs && html`<line class="run" x1="${x(runAtMs)}" x2="${x(runAtMs)}" y1="15%" y2="85%"/>`,
    ]);
    const name = repeatsWindows(settings) ? `${window} / ${maxWait}` : window;
    return html`<span>${name}</span><svg aria-hidden="true">${marks}</svg><span>${plural(runs[index] ?? 0, "run")}</span>`;
  });

  return html`
    <article>
      <h3>${key === "" ? "All events" : html`<code>${visible(key)}</code>`}</h3>
      <div class="lanes">
        <span>Events</span><svg class="events" aria-hidden="true">${bars}</svg><span>${count(events)}</span>
        ${lanes}
      </div>
      <p class="stretch">${span(toMs - fromMs)} from ${utc(fromMs)}</p>
    </article>`;
}

/** A browser would hide control characters, and a direction override would make one key read as another. */
function visible(key: string): string {
  const short = key.length > MAX_KEY_LENGTH ? `${key.slice(0, MAX_KEY_LENGTH)}…` : key;
  return short.replace(/[\p{Control}\p{Bidi_Control}\p{Surrogate}]/gu, (char) => `<U+${hex(char)}>`);
}

const hex = (char: string) => char.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");

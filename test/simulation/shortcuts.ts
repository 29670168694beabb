// Wrong versions of the product, to show that the checker catches them. Each is some replacements in its source.
import { readFileSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build } from "esbuild";

const sixTimeouts = [
  "job/limits.ts",
  "functionTimeoutSeconds(job) + LEASE_MARGIN_MS / 1000",
  "6 * functionTimeoutSeconds(job)",
];

/**
 * Each is `[seed, profile, the rule that it breaks, ...[file, from, to]]`. The seed is where a test starts to look;
 * `npm run simulate -- --shortcuts` finds the first that catches each.
 */
// biome-ignore format: a table
export const SHORTCUTS = {
  // The tempting shortcuts of docs/architecture.md.
  "skipping the send because a burst is open": [20, "crowded", "lost",
    ["protocol/timers.ts", "if (reliableTimer(rules, head, nowMs)) return;", "if (head.openedBy !== token) return;"]],
  "dropping a timer only because its token is stale": [5, "crowded", "lost",
    ["protocol/timers.ts", "if (givesWay(rules, head, timer, runtime.clock.now())) {", "if (timer.token !== head.token) {"]],
  "dropping a timer because a run is under way": [105, "crowded", "lost",
    ["consumer/follow-timers.ts", "return wake ? table.get<Head>(state.head) : waitOrGiveWay(backend, timer, state.head);", "return head;"]],
  "settling without comparing tokens": [9, "crowded", "lost",
    ["protocol/head.ts", 'all(holdsLease, equals("token", head.token))', "holdsLease"]],
  "recording a timer in a later phase than it was sent in": [38, "crowded", "lost",
    ["protocol/timers.ts", "await recordTimer(backend, current, { id: token, firesAtMs })", "await recordTimer(backend, (await backend.table.get(current)) ?? current, { id: token, firesAtMs })"],
    ["protocol/timers.ts", 'all(samePhase(head), any(differs("queuedTimerPhase", phase), isLaterCopy))', 'present("lastAtMs")']],
  "giving a timer a new id when it is sent again": [22, "crowded", "lost",
    ["protocol/timers.ts", "{ ...timer, token: head.token, resentAtMs,", "{ ...timer, id: backend.runtime.newId(), token: head.token, resentAtMs,"]],

  // Faults that an earlier release had.
  "letting a first try land after its repeat": [30, "stragglers", "lost|order|repeat",
    ["protocol/late-writes.ts", "]: nowMs + BAR_MS, barredUntilMs", "]: undefined, barredUntilMs"]],
  "storing an event again that has run": [86, "stragglers", "repeat",
    ["protocol/late-writes.ts", 'bar && all(differs("claimedToken", token), lacks("ranTokens", token)),', ""]],
  "forgetting a version with its token": [22, "mixed", "order",
    ["protocol/stored-event.ts", "hasOrder(row) ? RETENTION_MS : 0", "0"]],
  "running a version where an earlier policy stored it": [7, "policyChange", "order",
    ["consumer/open-events.ts", 'keeps === "last" &&', "false &&"]],
  "waiting for a lock until its lease would end": [26, "contended", "late",
    ["protocol/gate/ledger.ts", "if (next) called.set", "if (false) called.set"]],
  "relying on a timer that fires too late": [63, "timing", "late",
    ["protocol/state.ts", "return firesAtMs < Math.max(runnableAtMs(rules, head), nowMs) + ROUNDING_MS;", "return true;"]],
  "leaving a failed message hidden": [2, "mixed", "late",
    ["consumer/consume.ts", "if (!message.receiptHandle ||", "if (true ||"], sixTimeouts],
  "hiding a killed run's message for six timeouts": [9, "mixed", "late", sixTimeouts],
  "waiting behind a failed item that was not moved": [44, "contended", "late",
    ["protocol/layouts/set.ts", '(layout === "list" && (listedAtMs(item.sk) ?? 0) > nowMs)', 'layout === "list"']],
  "parsing a whole batch, however long that takes": [1, "heavy", "convergence",
    ["consumer/open-events.ts", "startMs > latestStartMs(invocation) - SPARE_MS || ", ""]],
  "storing a batch's outcome faster than its partition takes it": [9, "heavy", "repeat|convergence",
    ["protocol/layouts/set.ts", "const WRITE_UNITS_PER_MS = 0.5;", "const WRITE_UNITS_PER_MS = 500;"],
    ["aws/backend.ts", "isPassing(error) && atMs < untilMs", "false"]],
  "giving up on a throttled import": [9, "heavy", "pace",
    ["producer/store-writes.ts", "const THROTTLED_MS = 10_000;", "const THROTTLED_MS = 0;"]],
  "counting no item of a batch after one could not be removed": [3, "batches", "counters",
    ["protocol/layouts/set.ts", "return { ready, dueTimes, fault };", "if (fault) tally.succeeded = tally.dropped = 0; return { ready, dueTimes, fault };"]],
  "reading all that has failed for each new event": [1, "failing", "reads",
    ["protocol/layouts/set.ts", "const LONGEST_BREAK_MS = 60_000;", "const LONGEST_BREAK_MS = 0;"]],
  "giving an event the id of its batch": [117, "mixed", "id",
    ["consumer/call-handler.ts", 'tokenOf(event, "idOf")', "facts.id"]],

  // These try the checker's other rules.
  "ignoring the window of a job with a lock or a limit": [1, "limits", "early",
    ["protocol/state.ts", "else due = rules.due(head);", "else due = rules.isLimited ? { atMs: head.lastAtMs, reason: 'window' } : rules.due(head);"],
    ["policies/index.ts", "export function rulesOf(", "export const rulesOf = (job) => ({ ...trueRulesOf(job), isLimited: job.lock || job.concurrency || job.rateLimits.length });\nfunction trueRulesOf("]],
  "ignoring the hold of a job with no limit": [1, "held", "hold",
    ["protocol/gate/admit.ts", "return holdJob(backend, untilMs);", "return;"]],
  "ignoring a hold at a concurrency limit": [1, "held", "hold",
    ["protocol/gate/admit.ts", "held.map(ledger.use)", "held.filter(({ limit }) => limit.perMs).map(ledger.use)"]],
  "serving the last to come first": [1, "queued", "fifo",
    ["protocol/gate/lines.ts", "kept ?? placeAt(runtime.clock.now())", "kept ?? placeAt(4e12 - runtime.clock.now())"]],
  "making all tenants wait in one queue": [1, "queued", "turns",
    ["protocol/gate/limits.ts", "own.length > 0 ? hash", "false ? hash"]],
  "cancelling a later event of a set with a write that lands late": [1, "cancelled", "cancel",
    ["protocol/layouts/cancel.ts", "const removal = await removeItem(backend, item as Item);", "const removal = (await table.delete(item, present('lastAtMs'))) ? 'removed' : 'gone';"]],
  "giving up a cancel whose request timed out": [1, "cancelled", "cancel",
    ["protocol/layouts/cancel.ts", "if (events.length > 0) await", "if (events.length > 0 && backend.runtime.clock.now() < startMs + 4000) await"],
    ["protocol/layouts/cancel.ts", "const result = { cancelled: 0,", "const startMs = backend.runtime.clock.now();\nconst result = { cancelled: 0,"]],
  "retrying with no backoff": [1, "mixed", "early",
    ["policies/retry.ts", "dueAtMs: nowMs + backoffMs(job, attempts, random)", "dueAtMs: nowMs"]],
  "leaving backoffs alone in flushAll": [1, "flushed", "late",
    ["admin/flush.ts", "!!attempts || ", ""]],
  "ending windows and delays in flushAll": [1, "flushed", "early",
    ["admin/flush.ts", "!!attempts || ", "true || "]],
  "taking a lock that is held": [17, "contended", "overlap",
    ["protocol/gate/limits.ts", 'scope: "key", limit: 1,', 'scope: "key", limit: 2,']],
  "starting a run whose ticket came late": [3, "limits", "rate",
    ["protocol/gate/admit.ts", "giveUp((latestMs) => latestMs < clock.now());", ""],
    ["protocol/gate/admit.ts", "every((latestMs) => clock.now() <= latestMs)", "every(() => true)"]],
  "holding a slot only as long as a ticket does": [7, "limits", "concurrency",
    ["protocol/gate/admit.ts", "[lease.untilMs, 1, lease.id]", "[nowMs + 1000, 1, lease.id]"]],
  "keeping a slot after the run": [7, "limits", "late",
    ["consumer/attempt.ts", "if (!isHung) await free();", ""]],
  "running during a pause": [24, "limits", "pause",
    ["consumer/run-claimed.ts", "if (stop) {", "if (false) {"]],
  "holding nobody else after a 429": [1, "held", "hold",
    ["consumer/attempt.ts", "if (ending.all)", "if (false)"]],
  "running a delayed event with its window": [10, "timing", "early",
    ["protocol/state.ts", "if (dueAtMs !== undefined) due", "if (dueAtMs !== undefined && head.attempts) due"]],
  "cancelling whatever the row holds by then": [203, "cancelled", "cancel",
    ["protocol/head.ts", 'all(equals("token", head.token), present("lastAtMs"), equals("epoch", head.epoch))', 'present("lastAtMs")']],
  "ordering a conversation by its publishers' clocks": [15, "batches", "order",
    ["protocol/layouts/put.ts", "await lastListedAtMs(backend, pk)", "0"]],
  "aborting no run": [105, "timing", "abort",
    ["consumer/call-handler.ts", "if (now?.openedBy)", "if (false)"]],
  "ignoring versions": [2, "mixed", "order",
    ["protocol/head.ts", "if (!hasOrder(order)) return undefined;", "return undefined;"]],
  "admitting every unique event": [136, "mixed", "unique",
    ["protocol/head.ts", "admission && admits(admission, nowMs)", "undefined"]],
  "dead-lettering at the first failure": [3, "mixed", "attempts",
    ["policies/retry.ts", "verdict.permanent || isLastAttempt(job, event)", "true"]],
  "dead-lettering a batch with its bad event": [13, "batches", "neighbour",
    ["protocol/layouts/set.ts", "const isTelling = judged", "const isTelling = false && judged"]],
  "settling without a TTL": [1, "crowded", "ttl",
    ["protocol/head.ts", "{ ...SETTLED, ttl }", "SETTLED"]],
};

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

async function productWith(name, edits) {
  const sources = new Map();
  for (const [file, from, to] of edits) {
    const path = pathOf(`../../lib/${file}`);
    const contents = sources.get(path) ?? readFileSync(path, "utf8");
    if (!contents.includes(from)) throw new Error(`${file} no longer holds ${from}`);
    sources.set(path, contents.replace(from, to));
  }

  const outfile = pathOf(`../../node_modules/.cache/shortcuts/${name.replace(/\W+/g, "-")}.mjs`);
  const load = ({ path }) => (sources.has(path) ? { contents: sources.get(path), loader: "ts" } : undefined);
  await build({
    entryPoints: [pathOf("product.ts")],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    packages: "external",
    logLevel: "error",
    plugins: [{ name: "shortcut", setup: (builder) => builder.onLoad({ filter: /\.ts$/ }, load) }],
  });
  return import(pathToFileURL(outfile).href);
}

/** Returns the first of `count` seeds at which the checker names the promise that the shortcut breaks. */
export async function catchShortcut(simulator, name, { from = SHORTCUTS[name][0], count = 20 } = {}) {
  const [, profile, rule, ...edits] = SHORTCUTS[name];
  const product = await productWith(name, edits);
  for (let seed = from; seed < from + count; seed++) {
    const { broken } = await simulator.play(product, seed, profile);
    if (broken.some((sentence) => sentence.match(`^(${rule}):`))) return { seed, profile };
  }
}

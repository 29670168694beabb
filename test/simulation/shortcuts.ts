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
  // The tempting shortcuts of docs/internals/architecture.md.
  "skipping the send because a burst is open": [24, "crowded", "lost",
    ["protocol/decide.ts", "if (reliableTimerOf(state, nowMs) && !hasObsoleteParking(head)) return undefined;", "if (state.head.openedBy !== token) return undefined;"]],
  "dropping a timer only because its token is stale": [4, "crowded", "lost",
    ["protocol/decide.ts", "if (reliable && !isRecorded(timer, reliable))", "if (timer.token !== head.token)"]],
  "dropping a timer because a run is under way": [86, "crowded", "lost",
    ["protocol/decide.ts", 'if (state.name === "settled")', 'if (state.name === "settled" || state.name === "running")']],
  "settling without comparing tokens": [7, "crowded", "lost",
    ["protocol/lease.ts", 'Condition => equals("token", head.token);', "Condition => all();"]],
  "recording a timer in a later phase than it was sent in": [2, "crowded", "lost",
    ["protocol/timers.ts", "await recordTimer(backend, current, { id: token,", "await recordTimer(backend, (await backend.table.get(current)) ?? current, { id: token,"],
    ["protocol/timers.ts", "all(samePhase(head), any(hasNoRecord, hasEarlierCopy))", 'present("lastAtMs")']],
  "giving a timer a new id when it is sent again": [9, "crowded", "lost",
    ["protocol/timers.ts", "{ ...message, token: head.token, resentAtMs }", "{ ...message, id: backend.runtime.newId(), token: head.token, resentAtMs }"]],

  // Writes that land late or twice, and the order of events.
  "letting a first try land after its repeat": [11, "stragglers", "lost|order|repeat",
    ["protocol/fencing.ts", "[fenceAttribute(token)]: nowMs + FENCE_MS,", ""]],
  "storing an event again that has run": [221, "stragglers", "repeat",
    ["protocol/fencing.ts", 'isRepeat && all(differs("claimedToken", token), lacks("ranTokens", token)),', ""]],
  "leaving no fence in a set's head for a flush that timed out": [1117, "lateFlushes", "lost",
    ["protocol/head.ts", "await writeOnce<Head>(backend, key, {\n    token: epoch,", "await (async ({ change, when }) => ({ row: await backend.table.update(key, change, when), isStored: true }))({"]],
  "leaving no fence for the claimed token that a cancel removes": [16, "cancelledRuns", "lost",
    ["protocol/head.ts", "...(claimedToken && fenceFor(claimedToken, nowMs))", ""]],
  "ignoring versions": [8, "mixed", "order",
    ["protocol/stored-event.ts", "if (!hasOrder(order)) return undefined;", "return undefined;"]],
  "forgetting a version with its token": [2, "mixed", "order",
    ["protocol/stored-event.ts", "hasOrder(row) ? RETENTION_MS : 0", "0"]],
  "running a version where an earlier policy stored it": [208, "policyChange", "order",
    ["consumer/open-events.ts", 'rulesOf(job.settings).keeps === "last" &&', "false &&"]],
  "ordering a conversation by its publishers' clocks": [33, "batches", "order",
    ["protocol/drivers/set-tail.ts", "Math.max(tail.lastMs + 1,", "Math.max(0,"]],
  "admitting every unique event": [20, "mixed", "unique",
    ["protocol/head.ts", "admission && admits(admission, nowMs)", "undefined"]],

  // When a run starts.
  "relying on a timer that fires too late": [20, "timing", "late",
    ["protocol/timer-record.ts", "return firesAtMs < Math.max(runnableAtMs, nowMs) + ROUNDING_MS;", "return true;"]],
  "leaving a failed message hidden": [8, "mixed", "late",
    ["consumer/consume.ts", "if (!record.receiptHandle ||", "if (true ||"],
    sixTimeouts],
  "hiding a killed run's message for six timeouts": [8, "mixed", "late",
    sixTimeouts],
  "waiting behind a failed item that was not moved": [699, "contended", "late",
    ["protocol/drivers/serial-set.ts", "(sortedAtMs(waiting.sk) ?? 0) > nowMs && ", ""]],
  "running a delayed event with its window": [10, "timing", "early",
    ["protocol/state.ts", "if (dueAtMs !== undefined) due", "if (dueAtMs !== undefined && head.attempts) due"]],
  "ignoring the window of a job with a lock or a limit": [5, "limits", "early",
    ["policies/index.ts", 'rulesOf({ policy }: Pick<JobSettings, "policy">): Rules {', "rulesOf({ policy, lock, concurrencyLimits, rateLimits }) { if (lock || concurrencyLimits?.length || rateLimits?.length) policy = { ...policy, windowMs: 0 };"]],
  "retrying with no backoff": [7, "mixed", "early",
    ["policies/retry.ts", "dueAtMs: nowMs + backoffMs(job, attempts, random)", "dueAtMs: nowMs"]],
  "starting a throttle's runs less than a window apart": [6, "throttled", "early",
    ["policies/debounce.ts", "const isThrottle = leading &&", "const isThrottle = false &&"]],
  "telling a run the time of its start as its due time": [50, "timing", "dueAt",
    ["consumer/attempt.ts", "new Date(work.dueAtMs)", "new Date(nowMs)"]],
  "aborting no run": [1, "aborted", "abort",
    ["consumer/call-handler.ts", "if (now?.openedBy)", "if (false)"]],
  "aborting a run with no newer event": [1, "aborted", "abort",
    ["consumer/call-handler.ts", "if (now?.openedBy)", "if (now)"]],
  "aborting a run past maxWait": [339, "interrupted", "abort",
    ["consumer/attempt.ts", "Math.min(maxWaitEndMs, head.runByMs ?? Infinity)", "(head.runByMs ?? Infinity)"]],
  "aborting a batch's retry past maxWait": [667, "interrupted", "abort",
    ["consumer/attempt.ts", "head.firstAtMs ?? (rules.batch &&", "head.firstAtMs ?? (undefined &&"]],
  "putting back a burst that a delayed event has ended": [55, "interrupted", "early",
    ["protocol/lease.ts", 'missing("hasBurstEnded"), ', ""]],

  // Batches.
  "lowering an item's count for events that a cancel has removed": [229, "interrupted", "late",
    ["protocol/drivers/items.ts", 'all(present("lastAtMs"), countIncludesThisEvent)', 'present("lastAtMs")']],
  "superseding a dead letter by an earlier event in another shard": [11, "resharded", "lost",
    ["protocol/drivers/tombstones.ts", "keepsToken || cameBeforeDeadLetter(item, shard, last)", "keepsToken"]],
  "letting an aborted retry wait for the time of the event that has replaced its own": [667, "interrupted", "late",
    ["protocol/lease.ts", "wasAborted && wasDueAtMs !== undefined", "false"]],
  "taking a key's tombstone from the run in its other shard": [81, "resharded", "order|lost|ttl",
    ["protocol/drivers/tombstones.ts", 'equals("token", stored?.token), ', ""]],
  "leaving a tombstone pinned after the lost reply of a cancel": [122009716, "deadLetters", "ttl",
    ["protocol/drivers/tombstones.ts", 'any(equals("token", last.token), isWritten)', 'equals("token", last.token)']],
  "keeping the first time of a batch, and not the earliest": [11, "digests", "late",
    ["protocol/drivers/notify-set.ts", "if (runByMs === undefined || !isWaiting(head) ||", "if (true ||"]],
  "opening a window for an event that has its own time": [5, "digests", "early",
    ["protocol/drivers/notify-set.ts", "windowsMs.length === 0", "false"],
    ["protocol/drivers/set-read.ts", "let isDue = false;", "let isDue = true;"]],
  "running a batch at the time of a cancelled event": [41, "digests", "early",
    ["protocol/drivers/set-read.ts", "let isDue = false;", "let isDue = true;"]],
  "restarting the window of a batch that has come due": [2, "overdue", "late",
    ["protocol/drivers/notify-set.ts", "const when = cannotBePutOff(", "const when = undefined && cannotBePutOff("]],
  "counting the events behind a failed item as handled": [7, "batches", "lost",
    ["consumer/results.ts", "if (isOrdered && own) {", "if (false) {"]],
  "failing the events behind a failed item": [7, "batches", "attempts",
    ["consumer/results.ts", "const own = failedItems.get(event);", "const own = failedItems.get(event) ?? (isOrdered ? [...results.values()].find((each) => failedItems.size > 0 && each.type === 'failed') : undefined);"],
    ["consumer/results.ts", "if (isOrdered && own) {", "if (false) {"]],
  "dead-lettering a batch with its bad event": [4, "batches", "neighbour",
    ["protocol/drivers/set-run.ts", "const advancesSearch = rules.batch !== undefined", "const advancesSearch = false"],
    ["policies/retry.ts", "runSize > 1 ?", "false ?"]],
  "dead-lettering at the first failure": [3, "mixed", "attempts",
    ["policies/retry.ts", "if (permanent) return", "if (true) return"]],
  "giving an event the id of its batch": [3, "batches", "id",
    ["consumer/call-handler.ts", 'idOf(event, "idOf")', "facts.id"]],
  "putting more than maxSize into a batch": [7, "batches", "shape",
    ["protocol/drivers/set-read.ts", "copies.size >= maxItems ||", "copies.size > maxItems ||"]],
  "counting no item of a batch after one could not be removed": [3, "batches", "counters",
    ["protocol/drivers/set-run.ts", "if (fault) {", "if (fault) { sinks.counts.succeeded = sinks.counts.dropped = 0;"]],
  "reading all that has failed for each new event": [1, "failing", "reads",
    ["protocol/drivers/set-run.ts", "const MAX_OUTAGE_HOLD_MS = 60_000;", "const MAX_OUTAGE_HOLD_MS = 0;"]],
  "parsing a whole batch, however long that takes": [3, "heavy", "convergence",
    ["consumer/open-events.ts", "startMs > latestStartMs(invocation) - LIMITER_MS || ", ""]],
  "storing a batch's outcome faster than its partition takes it": [6, "heavy", "repeat|convergence",
    ["protocol/drivers/set-read.ts", "const WRITE_UNITS_PER_MS = 0.5;", "const WRITE_UNITS_PER_MS = 500;"],
    ["aws/backend.ts", "isTransient(error) && atMs < untilMs", "false"]],
  "giving up on a throttled import": [6, "heavy", "pace",
    ["producer/store-writes.ts", "const MAX_THROTTLED_MS = 10_000;", "const MAX_THROTTLED_MS = 0;"]],

  // Locks, limits, holds and pauses.
  "taking a lock that is held": [8, "contended", "overlap",
    ["protocol/limiter/limits.ts", 'scope: "key", size: 1,', 'scope: "key", size: 2,']],
  "waiting for a lock until its lease would end": [9, "contended", "late",
    ["protocol/limiter/limit-store.ts", "return inParallel(waiters,", "return inParallel([],"]],
  "starting a run whose permit came late": [54, "limits", "rate",
    ["protocol/limiter/admit.ts", "lease.untilMs : clock.now() + limit.perMs", "lease.untilMs : 0"]],
  "keeping a slot for a second, and not for the lease": [4, "limits", "concurrency",
    ["protocol/limiter/admit.ts", "{ untilMs: lease.untilMs, ownerId:", "{ untilMs: nowMs + 1000, ownerId:"],
    ["protocol/limiter/admit.ts", "? lease.untilMs :", "? 0 :"]],
  "freeing a running permit's slots for its second copy": [42, "queued", "concurrency|overlap",
    ["protocol/limiter/permits.ts", "return head?.permitId === id &&", "return false &&"]],
  "keeping a slot after the run": [2, "limits", "late",
    ["consumer/attempt.ts", "if (!isHung) await admitted.freeSlots();", ""]],
  "keeping a tenant's first limit": [1, "plans", "late|rate|concurrency",
    ["protocol/limiter/admit.ts", "if (sizesAtMs >= (state.eventSize?.atMs ?? 0))", "if (!state.eventSize)"]],
  "letting an older event set a tenant's limit": [115, "plans", "late|rate|concurrency",
    ["protocol/limiter/admit.ts", "if (sizesAtMs >= (state.eventSize?.atMs ?? 0))", "if (true)"]],
  "leaving a run parked whose newer event has another limit": [5, "plans", "late",
    ["protocol/state.ts", "return parking?.terms !== undefined &&", "return false &&"]],

  // Who goes first.
  "serving the last to come first": [1, "queued", "fifo",
    ["protocol/limiter/entries.ts", "positionAt(runtime.clock.now())", "positionAt(4e12 - runtime.clock.now())"]],
  "making all tenants wait in one queue": [4, "queued", "turns",
    ["protocol/limiter/entries.ts", "queueName(TENANT_QUEUE, queueIdentityOf(requirements))", 'queueName(TENANT_QUEUE, "")']],
  "forgetting a tenant's last turn": [4, "ranked", "turns",
    ["protocol/limiter/dispatcher/planner.ts", "pointerTo(queue, next, lastTurnMs)", "pointerTo(queue, next, 0)"],
    ["protocol/limiter/dispatcher/shared-turns.ts", "recordTurns(state, turns)", "true"]],
  "counting a tenant's turn in its own job alone": [22, "ranked", "turns",
    ["protocol/limiter/dispatcher/shared-turns.ts", "recordTurns(state, turns)", "true"]],
  "ignoring priority": [9, "ranked", "priority",
    ["protocol/limiter/requirements.ts", "headStartMs: readHeadStartMs(job, event)", "headStartMs: 0"]],
  "passing the earlier run of another job": [12, "ranked", "fifo|priority",
    ["protocol/limiter/waiters.ts", "waiter.job === job || waiter.fromMs <= nowMs", "waiter.job === job"]],
  "letting a run out of its wait queue although its capacity was taken": [131000593, "ranked", "priority",
    ["protocol/limiter/limit-store.ts", "reservations.isOvertaken = thisTry.hasOvertakenRun;", ""]],
  "letting two jobs wait for each other at two buckets": [19, "twoBuckets", "late",
    ["protocol/limiter/waiters.ts", "mayWaitInCircle(each, aheadOf(each), state.turns)", "false"]],
  "keeping room for a run that waits for the very waiter that keeps it": [232, "twoBuckets", "late",
    ["protocol/limiter/waiters.ts", "({ waiter, keptCost: 0 })", "({ waiter, ...obstaclesOf(state, limit, waiter, aheadOf(waiter)) })"]],
  "giving a turn to a stale pointer": [6, "manyTenants", "turns",
    ["protocol/limiter/dispatcher/planner.ts", "if (!run || isStale(pointer, run))", "if (!run)"]],
  "delaying a message that cannot be used beside a crashed run": [141200059, "limits", "late",
    ["protocol/decide.ts", "isExcluded ? nowMs : nextTryAtMs(message, nowMs)", "nextTryAtMs(message, nowMs)"]],
  "taking an entry that is being written for one that never was": [141300004, "queued", "late",
    ["protocol/limiter/permits.ts", "(await sleep(clock, ENTRY_WRITE_MS).then(isQueued))", "false"]],

  // The dispatcher.
  "relying on a pointer that a round under way may drop": [87, "limits", "lost|late",
    ["protocol/limiter/dispatcher/announce.ts", "row?.dueAtMs === undefined || row.leaseUntilMs !== undefined", "row?.dueAtMs === undefined"]],
  "asking for no round after the one under way": [269, "limits", "lost|late",
    ["protocol/limiter/dispatcher/loop.ts", "if (after?.again)", "if (isDueNow)"]],
  "letting the SDK repeat an announcement with the same token": [116010168, "limits", "lost",
    ["protocol/limiter/dispatcher/announce.ts", "table.tryUpdate<Announcement>", "table.update<Announcement>"]],
  "losing the pages of a group": [1, "manyTenants", "lost",
    ["protocol/limiter/dispatcher/queue-index.ts", "if (!page) return;\n    this.#remove", "if (!page || group !== READY_GROUP) return;\n    this.#remove"]],

  // Pauses and holds.
  "running during a pause": [2, "limits", "pause",
    ["protocol/limiter/holds.ts", '[{ reason: "paused" }, { reason: "retryAfter" }]', '[{ reason: "retryAfter" }]']],
  "running during a tenant's pause": [16, "tenants", "pause",
    ["protocol/limiter/holds.ts", "...jobWideScopes(job), ...paused,", "...jobWideScopes(job),"]],
  "leaving a tenant's runs asleep after its resume": [9, "tenants", "late",
    ["admin/holds.ts", "await inParallel(wakes,", "await inParallel(scopes.some((scope) => scope.tenantId) ? [] : wakes,"]],
  "ignoring a hold on a tenant": [1, "held", "hold",
    ["protocol/limiter/holds.ts", "...paused, ...tenantScopes(job, owners)", "...paused"]],
  "ignoring a hold on a bucket": [7, "tenants", "hold",
    ["protocol/limiter/holds.ts", "const ranges = [undefined, ...bucketsOf(job)]", "const ranges = [undefined]"]],
  "ignoring a hold on a job": [5, "held", "hold",
    ["protocol/limiter/holds.ts", '[{ reason: "paused" }, { reason: "retryAfter" }]', '[{ reason: "paused" }]']],
  "leaving holds alone in flushAll": [180, "tenants", "late",
    ["admin/flush.ts", "await endHolds(backend, tenantId);", "[];"]],

  // Cancels, flushes and the TTL.
  "cancelling whatever the row holds when a late write lands": [69, "cancelled", "cancel",
    ["protocol/head.ts", 'all(sameEpoch(head), equals("token", head.token), remembersNoMore(head))', 'present("lastAtMs")']],
  "cancelling a later event of a set with a write that lands late": [163, "cancelled", "cancel",
    ["protocol/drivers/set-admin.ts", "const removal = await removeItem(backend, item);", "const removal = (await table.delete(item, present('lastAtMs'))) ? 'removed' : 'gone';"],
    ["protocol/drivers/set-admin.ts", 'import assert from "node:assert";', 'import assert from "node:assert"; import { present } from "../../aws/expression.js";']],
  "giving up a cancel whose request timed out": [94, "cancelled", "cancel",
    ["protocol/cancel.ts", "const total = {", "const startMs = backend.runtime.clock.now(); const total = {"],
    ["protocol/cancel.ts", "if (events.length === 0)", "if (events.length === 0 || backend.runtime.clock.now() > startMs + 4000)"]],
  "leaving backoffs alone in flushAll": [4, "flushed", "late",
    ["protocol/head.ts", "...(isInBackoff && { dueAtMs: nowMs }),", ""]],
  "ending a delay in flushAll": [54, "flushed", "early",
    ["protocol/head.ts", "attempts !== undefined && dueAtMs > nowMs", "dueAtMs > nowMs"]],
  "settling without a TTL": [1, "crowded", "ttl",
    ["protocol/lease.ts", 'set: { ...clearedBy("settle"), ttl } }', 'set: clearedBy("settle") }']],

  // Dead letters.
  "letting the row of a dead letter's key expire": [12, "deadLetters", "lost",
    ["protocol/pins.ts", "failureTtl(app) ?? DISTANT_TTL", "0"]],
  "keeping the row of a key whose dead letter has gone": [21, "deadLetters", "ttl",
    ["protocol/pins.ts", "if ((row.ttl ?? 0) > ttl)", "if (false)"]],
  "redriving over a newer event that has run": [48, "deadLetters", "order",
    ["protocol/drivers/single-event-admin.ts", "!head && deadLetter.row !== KEY_ROW", "!head"]],
  "making a redriven event wait for its window": [1, "deadLetters", "late",
    ["protocol/dead-letters.ts", "dueAtMs: backend.runtime.clock.now()", "windowMs: 60_000"]],

  // Events that are delivered again.
  "giving each delivery a new id": [1, "redelivered", "id",
    ["producer/command.ts", "ownId ?? originId;", "ownId;"]],
  "giving a repeat a head of its own": [36, "redelivered", "once",
    ["protocol/drivers/single-event.ts", "EVENT_PREFIX + eventId", "EVENT_PREFIX + event.token.replace(':', '-')"]],
  "not looking for a repeat among a set's items": [35, "redelivered", "once",
    ["protocol/drivers/set-tail.ts", "if (this.#repeatSinceMs === Infinity) return false;", "return false;"]],
  "handing a batch two copies of one event": [2, "redelivered", "shape",
    ["protocol/drivers/set-read.ts", "takenIds.has(eventIdOf(item))", "false"]],
  "giving an outbox row a new id at each pass": [1, "outbox", "id",
    ["outbox/relay-pass.ts", "schema, id, createdAt, record]", "schema, id, nowMs, record]"]],
  "letting a relay that has lost its lock write with no time": [54, "outbox", "order|lost",
    ["outbox/relay-pass.ts", 'sent: { source: "outbox", atMs: nowMs },', ""]],
  "forgetting the user's id": [2, "ownIds", "once",
    ["producer/repeats.ts", "if (!hasExpired(row, runtime.clock.now()))", "if (false)"]],
  "remembering an id whose event was not stored": [30, "ownIds", "lost",
    ["producer/run-commands.ts", "{ command, outcome: result.outcome } : [];", '{ command, outcome: result.outcome } : { command, outcome: "accepted" };']],
  "remembering a key's last id although an earlier one failed": [87, "ownIds", "order|lost",
    ["producer/repeats.ts", "if (failed) errors", "if (false) errors"]],
  "dropping the last event of a message whose earlier one is stored again": [106, "redelivered", "order|lost",
    ["producer/repeats.ts", "replacedKeys.has(jobAndKeyOf(command))", "false"]],
};

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

async function productWith(name, edits) {
  const sources = new Map();
  for (const [file, from, to] of edits) {
    const path = pathOf(`../../lib/${file}`);
    const contents = sources.get(path) ?? readFileSync(path, "utf8");
    if (!contents.includes(from)) throw new Error(`${file} no longer contains ${from}`);
    sources.set(
      path,
      contents.replace(from, () => to),
    );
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

/** Any change of the engine moves the seeds at which a mistake shows, so the search goes on this far. */
const MAX_SEEDS = 2000;

/** Returns the first of `count` seeds at which the checker names the promise that the shortcut breaks. */
export async function catchShortcut(simulator, name, { from = SHORTCUTS[name][0], count = MAX_SEEDS } = {}) {
  const [, profile, rule, ...edits] = SHORTCUTS[name];
  const product = await productWith(name, edits);
  for (let seed = from; seed < from + count; seed++) {
    const { broken } = await simulator.play(product, seed, profile);
    if (broken.some((sentence) => sentence.match(`^(${rule}):`))) return { seed, profile };
  }
}

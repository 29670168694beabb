// The rules of docs/guarantees.md and docs/policies.md. The checker follows each event from its publish to its end, and
// knows nothing of the product but the options that a job was given.
import { limitsOf, usedOf } from "./limits.js";
import { backoffMs, dueBy, dueOf, msOf, NEVER, range, schedule, windowOf } from "./times.js";

/** A run that is due and has room starts within this time. A pause takes effect within it too. */
const GRACE_MS = 5000;
/** "A rate errs low", by at most this. */
const RATE_MARGIN_MS = 1000;
/** `abortOnNewer` takes "about a second". */
const ABORT_MS = 2000;

const isWaiting = (event) => event.state === "waiting";
const isUnfinished = (event) => event.state === "waiting" || event.state === "running";
const idsOf = (events) => events.map(({ id }) => id).join(" ");
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

export class Checker {
  problems = [];
  /** An event's `state` is waiting, running, succeeded, dead, dropped or cancelled. */
  events = [];
  runs = [];
  /** `{ job, atMs }`, while a job is paused. */
  pause = undefined;
  #log = [];
  #jobs;
  #startMs;
  /** A queue is one key of a job, or one group of a batch. With no policy, each event has its own. */
  #queues = new Map();
  /** What `retryAfter` with `all` has asked for. */
  #holds = [];
  #redriven = 0;
  #reportedDrops = 0;

  /** `now` gives the milliseconds since `startMs`. */
  constructor(jobs, now, startMs) {
    this.#jobs = new Map(jobs.map((options) => [options.name, options]));
    this.#startMs = startMs;
    this.now = now;
  }

  note(text) {
    this.#log.push(`${String(this.now() / 1000).padStart(8)} s  ${text}`);
  }

  fail(rule, text) {
    this.problems.push(`Broken rule "${rule}": ${text}`);
    this.note(`^ ${this.problems.at(-1)}`);
  }

  story = () => this.#log.join("\n");
  isIdle = () => !this.events.some(isUnfinished) && this.runs.every((run) => run.endMs !== undefined);
  waitingIn = (queue) => this.events.filter((event) => event.queue === queue && isWaiting(event));
  runIn = (queue) => this.runs.find((run) => run.queue === queue && run.endMs === undefined);

  #queueOf(options, payload) {
    const { name, batch, key, debounce, unique, withoutOverlapping } = options;
    const runKey = (batch ? batch.groupBy : key)?.(payload) ?? "";
    const id = `${name} ${batch || debounce || unique || withoutOverlapping ? runKey : payload.id}`;
    if (!this.#queues.has(id)) this.#queues.set(id, { options, runKey, quiet: range(-NEVER), held: range(0) });
    return this.#queues.get(id);
  }

  // Publishing

  /** Returns the outcomes that `publish` may have. */
  published(name, payload, timing = {}, { isRedrive = false } = {}) {
    const options = this.#jobs.get(name);
    const nowMs = this.now();
    const queue = this.#queueOf(options, payload);
    const key = options.key?.(payload) ?? "";
    const event = { id: payload.id, payload, queue, key, arrivedAtMs: nowMs, standsFor: 1, runs: 0, failures: 0 };
    Object.assign(event, { attempts: 0, state: "waiting" });
    const ofKey = this.events.filter((other) => other.queue === queue && other.key === key && !other.wasTurnedAway);
    const outcomes = isRedrive ? [] : turnedAway(options, event, ofKey);
    this.note(
      `${isRedrive ? "redrive" : "publish"} ${event.id} ${Object.entries(timing).flat().map(this.#shown).join(" ")} ${outcomes}`,
    );
    if (isRedrive) this.#redriven++;
    const waiting = this.waitingIn(queue);
    // A redriven event goes back to its old position.
    const original = isRedrive && this.events.findLast(({ id }) => id === event.id);
    this.events.splice(original ? this.events.indexOf(original) + 1 : this.events.length, 0, event);
    if (original && options.unique?.until === "expired") event.arrivedAtMs = original.arrivedAtMs;
    if (outcomes.length > 0) {
      Object.assign(event, { state: "dropped", wasTurnedAway: true });
      return outcomes;
    }

    for (const older of keepsOne(options) ? ofKey.filter(isUnfinished) : []) {
      older.newer = event;
      if (!isWaiting(older)) continue;
      older.state = "dropped";
      event.standsFor += older.standsFor;
    }
    const run = this.runIn(queue);
    if (run) run.newerAtMs ??= nowMs;
    if (run?.wasFlushed) Object.assign(event, { due: range(nowMs, NEVER), isExemptFromThrottle: true });
    const ownAtMs = timing.at ? new Date(timing.at) - this.#startMs : timing.delay && nowMs + msOf(timing.delay);
    schedule(event, { options, queue, waiting, nowMs, ownAtMs, ownWindowMs: timing.window && msOf(timing.window) });
    const all = this.waitingIn(queue);
    for (const each of this.#isFull(queue, all) ? all : []) dueBy(each, range(nowMs, NEVER));
    return ["accepted"];
  }

  #shown = (value) => (new Date(value) >= this.#startMs ? `${(new Date(value) - this.#startMs) / 1000} s` : value);

  /** A full batch does not wait, unless all of its events have a time. */
  #isFull(queue, events) {
    return events.length >= queue.options.batch?.maxSize && events.some((event) => !event.hasOwnTime);
  }

  /** `results` is a list from `publish`, or the counts from `publishMany`. */
  checkOutcomes(expected, results, isHeld) {
    const allowed = isHeld ? expected.map(() => ["held"]) : expected;
    const accepted = allowed.filter(([outcome]) => outcome === (isHeld ? "held" : "accepted")).length;
    const isRight = Array.isArray(results)
      ? results.every(({ outcome }, index) => allowed[index].includes(outcome))
      : results.accepted + results.held === accepted;
    if (!isRight) this.fail("outcome", `expected ${allowed.join(", ")}, and got ${JSON.stringify(results)}`);
  }

  // Runs

  runStarted(name, payloads, facts) {
    const options = this.#jobs.get(name);
    const nowMs = this.now();
    const queue = this.#queueOf(options, payloads[0]);
    const waiting = this.waitingIn(queue);
    const events = payloads.flatMap(({ id }) => waiting.find((event) => event.id === id) ?? []);
    const run = { queue, events, startMs: nowMs, limits: limitsOf(options, queue.runKey, payloads) };
    this.note(`run ${idsOf(payloads)} starts, attempt ${facts.attempt}`);

    if (events.length < payloads.length) this.fail("only what waits runs", `${idsOf(waiting) || "nothing"} waits`);
    else {
      this.#checkNotEarly(run, waiting);
      this.#checkMembers(run, waiting);
      this.#checkFacts(run, payloads, facts);
    }
    this.runs.push(run);
    for (const limit of run.limits) {
      if (usedOf(limit, this.runs, nowMs) > limit.limit) this.fail(limit.isLock ? "overlap" : "limit", limit.id);
    }

    const deadlines = events.map(({ burst }) => (burst ? burst.first.earliestMs + burst.maxWaitMs : -NEVER));
    run.mustAbort =
      events.length === waiting.length && events.every((e) => e.runs === 0) && nowMs < Math.min(...deadlines);
    for (const event of events) {
      Object.assign(event, { state: "running", runs: event.runs + 1, readySinceMs: undefined, wasAborted: false });
    }
    // What a batch leaves behind may follow at once.
    for (const event of options.batch ? this.waitingIn(queue) : []) {
      dueBy(event, range(nowMs, dueOf(event).latestMs <= nowMs ? nowMs : NEVER));
      event.isExemptFromThrottle = true;
    }
    queue.lastStartMs = nowMs;
    return run;
  }

  #checkNotEarly({ queue, events, limits }, waiting) {
    const nowMs = this.now();
    // One event that is due takes the rest of its batch along, but not those that wait for a retry.
    const earliestMs = Math.max(
      Math.min(...(queue.options.batch ? waiting : events).map((event) => dueOf(event).earliestMs)),
      ...events.map((event) => event.backoff?.earliestMs ?? 0),
      queue.held.earliestMs,
    );
    if (nowMs < earliestMs) this.fail("early", `it is not due until ${earliestMs / 1000} s`);
    if (this.pause?.job === queue.options.name && nowMs > this.pause.atMs + GRACE_MS)
      this.fail("pause", "the job is paused");
    const hold = this.#holds.find((each) => each.untilMs > nowMs && mustWait(each.run, queue, limits));
    if (hold && nowMs > hold.run.endMs + GRACE_MS) this.fail("retryAfter all", `held until ${hold.untilMs / 1000} s`);

    const { isThrottle, windowMs } = windowOf(queue.options) ?? {};
    const isExempt = (event) => event.runs > 0 || event.hasOwnTime || event.hasOwnWindow || event.isExemptFromThrottle;
    const isFull = waiting.length >= queue.options.batch?.maxSize;
    if (isThrottle && nowMs < queue.lastStartMs + windowMs && !isFull && !waiting.some(isExempt)) {
      this.fail("throttle", `the last run started at ${queue.lastStartMs / 1000} s`);
    }
  }

  #checkMembers({ queue, events }, waiting) {
    const { batch, rateLimit = [] } = queue.options;
    if (!batch) return;
    if (events.length > batch.maxSize) this.fail("maxSize", `it has ${events.length} events`);
    if (batch.keep === "all" && events.some((event, index) => event !== waiting[index])) {
      this.fail("order", `${idsOf(waiting)} wait, in that order`);
    }
    const mayBeCut = queue.hasFailed || [rateLimit].flat().some(({ cost }) => cost);
    if (!mayBeCut && events.length < Math.min(batch.maxSize, waiting.length)) {
      this.fail("a batch takes all that wait", `${idsOf(waiting)} wait`);
    }
  }

  #checkFacts({ queue, events }, payloads, facts) {
    const { options, runKey } = queue;
    const check = (name, isRight) => isRight || this.fail(`run.${name}`, `it is ${JSON.stringify(facts[name])}`);
    const highest = (name) => Math.max(...events.map((event) => event[name]));
    check("key", facts.key === runKey);
    check("attempt", facts.attempt > highest("attempts") && facts.attempt <= highest("failures") + 1);
    check("lambdaContext", facts.lambdaContext.getRemainingTimeInMillis() >= timeoutMs(options));
    const isPlain = !queue.hasFailed && !queue.wasInterrupted && !options.unique;
    check("events", isPlain ? facts.events === sum(events.map((e) => e.standsFor)) : facts.events >= events.length);

    const dueAtMs = facts.dueAt instanceof Date ? facts.dueAt - this.#startMs : Number.NaN;
    const earliestMs = Math.min(...[...events, ...this.waitingIn(queue)].map((event) => dueOf(event).earliestMs));
    if (process.env.DUE) check("dueAt", dueAtMs <= this.now() && dueAtMs >= earliestMs);

    for (const [index, event] of events.entries()) {
      const id = options.batch ? facts.idOf(payloads[index]) : facts.id;
      event.idempotencyKey ??= id;
      const owners = this.events.filter((other) => other.idempotencyKey === id);
      check("id", typeof facts.id === "string" && owners.length === 1 && owners[0] === event);
      if (!!payloads[index].isParsed !== !!options.schema) this.fail("schema", "the handler must get its output");
    }
  }

  /** `result.type` is succeeded, threw, TIMEOUT, SUPERSEDED, or the method of `run` that was called. */
  runEnded(run, result) {
    const { queue, events } = run;
    const { options } = queue;
    const nowMs = this.now();
    const { type } = result;
    run.endMs = nowMs;
    this.note(`run ${idsOf(events)} ends: ${Object.values(result).join(" ")}`);

    if (type === "TIMEOUT" ? nowMs !== run.startMs + timeoutMs(options) : nowMs > run.startMs + timeoutMs(options)) {
      this.fail("timeout", `the run took ${(nowMs - run.startMs) / 1000} s`);
    }
    const isStale = options.abortOnNewer && run.newerAtMs !== undefined;
    if (type === "SUPERSEDED" ? !isStale : isStale && run.mustAbort && nowMs > run.newerAtMs + ABORT_MS) {
      this.fail("abortOnNewer", isStale ? "the run was not aborted" : "the run was aborted");
    }
    if (type === "retryAfter") {
      queue.held = range(nowMs + msOf(result.delay));
      if (result.all) this.#holds.push({ run, untilMs: nowMs + msOf(result.delay) });
    }

    // While the consumer searches a batch for its bad event, failures spend no attempt and have no backoff.
    const failedWhole = type === "threw" || type === "TIMEOUT";
    const maySearch = failedWhole && options.batch && queue.hasFailed;
    const failedIndex = events.findIndex(({ id }) => id === result.id);
    for (const [index, event] of events.entries()) {
      const isBehindFailedItem = type === "failItem" && options.batch?.keep === "all" && index > failedIndex;
      if (type === "retryAfter" || type === "SUPERSEDED" || isBehindFailedItem) this.#comesAgain(event, type);
      else if (type === "succeeded" || (type === "failItem" && index !== failedIndex)) event.state = "succeeded";
      else {
        const isPermanent = type === "failPermanently" || result.permanent;
        this.#failed(event, { isPermanent, maySearch, isAlone: !failedWhole || events.length === 1 });
      }
    }
    // "A batch job whose runs keep failing makes new events wait for one backoff."
    if (maySearch) queue.held = range(queue.held.earliestMs, nowMs + backoffMs(options, 1));
    if (type !== "succeeded" && type !== "retryAfter" && type !== "SUPERSEDED") queue.hasFailed = true;
    else if (type !== "succeeded") queue.wasInterrupted = true;
  }

  #comesAgain(event, type) {
    const nowMs = this.now();
    const newer = this.waitingIn(event.queue).find((other) => other.runs === 0 && other.burst);
    if (type === "SUPERSEDED" && newer && event.burst) {
      // "Aborts do not restart maxWait": the newer event joins the burst, and so need not lead.
      newer.burst.first = event.burst.first;
      if (newer.leads) newer.due.latestMs = NEVER;
    }
    // The run has not ended its burst, so a newer event may be due with it.
    if (type === "retryAfter" && !event.isCancelled) {
      for (const other of this.waitingIn(event.queue)) if (!other.hasOwnTime) dueBy(other, range(nowMs, NEVER));
    }
    event.state = event.isCancelled ? "cancelled" : event.newer ? "dropped" : "waiting";
    if (type !== "SUPERSEDED") return Object.assign(event, { burst: undefined, due: range(nowMs) });
    // It now waits with the newer event, which may have a window or a time of its own.
    const latestMs = Math.max(
      nowMs,
      ...this.waitingIn(event.queue)
        .filter((other) => other.runs === 0)
        .map((other) => dueOf(other).latestMs),
    );
    Object.assign(event, {
      wasAborted: true,
      burst: newer?.burst,
      due: range(newer ? NEVER : nowMs, newer ? NEVER : latestMs),
    });
  }

  #failed(event, { isPermanent, maySearch, isAlone }) {
    const { options } = event.queue;
    const nowMs = this.now();
    const { attempts = 31 } = options.retry ?? {};
    // `attempts` are those that it has spent for certain.
    event.failures++;
    if (!maySearch) event.attempts++;
    event.mayDie = !event.isCancelled && (isPermanent || (isAlone && event.failures >= attempts));
    event.mustDie = event.mayDie && !event.newer && (isPermanent || event.attempts >= attempts);
    event.backoff = range(
      maySearch ? nowMs : nowMs + backoffMs(options, event.attempts),
      nowMs + backoffMs(options, event.failures),
    );
    const state = event.isCancelled ? "cancelled" : event.newer ? "dropped" : event.mustDie ? "dead" : "waiting";
    Object.assign(event, { state, burst: undefined, due: event.backoff, isPermanent });
  }

  /** The hook `onFailure`. */
  deadLettered({ payload, attempts }) {
    const event = this.events.findLast(({ id, runs }) => id === payload.id && runs > 0);
    this.note(`${payload.id} is dead-lettered`);
    if (!event?.mayDie || event.newer || event.isDeadLetter) this.fail("dead letter", `${payload.id} must not be one`);
    else if (!event.isPermanent && attempts !== (event.queue.options.retry?.attempts ?? 31)) {
      this.fail("dead letter", `${payload.id} has had ${attempts} attempts`);
    }
    Object.assign(event ?? {}, { state: "dead", isDeadLetter: true });
  }

  /** The hook `onDebounced`. */
  debounced(dropped) {
    this.#reportedDrops += dropped;
  }

  // Time

  checkNothingIsLate() {
    const nowMs = this.now();
    for (const event of this.events.filter(isWaiting)) {
      event.readySinceMs = this.#isReady(event) ? (event.readySinceMs ?? nowMs) : undefined;
      if (nowMs - event.readySinceMs >= GRACE_MS) {
        this.fail("late", `${event.id} could have started at ${event.readySinceMs / 1000} s`);
      }
    }
  }

  /** It is due for certain, nothing holds it, and its limits have room. */
  #isReady(event) {
    const { queue } = event;
    const { options } = queue;
    const nowMs = this.now();
    const { isThrottle, windowMs } = windowOf(options) ?? {};
    const waiting = this.waitingIn(queue);
    const readyAtMs = Math.max(
      !event.backoff &&
        this.#isFull(
          queue,
          waiting.filter(({ backoff }) => !backoff),
        )
        ? 0
        : dueOf(event).latestMs,
      queue.held.latestMs,
      options.batch?.keep === "all" ? (waiting[0].backoff?.latestMs ?? 0) : 0,
      isThrottle && event.runs === 0 && !event.hasOwnTime && !event.wasFlushed
        ? (queue.lastStartMs ?? -NEVER) + windowMs
        : 0,
    );
    if (nowMs < readyAtMs || this.pause?.job === options.name) return false;
    // A key's events start in about the order of arrival, so one may wait behind another tenant's.
    const isAhead = (other) => other.payload.tenant !== event.payload.tenant && dueOf(other).earliestMs <= nowMs;
    if (!options.batch && waiting.some(isAhead) && !waiting.every((other) => this.#hasRoom(other))) return false;
    return this.#hasRoom(event);
  }

  #hasRoom(event) {
    const { queue } = event;
    const { options } = queue;
    const nowMs = this.now();
    const limits = limitsOf(options, queue.runKey, [event.payload]);
    if (this.#holds.some(({ run, untilMs }) => untilMs > nowMs && mayWait(run, queue, limits))) return false;
    // A cheap run waits its turn behind a dear one, so a limit with costs has room only if it has room for any.
    const dearest = (limit) => Math.min(limit.limit, Math.max(...this.#waitingCosts(limit)));
    return limits.every((limit) => usedOf(limit, this.runs, nowMs, RATE_MARGIN_MS) + dearest(limit) <= limit.limit);
  }

  #waitingCosts({ id }) {
    return this.events.filter(isWaiting).flatMap(({ queue, payload }) => {
      const payloads = queue.options.batch ? this.waitingIn(queue).map((event) => event.payload) : [payload];
      return limitsOf(queue.options, queue.runKey, payloads).flatMap((limit) => (limit.id === id ? limit.cost : []));
    });
  }

  // The end

  checkEnd(app, jobs, rows) {
    const same = (rule, got, expected) => `${got}` === `${expected}` || this.fail(rule, `got ${got}, not ${expected}`);
    for (const job of jobs) {
      const events = this.events.filter(({ queue }) => queue.options.name === job.name);
      const count = (state) => events.filter((event) => event.state === state).length;
      const inQueue = events.filter((event) => event.state === "dead" && !event.wasRedriven);
      const deadLetters = app.deadLetters(job).map(({ payload }) => payload.id);
      same("dead letter", deadLetters.sort(), inQueue.map(({ id }) => id).sort());
      same("onFailure", events.filter((event) => event.isDeadLetter).length, count("dead"));

      const counters = app.counters(job);
      same("Published", counters.published, events.length - (job === jobs[0] ? this.#redriven : 0));
      same("Succeeded", counters.succeeded, count("succeeded"));
      same("DeadLettered", counters.deadLettered, count("dead"));
      if (counters.retried > sum(events.map((event) => event.failures))) this.fail("Retried", "it is too high");
      // "A cancelled event stays in the Published metric and enters no other", and so do those that it replaced.
      if (count("cancelled") === 0)
        same("Debounced + Duplicates", counters.debounced + counters.duplicates, count("dropped"));
      if (job === jobs[0] && this.#reportedDrops > counters.debounced) this.fail("onDebounced", "it reported too many");
    }
    for (const row of rows) {
      if (row.ttl === undefined || "event" in row) this.fail("nothing is left", JSON.stringify(row));
    }
  }
}

const timeoutMs = (options) => msOf(options.timeout ?? "30s");
const keepsOne = ({ debounce, unique, batch }) => debounce || unique || (batch && batch.keep !== "all");

/** The reasons for which a new event is not accepted. `earlier` has the accepted events of its key. */
function turnedAway({ version, unique }, { payload, arrivedAtMs }, earlier) {
  const reasons = [];
  if (version && earlier.some((other) => version(other.payload) > version(payload))) reasons.push("outdated");
  const last = earlier.at(-1);
  if (unique && last && last.state !== "cancelled" && !last.isCancelled) {
    const isInPeriod = !unique.for || arrivedAtMs < last.arrivedAtMs + msOf(unique.for);
    const keepsOut = { expired: true, finished: isUnfinished(last), started: isWaiting(last) && last.runs === 0 };
    if (isInPeriod && keepsOut[unique.until]) reasons.push("duplicate");
  }
  return reasons;
}

// `retryAfter` with `all` "holds every run that counts against the same limits: the tenant's if the job has `by`, and
// the whole job if it has no limit". Of a job with two limits, one of them narrower, only the narrower is certain.
const realLimits = ({ limits }) => limits.filter(({ isLock }) => !isLock);
const sharesAny = (some, limits) => some.some(({ id }) => limits.some((limit) => limit.id === id));

function mayWait(run, queue, limits) {
  return realLimits(run).length === 0 ? run.queue.options === queue.options : sharesAny(realLimits(run), limits);
}

function mustWait(run, queue, limits) {
  const narrow = realLimits(run).filter(({ isTenants }) => isTenants);
  return narrow.length > 0 ? sharesAny(narrow, limits) : mayWait(run, queue, limits);
}

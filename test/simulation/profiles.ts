// What a seed stands for: a scenario of some profile, and the stream of the scheduler's choices.
import fc from "fast-check";
import {
  chance,
  DAY_MS,
  deploy,
  event,
  hundredths,
  job,
  jobs,
  listOf,
  oneOf,
  operation,
  rarely,
  rate,
  record,
  scenario,
  tenantOperation,
  weighted,
} from "./scenario.js";

const unhindered = { isLocked: false, isLimited: false };
const uneventful = { operations: [], backlog: undefined, outage: undefined, deploy: undefined };
const closeEvents = (max) => event({ gap: hundredths(1, max), poison: undefined, againMs: undefined });

/** One debounced key, many slow publishers, and often a backlog that outlasts the timer which its row has recorded. */
const crowded = scenario({
  ...uneventful,
  jobs: fc.tuple(job({ kind: "debounce", maxWait: "never", attempts: 4, order: undefined, ...unhindered })),
  windowMs: 2000,
  keys: 1,
  publishers: 100,
  events: listOf(closeEvents(130), 5, 9),
  faults: record({ stall: 0.25, crash: chance(0.03), duplicate: chance(0.8), handler: chance(0.6) }),
  backlog: rarely(record({ after: oneOf(1, 2), forMs: 310_000, delaysEvents: true }), 2),
});

/** One key, whose writes land late or twice while newer events run. */
const stragglers = scenario({
  ...uneventful,
  jobs: fc.tuple(
    job({ kind: oneOf("debounce", "batch", "unique"), order: oneOf(undefined, undefined, "version"), ...unhindered }),
  ),
  windowMs: oneOf(1000, 2000, 8000),
  keys: 1,
  events: listOf(closeEvents(600), 2, 6),
  sparesConsumers: true,
  faults: oneOf({ lateWrite: 0.25 }, { lostReply: 0.3 }, { lateWrite: 0.15, lostReply: 0.15, skew: 1 }),
});

/** Jobs that wait for a lock or a long backoff, with few faults to excuse a late run. */
const contended = scenario({
  ...uneventful,
  jobs: jobs({
    kind: oneOf("debounce", "debounce", "serial", "batch"),
    attempts: 2,
    backoffMs: oneOf(3000, 3_600_000),
    isLocked: oneOf(true, true, false),
    order: undefined,
    isLimited: false,
  }),
  windowMs: oneOf(1000, 2000),
  keys: 1,
  publishers: 100,
  workMs: oneOf(undefined, 8000),
  events: listOf(event({ gap: hundredths(1, 300), poison: rarely(oneOf("throw"), 5), againMs: undefined }), 3, 10),
  faults: oneOf({}, { throttle: 0.15 }, { denied: 0.1 }),
});

/** Dead letters that are redriven, and keys that are flushed and cancelled, while events come. */
const operated = scenario({
  jobs: jobs({ attempts: 1 }),
  events: listOf(event({ poison: rarely(oneOf("throw"), 3) }), 2, 8),
  operations: listOf(operation("flush", "flushAll", "cancel", "redrive", "redrive"), 2, 5),
  deploy: undefined,
});

/** Dead letters that two operators redrive at once, or that wait for longer than any other row of their key would stay. */
const deadLetters = scenario({
  ...uneventful,
  jobs: jobs({ attempts: 1 }),
  keys: oneOf(1, 2, 6),
  events: listOf(event({ poison: rarely(oneOf("throw"), 2) }), 2, 8),
  operations: fc
    .tuple(
      listOf(operation("redrive", "redrive", "cancel"), 0, 3),
      operation("redrive"),
      oneOf(20_000, 30 * DAY_MS),
      oneOf(1, 2),
    )
    .map(([early, last, laterMs, operators]) => [...early, ...Array(operators).fill({ ...last, laterMs })]),
});

/** Events of new keys keep coming to a batch whose handler is down. */
const failing = scenario({
  ...uneventful,
  jobs: fc.tuple(job({ kind: "batch", maxSize: 100, attempts: 4, backoffMs: 30_000, order: undefined, ...unhindered })),
  windowMs: 1000,
  keys: 1000,
  events: listOf(event({ gap: 1.5, key: fc.nat(499).map((n) => 2 * n), poison: "throw", againMs: undefined }), 80, 80),
  workMs: 5,
  maxReadsPerAttempt: 5,
  faults: {},
});

const policyChange = scenario({
  jobs: jobs({ order: oneOf(undefined, "version", "version") }),
  operations: [],
  deploy: deploy({ kind: oneOf("debounce", "debounce", "batch", "batch", "unique", "serial", "each") }),
});

/** Each event stands for `load.count` keys of one set, in a partition that takes 1,000 write units a second. */
const heavy = scenario({
  ...uneventful,
  jobs: fc.tuple(
    job({ kind: "batch", maxSize: oneOf(1000, 5000), order: oneOf(undefined, "version"), attempts: 4, ...unhindered }),
  ),
  windowMs: 5000,
  events: listOf(closeEvents(300), 1, 1),
  load: oneOf(
    { count: 2500 },
    { count: 1000, bytes: 16_000 },
    { count: 100, bytes: 150_000 },
    { count: 50, schemaMs: 250 },
  ),
  faults: oneOf({}, {}, { handler: 0.5 }, { crash: 0.0002, throttle: 0.01, lostReply: 0.002 }),
});

/** Events that are delivered again: at once, while they wait, and after they have run. */
const repeated = (way, order) =>
  scenario({
    ...uneventful,
    way,
    jobs: jobs({
      kind: oneOf("debounce", "batch", "unique", "serial", "serial", "list", "list", "plain", "plain"),
      order,
      attempts: 4,
      isLocked: false,
    }),
    windowMs: oneOf(1000, 5000, 60_000),
    keys: oneOf(1, 1, 2),
    events: listOf(
      event({
        gap: weighted([1, oneOf(0)], [2, hundredths(1, 250)]),
        timing: rarely(record({ delayMs: oneOf(10_000, 600_000) }), 5),
        hasOwnId: oneOf(false, false, true),
        repeatsMs: listOf(oneOf(0, 20, 2000, 20_000, 360_000, 7_200_000), 0, 2),
        bytes: undefined,
        againMs: undefined,
      }),
      2,
      8,
    ),
    backlog: rarely(record({ after: 0, forMs: oneOf(30_000, 400_000) }), 2),
    outage: rarely(record({ after: fc.nat(9), forMs: 20_000, services: oneOf(["sqs"], ["dynamo"]) }), 4),
  });

const losesConnections = (drawn) => ({ ...drawn, faults: { ...drawn.faults, lostConnection: 0.2 } });

const tenantRate = rate([10_000, 60_000], { byTenant: true });
const costRate = rate([10_000], { limit: oneOf(3, 5, 10), hasCost: true, byTenant: fc.boolean() });
/** Tenants, costs, concurrency, pauses and holds. */
const withLimits = {
  jobs: jobs({
    isLocked: oneOf(false, false, false, true),
    isLimited: oneOf(true, true, false),
    isPooled: fc.boolean(),
  }),
  rates: fc.oneof(
    fc.tuple(tenantRate),
    fc.tuple(costRate),
    fc.tuple(tenantRate, rate([1000, 8000], { bucket: "shared" })),
    fc.tuple(rate([1000]), rate([60_000], { limit: 5 })),
    fc.tuple(costRate, rate([8000], { perKey: true })),
  ),
  concurrency: fc.oneof(
    record({ limit: oneOf(1, 2, 3), byTenant: fc.boolean() }),
    record({ limit: oneOf(1, 2), byTenant: fc.boolean(), bucket: "pool" }),
  ),
  holdsAll: true,
  windowMs: oneOf(1000, 2000),
  keys: oneOf(2, 6, 12),
  events: listOf(event({ gap: weighted([1, oneOf(0, 0.001)], [1, hundredths(1, 250)]) }), 4, 14),
  operations: fc
    .tuple(listOf(operation("pause"), 0, 1), listOf(operation("flush", "cancel", "redrive"), 0, 2))
    .map((lists) => lists.flat()),
  deploy: undefined,
};
const limits = scenario(withLimits);

/** Long waits at one limit, or at a tenant's and a shared one, with few faults to excuse a run that jumps the queue. */
const queued = fc.oneof(
  ...[
    { rates: fc.tuple(rate([10_000, 30_000], { limit: oneOf(1, 2), bucket: oneOf(undefined, "shared") })) },
    { rates: fc.tuple(rate([30_000], { limit: 5, hasCost: true })) },
    { rates: fc.tuple(rate([1000, 10_000], { byTenant: true }), rate([10_000], { limit: 1 })) },
    { rates: [], concurrency: { limit: 1 }, workMs: 8000 },
    { rates: fc.tuple(rate([1000], { byTenant: true })), concurrency: { limit: 1 }, workMs: 8000 },
  ].map((limit) =>
    scenario({
      ...uneventful,
      jobs: jobs({
        kind: oneOf("debounce", "debounce", "each", "each", "unique", "serial", "batch"),
        ...{ order: undefined, isLocked: false, isLimited: true, isPooled: true },
      }),
      windowMs: 1000,
      keys: 60,
      events: listOf(
        event({
          gap: weighted([1, oneOf(0)], [3, hundredths(1, 600)]),
          // The tenant of the even keys is the busy one.
          key: weighted([3, fc.nat(29).map((n) => 2 * n)], [1, fc.nat(59)]),
          poison: undefined,
          againMs: undefined,
        }),
        8,
        16,
      ),
      faults: oneOf({}, {}, { handler: 0.15 }, { duplicate: 0.3 }, { skew: 1 }, { throttle: 0.01 }),
      mischief: ["throw", "retryAfter"],
      ...limit,
    }),
  ),
);

/** Runs that put a hold on their rate, their concurrency limit or their job, with no fault to excuse ignoring it. */
const held = scenario({
  ...uneventful,
  jobs: jobs({
    kind: oneOf("debounce", "plain"),
    isLocked: false,
    isLimited: oneOf(true, false, false),
    isPooled: fc.boolean(),
  }),
  rates: fc.tuple(rate([1000], { byTenant: fc.boolean() })),
  concurrency: record({ limit: oneOf(2, 10), byTenant: fc.boolean() }),
  holdsAll: true,
  windowMs: 5000,
  keys: 6,
  events: listOf(closeEvents(250), 8, 14),
  mischief: ["retryAfter"],
  faults: { handler: 0.3 },
});

const pool = record({ limit: oneOf(1, 2), bucket: "pool" });
const sharedRate = (periodsMs) => rate(periodsMs, { limit: oneOf(1, 2), bucket: "shared" });
const tenantSlots = record({ limit: oneOf(1, 2), byTenant: true, bucket: oneOf(undefined, "seats") });
const fewFaults = oneOf(
  {},
  {},
  { handler: 0.15 },
  { duplicate: 0.3 },
  { skew: 1 },
  { throttle: 0.01 },
  { crash: 0.003 },
);
const tenantJob = {
  kind: oneOf("debounce", "each", "each", "unique", "serial", "batch", "list"),
  ...{ order: undefined, isLocked: false, isLimited: true, isPooled: true },
  ...{ namesTenant: oneOf(true, true, false), hasPriority: fc.boolean() },
};
const tenantJobs = (more) => jobs({ ...tenantJob, ...more });
const waitingEvents = (min, max, gap = hundredths(1, 600)) =>
  listOf(event({ gap: weighted([1, oneOf(0)], [3, gap]), poison: undefined, againMs: undefined }), min, max);

/** Tenants with and without a head start, in one or two jobs, that wait long at a shared limit. */
const ranked = fc.oneof(
  ...[
    { rates: fc.tuple(sharedRate([10_000, 30_000])), concurrency: [] },
    { rates: fc.tuple(tenantRate, sharedRate([10_000])), concurrency: [] },
    { rates: [], concurrency: fc.tuple(tenantSlots, pool), workMs: 9000 },
    { rates: fc.tuple(sharedRate([8000])), concurrency: pool, workMs: 9000 },
  ].map((limits) =>
    scenario({
      ...uneventful,
      jobs: tenantJobs(),
      windowMs: 1000,
      keys: 60,
      tenants: oneOf(2, 3, 5),
      headStartsMs: oneOf([600_000, 0], [0, 0, 60_000], [30_000, 600_000, 0]),
      events: waitingEvents(10, 18),
      faults: fewFaults,
      mischief: ["throw", "retryAfter"],
      ...limits,
    }),
  ),
);

/** Two jobs need two buckets and a third needs only one, so that the other bucket does not see all turns. */
const twoBuckets = scenario({
  ...uneventful,
  jobs: fc.tuple(job(tenantJob), job(tenantJob), job({ ...tenantJob, onlyBucket: "pool" })),
  rates: [],
  concurrency: fc.tuple(pool, record({ limit: oneOf(1, 2), bucket: "seats" })),
  workMs: 9000,
  windowMs: 1000,
  keys: 60,
  tenants: oneOf(2, 3),
  headStartsMs: oneOf([0], [0], [0, 0, 60_000]),
  events: listOf(event({ gap: hundredths(1, 400), job: fc.nat(2), poison: undefined, againMs: undefined }), 8, 14),
  faults: fewFaults,
  mischief: ["throw", "retryAfter"],
});

/** Every kind of hold, and all that ends one, on jobs that need different limits. */
const withTenants = {
  jobs: tenantJobs({
    isLocked: oneOf(false, false, false, true),
    isLimited: oneOf(true, true, false),
    isPooled: fc.boolean(),
  }),
  rates: fc.oneof(
    fc.tuple(sharedRate([1000, 8000])),
    fc.tuple(tenantRate, sharedRate([1000, 8000])),
    fc.tuple(rate([10_000], { byTenant: true, bucket: "shared" })),
    fc.tuple(rate([10_000], { perKey: true }), rate([1000, 8000])),
  ),
  concurrency: fc.oneof(pool, tenantSlots, fc.tuple(tenantSlots, pool), record({ limit: 20 })),
  holdsAll: true,
  holdsBuckets: true,
  windowMs: oneOf(1000, 5000),
  keys: oneOf(6, 12),
  tenants: oneOf(2, 3),
  headStartsMs: [60_000, 0],
  events: waitingEvents(6, 14, hundredths(1, 250)),
  operations: fc
    .tuple(
      listOf(operation("pause"), 0, 1),
      listOf(tenantOperation("pause"), 0, 1),
      listOf(fc.oneof(operation("flushAll", "cancel", "flush"), tenantOperation("flushAll")), 0, 2),
    )
    .map((lists) => lists.flat()),
  deploy: undefined,
};
const tenants = fc.oneof(
  scenario(withTenants),
  scenario({
    ...withTenants,
    backlog: undefined,
    outage: undefined,
    mischief: ["retryAfter"],
    faults: { handler: 0.3 },
  }),
);

/** A limit that follows the event, and a plan that changes while runs wait. */
const plans = fc.oneof(
  ...[
    { rates: fc.tuple(record({ followsEvent: true, byTenant: true, perMs: 60_000 })), concurrency: [] },
    { rates: [], concurrency: { followsEvent: true, byTenant: true }, workMs: 9000 },
  ].map((limits) =>
    scenario({
      ...uneventful,
      jobs: fc.tuple(
        job({
          kind: oneOf("each", "debounce"),
          maxWait: 2,
          order: undefined,
          isLocked: false,
          isLimited: true,
          isPooled: true,
        }),
      ),
      windowMs: 1000,
      keys: oneOf(6, 60),
      plan: fc.oneof(record({ after: fc.nat(99), from: 1, to: 4 }), record({ after: fc.nat(99), from: 3, to: 1 })),
      events: waitingEvents(10, 18),
      faults: oneOf({}, {}, { duplicate: 0.3 }, { handler: 0.15 }),
      mischief: ["throw"],
      ...limits,
    }),
  ),
);

/** More tenants than the dispatcher's row has pointers for, and more runs at once than a limit's row names. */
const manyTenants = fc.oneof(
  ...[
    { rates: fc.tuple(rate([3000], { limit: oneOf(1, 3), bucket: "shared" })), concurrency: [] },
    { rates: fc.tuple(rate([60_000], { limit: 1, byTenant: true }), rate([1000], { limit: 2 })), concurrency: [] },
    { rates: [], concurrency: fc.tuple(tenantSlots, record({ limit: oneOf(3, 16) })), workMs: 9000 },
    { rates: fc.tuple(rate([3000], { byRegion: true })), concurrency: [], holdsAll: false },
    { rates: fc.tuple(tenantRate), concurrency: { limit: 2, byRegion: true }, workMs: 9000, holdsAll: false },
  ].map((limits) =>
    scenario({
      ...uneventful,
      jobs: tenantJobs({ kind: oneOf("each", "debounce"), namesTenant: true }),
      windowMs: 1000,
      keys: 120,
      tenants: 60,
      publishers: 100,
      headStartsMs: [0, 0, 0, 0, 0, 60_000],
      events: listOf(
        event({ gap: oneOf(0, 0, 0.001, 0.05, 0.5), key: fc.nat(119), poison: undefined, againMs: undefined }),
        90,
        130,
      ),
      operations: fc
        .tuple(listOf(tenantOperation("pause"), 0, 1), listOf(operation("cancel"), 0, 3))
        .map((lists) => lists.flat()),
      holdsAll: true,
      mischief: ["throw", "retryAfter"],
      faults: oneOf(
        {},
        { handler: 0.05 },
        { crash: 0.005, duplicate: 0.1 },
        { lateWrite: 0.02, lostReply: 0.05, crash: 0.005, stall: 0.05, skew: 1 },
      ),
      ...limits,
    }),
  ),
);

/** Batches whose events come close together, with skewed clocks or with single requests that are refused. */
const batches = scenario({
  ...uneventful,
  jobs: fc.tuple(job({ kind: oneOf("batch", "list"), maxSize: 5, attempts: oneOf(1, 2, 12), ...unhindered })),
  keys: 12,
  events: listOf(
    event({ gap: hundredths(1, 20), poison: rarely(oneOf("throw", "crash"), 15), againMs: undefined }),
    6,
    12,
  ),
  mischief: ["failItem"],
  faults: oneOf({ denied: 0.1 }, { skew: 1 }, { handler: 0.4 }),
});

/** Cancels whose writes land late, among the next events of their key. */
const cancelled = scenario({
  ...uneventful,
  jobs: fc.tuple(job({ kind: oneOf("debounce", "debounce", "batch", "unique", "serial"), ...unhindered })),
  windowMs: 20_000,
  keys: 1,
  events: listOf(closeEvents(80), 2, 3),
  operations: listOf(record({ action: "publisherCancel", after: oneOf(0, 1), gap: oneOf(0.002, 0.1) }), 1, 2),
  faults: oneOf({ lateWrite: 0.25 }, { lostReply: 0.2, skew: 1 }),
});

/** A cancel and then another event during a long run, while the publisher of that run's event repeats its write. */
const cancelledRuns = scenario({
  ...uneventful,
  jobs: fc.tuple(job({ kind: oneOf("debounce", "debounce", "batch"), maxWait: "never", ...unhindered })),
  windowMs: 1000,
  workMs: 8000,
  keys: 1,
  publishers: 100,
  events: fc.tuple(closeEvents(1), closeEvents(50), event({ gap: oneOf(3, 4), poison: undefined, againMs: undefined })),
  operations: fc.tuple(record({ action: "publisherCancel", after: 1, gap: 2.5 })),
  sparesConsumers: true,
  faults: oneOf({ lostReply: 0.3 }, { lostReply: 0.2, lateWrite: 0.1 }),
});

/** Flushes of one set whose writes land late, during the long run that their repeat has started. */
const lateFlushes = scenario({
  ...uneventful,
  jobs: fc.tuple(job({ kind: oneOf("batch", "list"), ...unhindered })),
  windowMs: 20_000,
  workMs: 8000,
  keys: 1,
  events: listOf(closeEvents(40), 2, 3),
  operations: listOf(record({ action: "flush", after: oneOf(0, 1), gap: 0.002 }), 1, 2),
  sparesConsumers: false,
  faults: oneOf({ lateWrite: 0.15 }, { lateWrite: 0.15, lostReply: 0.1 }),
});

/** Backoffs and `retryAfter`s among windows and delays, of which `flushAll` must end only the first two. */
const flushed = scenario({
  ...uneventful,
  jobs: jobs({
    kind: oneOf("debounce", "debounce", "batch", "list", "unique", "serial", "plain"),
    ...{ attempts: 4, backoffMs: 600_000, order: undefined, ...unhindered },
  }),
  windowMs: oneOf(2000, 20_000),
  keys: oneOf(1, 2),
  events: listOf(
    event({
      gap: hundredths(50, 400),
      timing: oneOf(undefined, undefined, { delayMs: 2_000_000 }, { delayMs: 2 * DAY_MS }),
      poison: undefined,
    }),
    2,
    6,
  ),
  operations: listOf(operation("flushAll"), 1, 3),
  mischief: ["retryAfter", "retryAfter", "throw"],
  faults: oneOf({ handler: 0.6 }, { handler: 0.6 }, { handler: 0.6, lostReply: 0.05, stall: 0.1 }),
});

/** Runs that last long enough for a newer event to abort them. */
const aborted = scenario({
  ...uneventful,
  jobs: fc.tuple(job({ kind: oneOf("debounce", "batch", "list"), maxSize: 20, abortOnNewer: true, ...unhindered })),
  windowMs: oneOf(1000, 2000),
  workMs: 8000,
  events: listOf(closeEvents(500), 3, 8),
});

/** Slow runs that fail, are aborted or are cancelled, while events with and without a time keep coming for their keys. */
const interruptedRuns = {
  ...uneventful,
  jobs: fc.tuple(
    job({
      ...{ kind: oneOf("debounce", "batch", "batch", "list"), maxSize: 20, maxWait: oneOf(2, 4), attempts: 4 },
      ...{ backoffMs: 3000, abortOnNewer: fc.boolean(), order: undefined, ...unhindered },
    }),
  ),
  windowMs: 2000,
  workMs: 8000,
  keys: oneOf(1, 1, 2),
  events: listOf(
    event({
      gap: hundredths(20, 200),
      timing: oneOf(undefined, { delayMs: 40_000 }, { delayMs: 40_000 }, { delayMs: 1_000_000 }),
      poison: rarely(oneOf("throw"), 10),
      againMs: undefined,
    }),
    4,
    14,
  ),
  operations: listOf(operation("publisherCancel"), 0, 2),
  mischief: ["throw", "retryAfter"],
  faults: oneOf({}, { handler: 0.4 }, { handler: 0.4 }, { lostReply: 0.2 }),
};
const interrupted = fc.oneof(
  scenario(interruptedRuns),
  // A key's run asks to wait, and a delayed and then a plain event have come during it.
  scenario({
    ...interruptedRuns,
    jobs: fc.tuple(job({ kind: "debounce", maxWait: 2, order: undefined, ...unhindered })),
    windowMs: 6000,
    keys: 1,
    events: listOf(
      event({ gap: hundredths(10, 130), timing: rarely(oneOf({ delayMs: 40_000 }), 3), poison: undefined }),
      6,
      14,
    ),
    mischief: ["retryAfter"],
    faults: { handler: 0.7 },
  }),
  // A batch's retry meets a stream of events that all have their own times.
  scenario({
    ...interruptedRuns,
    jobs: fc.tuple(
      job({ kind: "batch", maxSize: 20, maxWait: 2, attempts: 4, abortOnNewer: true, order: undefined, ...unhindered }),
    ),
    events: listOf(
      event({
        gap: hundredths(50, 250),
        timing: weighted([1, oneOf({ delayMs: 1000 })], [6, oneOf({ delayMs: 1_000_000 })]),
        poison: undefined,
        againMs: undefined,
      }),
      10,
      20,
    ),
    operations: [],
    mischief: ["throw"],
    faults: { handler: 0.5 },
  }),
);

const shortPause = record({ action: "pause", after: fc.nat(99), gap: 0, forMs: oneOf(15_000, 40_000) });
/** Batches of events with and without a time, which come due during a pause or a wait at a limit. */
const digests = scenario({
  ...uneventful,
  jobs: fc.tuple(
    job({
      ...{ kind: oneOf("batch", "list"), maxSize: oneOf(2, 20, 20), order: undefined },
      ...{ isLocked: false, isLimited: oneOf(false, false, true) },
    }),
  ),
  rates: fc.tuple(rate([30_000], { limit: 1 })),
  windowMs: 20_000,
  keys: oneOf(1, 2, 6),
  events: listOf(
    event({
      gap: weighted([1, oneOf(0, 0.001, 0.003)], [3, hundredths(1, 150)]),
      timing: weighted(
        [4, oneOf(undefined)],
        [1, oneOf({ windows: 0 })],
        [2, record({ delayMs: oneOf(1000, 8000, 40_000, 5_000_000) })],
        [2, record({ inMs: oneOf(-60_000, 8000, 100_000, 1_000_000) })],
      ),
      poison: undefined,
    }),
    2,
    8,
  ),
  operations: oneOf(0, 1, 2).chain((n) => [oneOf([]), listOf(shortPause, 1, 1), listOf(operation("cancel"), 1, 2)][n]),
  mischief: ["throw", "failItem"],
  faults: oneOf({}, {}, { handler: 0.3 }, { duplicate: 0.4, stall: 0.1 }, { lostReply: 0.05, crash: 0.01 }),
});

/** A batch that comes due while its rate has no capacity, and gets more events before it has. */
const overdue = scenario({
  ...uneventful,
  jobs: fc.tuple(
    job({ kind: oneOf("batch", "list"), maxSize: 20, order: undefined, isLocked: false, isLimited: true }),
  ),
  rates: fc.tuple(rate([60_000], { limit: 1 })),
  windowMs: 20_000,
  keys: 1,
  events: listOf(event({ gap: hundredths(60, 200), poison: undefined }), 4, 8),
  faults: oneOf({}, { handler: 0.3 }, { duplicate: 0.4, skew: 1 }),
});

/** A leading edge whose `maxWait` is its window. */
const throttled = scenario({
  ...uneventful,
  jobs: fc.tuple(
    job({
      kind: oneOf("debounce", "debounce", "batch", "list"),
      leading: true,
      maxWait: 1,
      maxSize: 20,
      isLocked: false,
    }),
  ),
  windowMs: oneOf(5000, 20_000),
  keys: oneOf(1, 2),
  events: listOf(closeEvents(140), 3, 10),
});

/** Windows, delays and times for each event, leading edges and aborts. */
const withTimings = {
  jobs: jobs({
    kind: oneOf("debounce", "debounce", "batch", "list", "list", "unique", "serial", "plain"),
    until: oneOf("expired", "expired", "finished", "started"),
    order: oneOf(undefined, undefined, undefined, "version"),
    maxWait: oneOf(undefined, "never", 1, 2, 4),
    leading: oneOf(false, false, true),
    abortOnNewer: oneOf(false, false, true),
    isLocked: oneOf(false, false, false, true),
    isLimited: oneOf(false, false, false, true),
  }),
  windowMs: oneOf(2000, 5000, 20_000),
  events: listOf(
    event({
      timing: weighted(
        [12, oneOf(undefined)],
        [4, record({ windows: oneOf(0, 0.2, 0.5, 2) })],
        [2, record({ delayMs: oneOf(1000, 8000, 40_000, 2_000_000) })],
        [2, record({ inMs: oneOf(-60_000, 8000, 40_000, 1_000_000, 0.6 * DAY_MS) })],
      ),
    }),
    1,
    10,
  ),
  operations: listOf(operation("publisherCancel", "publisherCancel", "publisherCancel", "flush", "flushAll"), 0, 2),
  deploy: undefined,
};
const timing = scenario(withTimings);

/** The previous release runs first, then side by side with today's code, which then runs alone. */
const upgrade = fc.oneof(
  ...[{}, withLimits, withTimings].map((parts) => scenario({ ...parts, deploy: deploy({ isUpgrade: true }) })),
);

/** Many containers, and ten times the usual events. */
const large = scenario({
  windowMs: oneOf(1000, 5000),
  keys: oneOf(6, 20, 60),
  publishers: 100,
  events: listOf(
    event({
      gap: weighted([1, oneOf(0, 0.001)], [3, hundredths(1, 30)]),
      poison: rarely(oneOf("throw", "hang", "crash"), 60),
    }),
    50,
    100,
  ),
  operations: listOf(operation("flush", "cancel", "redrive"), 0, 10),
});

/** Batches whose groups are spread over shards, alone, at limits, and across a deploy that changes their number. */
const shardedJobs = (more) =>
  jobs({ kind: oneOf("batch", "batch", "batch", "debounce"), shards: oneOf(2, 3, 8), ...more });
const sharded = fc.oneof(
  scenario({ jobs: shardedJobs(), keys: oneOf(6, 12), events: listOf(event(), 4, 14) }),
  scenario({ ...withLimits, jobs: shardedJobs({ isPooled: fc.boolean() }) }),
  scenario({
    jobs: shardedJobs({ kind: "batch", shards: oneOf(undefined, 2, 8), order: oneOf(undefined, "version") }),
    keys: oneOf(2, 6),
    operations: [],
    deploy: deploy({ shards: oneOf(1, 3, 32) }),
  }),
);

/** A deploy changes the number of a batch's shards, while versions of the keys that move are waiting or running. */
const resharded = fc.oneof(
  scenario({
    jobs: fc.tuple(job({ kind: "batch", shards: oneOf(1, 2, 8), order: oneOf(undefined, "version", "version") })),
    keys: oneOf(2, 6),
    workMs: oneOf(undefined, 8000),
    events: listOf(event(), 4, 14),
    deploy: deploy({ shards: oneOf(1, 3, 32) }),
  }),
  // Events wait in their former shard while later ones become dead letters, which are redriven in the end.
  scenario({
    ...uneventful,
    jobs: fc.tuple(job({ kind: "batch", shards: oneOf(1, 2), order: oneOf(undefined, "version"), attempts: 1 })),
    windowMs: 20_000,
    keys: 2,
    events: listOf(
      event({ timing: rarely(oneOf({ delayMs: 1_000_000 }), 2), poison: rarely(oneOf("throw"), 3) }),
      4,
      10,
    ),
    operations: operation("redrive").map((redrive) => [{ ...redrive, laterMs: DAY_MS }]),
    deploy: deploy({ shards: 32, sideBySideMs: 10_000 }),
  }),
);

/** A job with no key and no policy, whose events are spread over shards. */
const keyless = scenario({
  jobs: fc.tuple(job({ kind: oneOf("plain", "each"), isKeyless: true, isLocked: false })),
  keys: 1,
  deploy: rarely(deploy({ isUpgrade: true }), 4),
});

/** Runs that are due in hours or days, in the same and in different shards of the schedule, and sooner than those that wait. */
const withReminders = {
  jobs: jobs({ kind: oneOf("debounce", "debounce", "plain", "unique", "serial"), order: undefined }),
  windowMs: oneOf(2000, 1_200_000),
  keys: oneOf(1, 6, 60),
  events: listOf(
    event({
      timing: rarely(record({ delayMs: oneOf(3_700_000, 5_400_000, 5_401_000, 14_400_000, DAY_MS) }), 2),
      poison: undefined,
    }),
    2,
    14,
  ),
  operations: fc
    .tuple(listOf(operation("pause"), 0, 1), listOf(operation("publisherCancel", "flush"), 0, 2))
    .map((lists) => lists.flat()),
  deploy: undefined,
};
const reminders = fc.oneof(
  scenario(withReminders),
  scenario(withReminders),
  scenario({ ...withReminders, deploy: deploy({ isUpgrade: true }) }),
);

/** As `large`, for all that is spread over shards. */
const largeSharded = scenario({
  jobs: fc.tuple(
    job({ kind: "batch", shards: oneOf(8, 32), order: oneOf(undefined, "version") }),
    job({ kind: oneOf("debounce", "plain"), order: undefined }),
  ),
  windowMs: oneOf(1000, 5000),
  keys: 60,
  publishers: 100,
  events: listOf(
    event({
      gap: weighted([1, oneOf(0, 0.001)], [3, hundredths(1, 30)]),
      timing: rarely(record({ delayMs: oneOf(3_700_000, 14_400_000) }), 3),
      poison: rarely(oneOf("throw", "hang", "crash"), 60),
    }),
    50,
    100,
  ),
  operations: listOf(operation("flush", "cancel", "redrive"), 0, 10),
  deploy: undefined,
});

const mixed = scenario();
export const PROFILES = {
  mixed,
  crowded,
  stragglers,
  contended,
  operated,
  deadLetters,
  failing,
  policyChange,
  upgrade,
  heavy,
  large,
  limits,
  held,
  batches,
  cancelled,
  cancelledRuns,
  timing,
  queued,
  flushed,
  lateFlushes,
  aborted,
  interrupted,
  digests,
  overdue,
  throttled,
  ranked,
  twoBuckets,
  tenants,
  plans,
  manyTenants,
  sharded,
  resharded,
  keyless,
  reminders,
  largeSharded,
  redelivered: repeated("queue", "source"),
  ownIds: repeated("caller", undefined),
  outbox: repeated("outbox", "source").map(losesConnections),
};
/** How many of 1,000 schedules of `all` each profile has. */
// biome-ignore format: a table
const WEIGHTS = {
  mixed: 65, crowded: 40, stragglers: 40, contended: 35, operated: 30, deadLetters: 30, policyChange: 44, upgrade: 60,
  limits: 74, queued: 30, held: 25, batches: 30, cancelled: 24, timing: 95, flushed: 22, lateFlushes: 8, aborted: 15,
  interrupted: 20, cancelledRuns: 6, digests: 35, overdue: 5, throttled: 20, failing: 1, heavy: 1, large: 3,
  ranked: 32, twoBuckets: 8, tenants: 62, plans: 15, manyTenants: 3, redelivered: 25, ownIds: 15, outbox: 20,
  sharded: 24, resharded: 12, keyless: 8, reminders: 17, largeSharded: 1,
};
export const PROFILES_IN_ALL = Object.keys(WEIGHTS);
const LOTS = Object.entries(WEIGHTS).flatMap(([name, weight]) => Array(weight).fill(name));

/** It shares no factor with 1,000, so any 1,000 seeds in a row give each profile exactly its share. */
const STRIDE = 383;

/** A seed of `all` stands for the same seed of one of the other profiles. */
export function scenarioOf(seed, name = "all") {
  const random = streamOf(seed);
  const profile = name === "all" ? LOTS[((seed % LOTS.length) * STRIDE) % LOTS.length] : name;
  const [sample] = fc.sample(PROFILES[profile], { seed: Math.floor(random() * 2 ** 31), numRuns: 1, unbiased: true });
  return { scenario: { profile, ...sample }, random };
}

/** A counter through MurmurHash3's finalizer. A schedule draws thousands of times, too often for fast-check. */
function streamOf(seed) {
  const mix = (value) => {
    const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
    return (twice ^ (twice >>> 16)) >>> 0;
  };
  let state = mix(seed);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    return mix(state) / 2 ** 32;
  };
}

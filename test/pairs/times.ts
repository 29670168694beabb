// When an event may start, and when it must. Where the docs name one time, the two are equal. Where they leave room, as
// for an event that joins a batch which is already due, the range covers every reading.

export const NEVER = Number.POSITIVE_INFINITY;
export const range = (earliestMs, latestMs = earliestMs) => ({ earliestMs, latestMs });

/** The tables give every duration in seconds. */
export const msOf = (duration) => 1000 * Number.parseInt(duration, 10);

/** `window`, `maxWait` and `leading` of a job that has a window. */
export function windowOf({ debounce, batch }) {
  const given = debounce ?? batch;
  if (!given) return undefined;
  const windowMs = msOf(given.window);
  const maxWaitMs = given.maxWait ? msOf(given.maxWait) : Math.max(10 * windowMs, 300_000);
  return { windowMs, maxWaitMs, leading: given.leading, isThrottle: given.leading && maxWaitMs <= windowMs };
}

/** The wait after a number of failed attempts. The test app adds no jitter. */
export function backoffMs({ retry }, attempts) {
  return Math.min(msOf(retry?.backoff ?? "10s") * 2 ** (attempts - 1), msOf(retry?.maxBackoff ?? "900s"));
}

/**
 * When an event is due. It has `due`, if a time of its own, a backoff or a flush has fixed one, and `burst`, if it waits
 * for a window. The earlier of the two counts.
 */
export function dueOf({ due = range(NEVER), burst }) {
  if (!burst) return due;
  const closesAtMs = (end) => Math.min(burst.quietAtMs, burst.first[end] + burst.maxWaitMs);
  return range(Math.min(due.earliestMs, closesAtMs("earliestMs")), Math.min(due.latestMs, closesAtMs("latestMs")));
}

/** Brings an event's time forward. */
export function dueBy(event, { earliestMs, latestMs }) {
  const { due = range(NEVER) } = event;
  event.due = range(Math.min(due.earliestMs, earliestMs), Math.min(due.latestMs, latestMs));
}

/**
 * Gives a new event its time. `queue` is its key or group, `waiting` has the events that waited there when it came, and
 * `ownAtMs` is from its `delay` or `at`.
 */
export function schedule(event, { options, queue, waiting, nowMs, ownAtMs, ownWindowMs }) {
  const window = windowOf(options);
  event.hasOwnTime = ownAtMs !== undefined;
  if (!window) return dueBy(event, range(ownAtMs ?? nowMs));

  const untried = waiting.filter((other) => other.runs === 0 || other.wasAborted);
  if (options.batch) {
    // A batch that has come due stays due.
    for (const other of untried) {
      const { earliestMs, latestMs } = dueOf(other);
      if (earliestMs <= nowMs) dueBy(other, range(earliestMs, latestMs <= nowMs ? latestMs : NEVER));
    }
  }
  // What made the event that it replaces due may hold for this one too.
  const replaced = untried.find((other) => other.state === "dropped");
  if (replaced && options.batch) dueBy(event, range(dueOf(replaced).earliestMs <= nowMs ? nowMs : NEVER, NEVER));
  if (replaced && options.batch && replaced.due)
    dueBy(event, range(replaced.due.earliestMs, replaced.hasOwnTime ? NEVER : replaced.due.latestMs));
  if (replaced && !options.batch && !replaced.hasOwnTime && replaced.due && ownAtMs === undefined)
    dueBy(event, range(replaced.due.earliestMs, NEVER));

  // A run that asked for `retryAfter` has not ended its burst.
  if (ownAtMs === undefined && waiting.some((other) => other.state === "dropped" && other.runs > 0 && !other.backoff)) {
    dueBy(event, range(nowMs, NEVER));
  }

  if (ownAtMs !== undefined) {
    dueBy(event, range(ownAtMs));
    // In a batch it neither opens the window nor restarts it.
    if (options.batch) event.burst = replaced?.burst;
    else {
      event.openedAtMs = replaced?.burst?.first.earliestMs ?? replaced?.openedAtMs ?? nowMs;
      queue.quiet = range(queue.quiet.earliestMs, nowMs + window.windowMs);
      queue.quiet.earliestMs = Math.min(queue.quiet.earliestMs, queue.quiet.latestMs);
    }
    return;
  }

  const open = untried.find((other) => other.burst)?.burst;
  event.burst = open ?? { first: range(replaced?.openedAtMs ?? nowMs, nowMs), maxWaitMs: window.maxWaitMs };
  event.burst.quietAtMs = nowMs + (ownWindowMs ?? window.windowMs);

  if (window.leading && nowMs >= queue.quiet.earliestMs) {
    event.leads = true;
    dueBy(event, range(nowMs, nowMs >= queue.quiet.latestMs && untried.length === 0 ? nowMs : NEVER));
  }
  queue.quiet = range(event.burst.quietAtMs);
  event.hasOwnWindow = ownWindowMs !== undefined;
}

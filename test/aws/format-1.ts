// Rows and messages as format 1 stores them. Deployed tables and queues hold such data, so never change an example:
// a later format adds a file of its own.

export const WRITTEN_AT_MS = 1767225600000;
export const LONG_KEY = "x".repeat(201);

// biome-ignore format: a row to a line
export const ROWS = [
  // A burst with a marked timer.
  { pk: "index#job#=a", sk: "key", format: 1, token: "t3", event: '{"id":"a3"}', version: 3, count: 3, firstAtMs: 1767225598000, lastAtMs: 1767225600000, round: "t1", mark: "t2", markPhase: ".t1", markUntilMs: 1767225899000 },
  // An event that has failed twice.
  { pk: "index#job#=retried", sk: "key", format: 1, token: "t4", event: '{"id":"retried1"}', version: 1, count: 1, lastAtMs: 1767225580000, turn: "u1", started: true, attempts: 2, retryAtMs: 1767225620000, mark: "t4", markResentAtMs: 1767225595000, markPhase: "u1.", markUntilMs: 1767225895000 },
  // An event under a lease.
  { pk: "index#job#=crashed", sk: "key", format: 1, token: "t5", event: '{"id":"crashed1"}', version: 1, count: 1, lastAtMs: 1767225590000, turn: "u2", started: true, lease: "u2", leaseUntilMs: 1767225655000 },
  // Settled rows, the second of a long key.
  { pk: "index#job#=done", sk: "key", format: 1, token: "t6", version: 7, turn: "u3", ttl: 1767225900 },
  { pk: "index#job#~w8U0FJamV-uilXzqemLjiv_4ZDjVsx-x", sk: "key", format: 1, token: "t7", version: 7, turn: "u4", ttl: 1767225900 },
  // A batch: its head, an item, and a key that has run.
  { pk: "load#job#=", sk: "set", format: 1, token: "t8", count: 1, firstAtMs: 1767225600000, lastAtMs: 1767225600000, round: "t8" },
  { pk: "load#job#=", sk: "item#_-mq6qKi1QSBdN8LgFme8Bl-wCTEsFG8", format: 1, token: "t9", event: '{"id":"a2"}', version: 2, count: 2, lastAtMs: 1767225600000 },
  { pk: "load#job#=", sk: "past#P7yTEIhCFg9BVkZVnMqGXzSn-PavCcQw", format: 1, token: "t10", version: 7, ttl: 1767225900 },
  // A set under withoutOverlapping, and the lock that it waits for.
  { pk: "line#job#=a", sk: "set", format: 1, token: "t11", count: 1, firstAtMs: 1767225600000, lastAtMs: 1767225600000, round: "t11" },
  { pk: "line#job#=a", sk: "item#0mjuohs00.000000000.t12", format: 1, token: "t12", event: '{"id":"a1"}', count: 1, direct: true, lastAtMs: 1767225600000 },
  { pk: "account#lock#=a", sk: "state", format: 1, state: '{"holder":{"id":"u5","untilMs":1767225630000},"waiters":[{"job":"line","row":"set"}]}', revision: "r1", ttl: 1767225930 },
  // An event under a rate limit, and the bucket that it waits for.
  { pk: "call#job#=a", sk: "event#t13", format: 1, token: "t13", event: '{"id":"a1"}', count: 1, firstAtMs: 1767225600000, lastAtMs: 1767225600000, round: "t13" },
  { pk: "api#bucket#60000#*", sk: "state", format: 1, state: '{"starts":[[1767225600600,1,"u6"]],"plan":[[1767225600600,1,"u6"]]}', revision: "r2", ttl: 1767225961 },
];

export const TIMERS = [
  '{"format":1,"type":"timer","job":"index","keyId":"=a","row":"key","token":"t2","id":"t2"}',
  '{"format":1,"type":"timer","job":"index","keyId":"=retried","row":"key","token":"t4","id":"t4","resentAtMs":1767225595000}',
  '{"format":1,"type":"timer","job":"index","keyId":"=crashed","row":"key","token":"t5","id":"t5"}',
  '{"format":1,"type":"timer","job":"load","keyId":"=","row":"set","token":"t8","id":"t8"}',
  '{"format":1,"type":"timer","job":"line","keyId":"=a","row":"set","token":"t11","id":"t11"}',
  '{"format":1,"type":"timer","job":"call","keyId":"=a","row":"event#t13","token":"t13","id":"t13"}',
];

export const DEAD_LETTER =
  '{"format":1,"type":"dead-letter","job":"load","keyId":"=","row":"set","item":"item#_-mq6qKi1QSBdN8LgFme8Bl-wCTEsFG8","key":"a","token":"t9","version":2,"payload":{"id":"a2"},"attempts":5,"error":{"name":"Error","message":"down","stack":"Error: down"},"failedAtMs":1767225600000}';

export const REJECTED =
  '{"format":1,"type":"rejected","record":{"job":"nope","payload":{}},"error":{"name":"UNKNOWN_JOB","message":"There is no such job."},"failedAtMs":1767225600000}';

// What release 0.2 added to the stored formats. These are frozen: a later release must go on reading them.

export const HEAD_ATTRIBUTE_NAMES = `
  pk sk format ttl token event count lastAtMs sentAtMs retryAtMs attempts lastError hops trace barredUntilMs
  version bigVersion sqsAtMs snsAtMs eventbridgeAtMs s3AtMs dynamodbAtMs
  firstAtMs windowMs quietAtMs uniqueUntilMs flushedAtMs heldUntilMs heldBy parking place
  round turn mark markResentAtMs markPhase markUntilMs
  lease leaseUntilMs started suspect trial failures cursor search claimedToken ranTokens keepUntilMs
`
  .trim()
  .split(/\s+/);

export const LIMITER_MESSAGES = {
  permit:
    '{"format":1,"type":"timer","job":"call","keyId":"=a","row":"key","token":"","id":"p1","ticket":{"id":"p1","atMs":1767225601000,"demand":{"60000ct":["=acme",3]},"limits":["60000ct","slotsj"]}}',
  wake: '{"format":1,"type":"timer","job":"call","keyId":"!*","row":"set","token":"","id":"w1","wake":"call#rate#slots#*"}',
};

export const LIMIT_STATES = [
  '{"bookings":[[1767225660000,3],[1767225661000,1.5]],"waiters":[{"job":"call","line":"*","cost":2,"dueAtMs":1767225657000}]}',
  '{"bookings":[[1767225655000,1,"lease1"]],"waiters":[],"heldUntilMs":1767225700000}',
];

import { type Backend, backendFor } from "../aws/backend.js";
import { currentRuntime } from "../aws/runtime.js";
import type { Order } from "../format/rows.js";
import { eventIdFrom } from "../format/tokens.js";
import { assertJob, type Job } from "../job/define-job.js";
import { type EventTiming, parsePublishOptions } from "../job/parse-publish-options.js";
import { parseEvent, serialize } from "../job/payload.js";
import { readKey, readRunKey, readVersion } from "../job/read-event.js";
import type { Selector } from "../job/select.js";
import { rulesOf } from "../policies/index.js";
import { inChain } from "../policies/loops.js";
import { orderOf, type SourceTime, versionOrder } from "../policies/order.js";
import type { Keys } from "../protocol/drivers/driver.js";
import { requirementsOf, termsOf } from "../protocol/limiter/requirements.js";
import type { SpanIds } from "../telemetry/traceparent.js";
import { currentSpan } from "../telemetry/tracer.js";

/** A publish or a cancel that has passed every check, and has not been written yet. */
export type Command = PublishCommand | CancelCommand;

interface CommandFields extends Keys {
  backend: Backend;
  /** When its source sent it. */
  sent?: SourceTime;
}

export interface PublishCommand extends CommandFields {
  type: "publish";
  json: string;
  version: Order;
  timing: EventTiming & { hops?: number };
  tenantId?: string;
  terms?: string;
  /** A hash of the user's own `id`, which is remembered for a day. */
  ownId?: string;
  /** A hash that names the event within the record that it came from. */
  originId?: string;
  /** It is a rejected record that is redriven, or an event of a removed job that is drained. */
  isBelated?: true;
  /** As in `Origin`. */
  repeatSinceMs?: number;
  /** Where it was published, if that is traced. */
  span?: SpanIds;
}

export interface CancelCommand extends CommandFields {
  type: "cancel";
  cancels: Selector;
  /** Does the cancelling. It comes with the command, so that a bundle which never cancels does not hold its code. */
  apply(backend: Backend, cancels: Selector, sent?: SourceTime): Promise<unknown>;
}

export const orderOfCommand = ({ backend, version, sent }: PublishCommand): Order =>
  orderOf(rulesOf(backend.job), version, sent);

export const eventIdOfCommand = ({ ownId, originId }: PublishCommand): string | undefined => ownId ?? originId;

/** The same for all commands of one key. */
export const jobAndKeyOf = ({ backend, runKey, key }: Command): string =>
  JSON.stringify([backend.job.name, runKey, key]);

/** The same for all commands whose events one run could handle. */
export const jobAndRunKeyOf = ({ backend, runKey }: Command): string => `${backend.job.name} ${runKey}`;

export function connect(job: Job, caller: string): Backend {
  assertJob(job, caller);
  return backendFor(currentRuntime(), job.settings);
}

/** Checks an event, and writes nothing. The payload is copied before the first await, so the caller may then change it. */
export async function makePublishCommand(
  backend: Backend,
  job: Job,
  payload: unknown,
  options?: unknown,
): Promise<PublishCommand> {
  const { clock, hops } = backend.runtime;
  const nowMs = clock.now();
  const { id, timing } = parsePublishOptions(job.settings, options, nowMs);
  const json = serialize(job, payload);
  const event = await parseEvent(job, json);
  const key = readKey(job, "key", event);
  // The consumer works the requirements out again, by its own definition of the job.
  const requirements = requirementsOf(job, event);
  return {
    type: "publish",
    backend,
    key,
    runKey: job.batched ? readRunKey(job, event) : key,
    json,
    timing: inChain(job.settings.policy, timing, hops, nowMs),
    ownId: id === undefined ? undefined : eventIdFrom(`${job.name} ${id}`),
    tenantId: requirements.tenantId,
    terms: termsOf(job, requirements),
    span: currentSpan(),
    version: versionOrder(readVersion(job, event)),
  };
}

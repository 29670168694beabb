// What a run asks of the limiter: the requirements of as many of its events as can start together.
import assert from "node:assert";
import type { Costs } from "../../format/limiter-rows.js";
import type { WaitingHead } from "../../format/rows.js";
import { type JobSettings, limitSettingsOf } from "../../job/settings.js";
import { hashOfQueue, limitIdOf, queueIdentityOf, type Requirements, type Terms } from "./requirements.js";

export interface EventRequirements extends Requirements {
  arrivedAtMs: number;
}

export interface RunRequirements extends Requirements {
  /** When the event arrived that `sizes` are from. */
  sizesAtMs: number;
  /** How many of the events the run can take. */
  events: number;
}

/** The events that can be in one run: it ends before the first that names another tenant. */
export function eventsOfFirstTenant(ofEvents: EventRequirements[]): EventRequirements[] {
  const identities = ofEvents.map(queueIdentityOf);
  const firstOther = identities.findIndex((identity) => identity !== identities[0]);
  return firstOther === -1 ? ofEvents : ofEvents.slice(0, firstOther);
}

/** The requirements of a run of only the first of these events, with the sizes of the newest and the largest head start. */
export function requirementsOfFirst(ofEvents: EventRequirements[]): RunRequirements {
  const [first] = ofEvents;
  assert(first, "a run has an event");
  const newest = ofEvents.reduce((latest, requirements) =>
    requirements.arrivedAtMs >= latest.arrivedAtMs ? requirements : latest,
  );
  const headStartMs = ofEvents.reduce((most, requirements) => Math.max(most, requirements.headStartMs), 0);
  const { tenantId, costs } = first;
  return { tenantId, costs, sizes: newest.sizes, sizesAtMs: newest.arrivedAtMs, headStartMs, events: 1 };
}

/** The newest event of a set may be behind those that the run takes. Its sizes count all the same, and its head has them. */
export function withNewestSizes(
  requirements: RunRequirements,
  { terms, lastAtMs }: WaitingHead,
  nowMs: number,
): RunRequirements {
  const [queueHash, , newest = {}]: Partial<Terms> = JSON.parse(terms ?? "[]");
  const sizes = Object.fromEntries(Object.entries(requirements.sizes).map(([id, size]) => [id, newest[id] ?? size]));
  const differs = Object.keys(sizes).some((id) => sizes[id] !== requirements.sizes[id]);
  return differs && queueHash === hashOfQueue(requirements)
    ? { ...requirements, sizes, sizesAtMs: Math.min(lastAtMs, nowMs) }
    : requirements;
}

/**
 * Adds the `further` events to the run, up to the first whose cost no longer fits a limit. If a permit has `reserved`
 * enough for the first event, the sum must also fit that, so that the run need not wait again.
 */
export function withFurtherEvents(
  job: JobSettings,
  ofFirst: RunRequirements,
  { further, sizes, reserved = {} }: { further: EventRequirements[]; sizes: Requirements["sizes"]; reserved?: Costs },
): RunRequirements {
  const costs = structuredClone(ofFirst.costs);
  const sums = limitSettingsOf(job).flatMap((given) => {
    const id = limitIdOf(given);
    const sum = costs[id];
    if (!given.cost || !sum) return [];
    const size = given.limit === "event" ? (sizes[id] ?? 0) : given.limit;
    const reservedCost = reserved[id]?.cost ?? -1;
    return { sum, id, most: sum.cost <= reservedCost ? Math.min(size, reservedCost) : size };
  });
  let events = 1;
  for (const next of further) {
    const costAt = (id: string) => next.costs[id]?.cost ?? 0;
    if (sums.some(({ sum, id, most }) => sum.cost + costAt(id) > most)) break;
    for (const { sum, id } of sums) sum.cost += costAt(id);
    events++;
  }
  return { ...ofFirst, costs, events };
}

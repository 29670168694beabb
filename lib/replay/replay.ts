import { formatDuration } from "../support/duration.js";
import { busiestKeys } from "./busiest.js";
import { type EventLog, timesOf } from "./log/collector.js";
import { type ReplaySource, readLog } from "./log/read.js";
import { DEFAULT_PAYLOAD_BYTES, type DebouncePolicy, policiesOf, type ReplayOptions } from "./options.js";
import { costOf } from "./prices.js";
import type { ReplayResult, SettingResult } from "./result.js";
import { Simulation } from "./simulate.js";
import { usageOf } from "./usage.js";
import { warningsOf } from "./warnings.js";

/** Works out what a debounced job would have done with a log of events, for each setting. It does not reach AWS. */
export async function replay(source: ReplaySource, options: ReplayOptions = {}): Promise<ReplayResult> {
  const policies = policiesOf(options);
  const { payloadBytes = DEFAULT_PAYLOAD_BYTES, leading = false, onProgress } = options;
  const log = await readLog(source, options);
  return {
    events: log.timesMs.length,
    keys: log.keys.length,
    fromMs: log.timesMs.reduce((a, b) => Math.min(a, b)),
    toMs: log.timesMs.reduce((a, b) => Math.max(a, b)),
    columns: log.files[0]?.columns ?? null,
    payloadBytes,
    leading,
    settings: policies.map((policy, index) =>
      replaySetting(log, policy, payloadBytes, (share) =>
        onProgress?.({ stage: "replaying", share: (index + share) / policies.length }),
      ),
    ),
    busiestKeys: busiestKeys(log, policies),
    warnings: warningsOf(log, policies),
  };
}

function replaySetting(
  log: EventLog,
  policy: DebouncePolicy,
  payloadBytes: number,
  onShare: (share: number) => void,
): SettingResult {
  const events = log.timesMs.length;
  const simulation = new Simulation(policy);
  const delaysMs = new Float64Array(events);
  let handled = 0;
  let runs = 0;
  for (let number = 0; number < log.keys.length; number++) {
    const timesMs = timesOf(log, number);
    simulation.replayKey(timesMs, (atMs, first, end) => {
      for (let event = first; event < end; event++) delaysMs[handled++] = atMs - (timesMs[event] as number);
      if (++runs % 10_000 === 0) onShare(handled / events);
    });
  }
  onShare(1);

  delaysMs.sort();
  const percentile = (percent: number) => delaysMs[Math.ceil((events * percent) / 100) - 1] as number;
  const usage = usageOf(simulation.requests, events, runs, payloadBytes);
  return {
    window: formatDuration(policy.windowMs),
    maxWait: policy.maxWaitMs === null ? "never" : formatDuration(policy.maxWaitMs),
    runs,
    saved: (events - runs) / events,
    delayMs: { median: percentile(50), p99: percentile(99), worst: percentile(100) },
    requests: simulation.requests,
    usage,
    dollars: costOf(usage),
  };
}

import { Metrics } from "@aws-lambda-powertools/metrics";
import { COUNTER_METRICS, type Counters, LATENESS_METRIC, METRIC_NAMESPACE } from "../format/metric-names.js";
import type { Backend } from "./backend.js";

/** Our own instances, so that the user's namespace, dimensions and buffered metrics are left alone. */
const instances = new Map<string, Metrics>();

/** Writes one log line, from which CloudWatch takes the metrics. Zeros are left out, since log bytes are billed. */
export function emitMetrics({ runtime, wiring, job }: Backend, counts: Partial<Counters>, latenessMs?: number): void {
  const id = `${job.name} ${wiring.name}`;
  const metrics =
    instances.get(id) ??
    new Metrics({ namespace: METRIC_NAMESPACE, serviceName: wiring.name, defaultDimensions: { job: job.name } });
  instances.set(id, metrics);

  for (const [counter, count] of Object.entries(counts)) {
    if (count > 0) metrics.addMetric(COUNTER_METRICS[counter as keyof Counters], "Count", count);
  }
  if (latenessMs !== undefined) metrics.addMetric(LATENESS_METRIC, "Milliseconds", latenessMs);
  if (!metrics.hasStoredMetrics()) return;

  const entry = metrics.serializeMetrics();
  metrics.clearMetrics();
  entry._aws.Timestamp = runtime.clock.now();
  runtime.log(entry);
}

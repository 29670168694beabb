import { Duration, Stack } from "aws-cdk-lib";
import { Metric, type MetricOptions } from "aws-cdk-lib/aws-cloudwatch";
import { RecursiveLoop } from "aws-cdk-lib/aws-lambda";
import type { NodejsFunction } from "aws-cdk-lib/aws-lambda-nodejs";
import type { Queue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { COUNTER_METRICS, LATENESS_METRIC, METRIC_NAMESPACE } from "../format/metric-names.js";
import { deadLetterQueue, timerQueue } from "../format/wiring.js";
import {
  functionTimeoutSeconds,
  MAX_DELAY_SECONDS,
  MAX_RECEIVE_COUNT,
  visibilityTimeoutSeconds,
} from "../job/limits.js";
import type { JobSettings } from "../job/settings.js";
import { DebounceForError, quote } from "../support/errors.js";
import { createAlarms, type QueueAlarms } from "./alarms.js";
import { sourceFile } from "./bundling.js";
import type { ConsumerProps } from "./props.js";
import { createQueueFunction } from "./queue-function.js";
import { createQueue } from "./queues.js";
import type { Setup } from "./setup.js";

/** What is deployed for one job. `DebounceFor.job()` returns it. */
export class JobResources extends Construct {
  readonly settings: JobSettings;
  /** Holds the timers. Nothing of yours sends to it. */
  readonly queue: Queue;
  readonly deadLetterQueue: Queue;
  readonly consumer: NodejsFunction;
  readonly alarms: QueueAlarms;
  readonly #service: string;

  constructor(scope: Construct, setup: Setup, { job, entry, ...options }: ConsumerProps) {
    super(scope, `Job-${job.name}`);
    const subject = `Job ${quote(job.name)}`;
    if ("timeout" in options || "timeout" in setup.functionDefaults) {
      const problem = `${subject}: a consumer takes no timeout, since its leases and its queue follow the job's.`;
      throw new DebounceForError("INVALID_ARGUMENT", `${problem} Set timeout in defineJob.`);
    }
    this.settings = job.settings;
    this.#service = setup.name;

    const visibilitySeconds = visibilityTimeoutSeconds(job.settings);
    this.deadLetterQueue = createQueue(this, "DeadLetters", setup, {
      queueName: deadLetterQueue(setup.name, job.name),
    });
    this.queue = createQueue(this, "Timers", setup, {
      queueName: timerQueue(setup.name, job.name),
      visibilityTimeout: Duration.seconds(visibilitySeconds),
      deadLetterQueue: { queue: this.deadLetterQueue, maxReceiveCount: MAX_RECEIVE_COUNT },
    });
    this.consumer = createQueueFunction(this, setup, this.queue, {
      description: `Runs the job ${job.name} of ${setup.name}`,
      ...options,
      entry: sourceFile(entry, `${subject}: entry`),
      timeout: Duration.seconds(functionTimeoutSeconds(job.settings)),
      // The consumer sends timers to its own queue, and Lambda would drop them after about 16 hops.
      recursiveLoop: RecursiveLoop.ALLOW,
    });
    this.alarms = createAlarms(this, setup, {
      subject,
      queueName: timerQueue(setup.name, job.name),
      queue: this.queue,
      deadLetterQueue: this.deadLetterQueue,
      longestDelaySeconds: MAX_DELAY_SECONDS,
      visibilitySeconds,
    });
  }

  /** Events published, those that were later dropped included. */
  metricPublished(options?: MetricOptions): Metric {
    return this.#metric(COUNTER_METRICS.published, options);
  }

  /** Events that a newer one replaced. */
  metricDebounced(options?: MetricOptions): Metric {
    return this.#metric(COUNTER_METRICS.debounced, options);
  }

  /** Events that `unique` turned away. */
  metricDuplicates(options?: MetricOptions): Metric {
    return this.#metric(COUNTER_METRICS.duplicates, options);
  }

  metricSucceeded(options?: MetricOptions): Metric {
    return this.#metric(COUNTER_METRICS.succeeded, options);
  }

  metricRetried(options?: MetricOptions): Metric {
    return this.#metric(COUNTER_METRICS.retried, options);
  }

  metricDeadLettered(options?: MetricOptions): Metric {
    return this.#metric(COUNTER_METRICS.deadLettered, options);
  }

  /** Milliseconds from when a run was due to its start. The default statistic is p99. */
  metricLateness(options?: MetricOptions): Metric {
    return this.#metric(LATENESS_METRIC, { statistic: "p99", ...options });
  }

  #metric(metricName: string, options?: MetricOptions): Metric {
    const dimensionsMap = { service: this.#service, job: this.settings.name };
    const metric = new Metric({ namespace: METRIC_NAMESPACE, metricName, dimensionsMap, statistic: "Sum", ...options });
    return metric.attachTo(Stack.of(this));
  }
}

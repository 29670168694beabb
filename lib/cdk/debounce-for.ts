import { CfnOutput, RemovalPolicy, Stack } from "aws-cdk-lib";
import type { Dashboard } from "aws-cdk-lib/aws-cloudwatch";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import { Rule, type RuleProps } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import { Grant, type IGrantable, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import type { NodejsFunction } from "aws-cdk-lib/aws-lambda-nodejs";
import { RetentionDays } from "aws-cdk-lib/aws-logs";
import type { ITopic, Subscription } from "aws-cdk-lib/aws-sns";
import { LambdaSubscription, type LambdaSubscriptionProps } from "aws-cdk-lib/aws-sns-subscriptions";
import type { Queue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { encodeManifest, splitManifest } from "../format/manifest.js";
import { assertJob, type Job } from "../job/define-job.js";
import { jobsByName } from "../job/job-set.js";
import { visibilityTimeoutSeconds } from "../job/limits.js";
import { DebounceForError, invalidArgument, quote } from "../support/errors.js";
import { Access } from "./access.js";
import { letAlarmsPublish } from "./alarm-topic.js";
import { type AppAlarms, createAppAlarms, type QueueAlarms } from "./alarms.js";
import { appName } from "./app-name.js";
import { createDashboard, dashboardName } from "./dashboard.js";
import { createHealer } from "./healer.js";
import { JobResources } from "./job-resources.js";
import { ProducerResources } from "./producer-resources.js";
import type { DebounceForProps, Publisher } from "./props.js";
import { reclaimQueueNames } from "./reclaim.js";
import type { Setup } from "./setup.js";
import { checkedTable, createTable } from "./table.js";
import { assertCanPublish, isPublisher, type Place, wire } from "./wire.js";

/** One table, a producer, a healer, and for each job a timer queue, a dead-letter queue and a consumer. */
export class DebounceFor extends Construct {
  /** Starts the names of the queues, and is the `service` dimension of the metrics. */
  readonly name: string;
  readonly table: ITable;
  /** Whoever may invoke it may publish every job. */
  readonly producer: NodejsFunction;
  /** Takes `{ "job", "payload" }` messages. Whoever may send to it may publish every job. */
  readonly ingressQueue: Queue;
  /** Keeps what the producer could not publish, and what could not be delivered to it. */
  readonly rejectedQueue: Queue;
  readonly producerAlarms: QueueAlarms;
  /** The alarms that watch all jobs at once. */
  readonly alarms: AppAlarms;
  /** Restarts the events whose timers were lost. It is missing if `selfHealing` is off. */
  readonly healer: NodejsFunction | undefined;
  readonly jobs: readonly JobResources[];
  readonly dashboard: Dashboard | undefined;
  readonly dashboardUrl: string | undefined;
  readonly #access: Access;
  readonly #place: Place;

  constructor(scope: Construct, id: string, props: DebounceForProps) {
    super(scope, id);
    if (!Array.isArray(props?.consumers) || props.consumers.length === 0) {
      throw new DebounceForError("INVALID_ARGUMENT", "consumers lists no job. Write consumers: [{ job, entry }].");
    }
    const definitions = props.consumers.map((consumer) => consumer?.job);
    const names = [...jobsByName(definitions, "DebounceFor").keys()];
    const removalPolicy = props.removalPolicy ?? RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE;
    const setup: Setup = {
      name: appName(this, props.name),
      table: props.table ? checkedTable(props.table) : createTable(this, removalPolicy, props.encryptionKey),
      functionDefaults: props.functionDefaults ?? {},
      encryptionKey: props.encryptionKey,
      removalPolicy,
      logRetention: props.logRetention ?? RetentionDays.ONE_MONTH,
      alarmTopic: props.alarmTopic,
      overdueAfter: props.overdueAfter,
    };
    this.name = setup.name;
    this.table = setup.table;
    if (setup.alarmTopic) letAlarmsPublish(this, setup.alarmTopic);

    const jobs = props.consumers.map((consumer) => new JobResources(this, setup, consumer));
    const producer = new ProducerResources(this, setup, names, props.producer);
    this.jobs = jobs;
    this.producer = producer.function;
    this.ingressQueue = producer.ingressQueue;
    this.rejectedQueue = producer.rejectedQueue;
    this.producerAlarms = producer.alarms;

    const { region, account, urlSuffix } = Stack.of(this);
    const queuePrefix = `https://sqs.${region}.${urlSuffix}/${account}/${this.name}`;
    this.#place = { name: this.name, table: this.table.tableName, queuePrefix };
    this.#access = new Access(this.table, jobs);
    for (const job of jobs) {
      wire(job.consumer, this.#place, [job.settings.name]);
      this.#access.consume(job);
    }
    this.grantPublish(this.producer, ...definitions);
    this.#access.send(this.producer, [this.rejectedQueue]);

    const settings = jobs.map((job) => job.settings);
    if (props.selfHealing ?? !props.table) {
      this.healer = createHealer(this, setup, settings);
      wire(this.healer, this.#place, names);
      this.#access.heal(this.healer);
    }
    if (removalPolicy !== RemovalPolicy.DESTROY) {
      reclaimQueueNames(this, setup, [
        ...jobs.map((job) => job.deadLetterQueue),
        this.ingressQueue,
        this.rejectedQueue,
      ]);
    }

    const longestVisibilitySeconds = Math.max(producer.visibilitySeconds, ...settings.map(visibilityTimeoutSeconds));
    this.alarms = createAppAlarms(this, setup, longestVisibilitySeconds, this.healer);
    if (props.dashboard ?? true) {
      this.dashboard = createDashboard(this, this, producer, jobs);
      const home = `https://console.aws.amazon.com/cloudwatch/home?region=${region}`;
      this.dashboardUrl = `${home}#dashboards/dashboard/${dashboardName(this.name, region)}`;
    }
    const manifest = { wiring: { ...this.#place, jobs: names }, producer: this.producer.functionName, jobs: settings };
    for (const [index, part] of splitManifest(manifest).entries()) {
      const description = "Describes the jobs to the debounce-for command";
      new CfnOutput(this, `Manifest${index || ""}`, { description, value: encodeManifest(part) });
    }
  }

  /** A job's consumer, queues, alarms and metrics. */
  job(job: Job): JobResources {
    assertJob(job, "DebounceFor");
    const found = this.jobs.find(({ settings }) => settings.name === job.name);
    if (found) return found;
    const known = this.jobs.map(({ settings }) => settings.name).join(", ");
    const problem = `${this.node.path} has no job ${quote(job.name)} (its jobs: ${known}).`;
    throw new DebounceForError("UNKNOWN_JOB", `${problem} Add it to consumers.`);
  }

  /** Lets a function `publish` these jobs and no others: it gets the permissions, and learns where they are. */
  grantPublish(publisher: Publisher, ...jobs: Job[]): void {
    assertCanPublish(publisher, this, jobs.length);
    const resources = jobs.map((job) => this.job(job));
    const names = resources.map(({ settings }) => settings.name);
    wire(publisher, this.#place, names);
    this.#access.publish(publisher, resources);
  }

  /**
   * Allows all that the `debounce-for` command does, which includes reading payloads and scanning the table. A function
   * also learns where the jobs are, for `debounce-for/admin`.
   */
  grantOperate(grantee: IGrantable): void {
    const names = this.jobs.map(({ settings }) => settings.name);
    if (isPublisher(grantee)) wire(grantee, this.#place, names);
    this.#access.operate(grantee, this.rejectedQueue);
    Grant.addToPrincipal({ grantee, actions: ["lambda:InvokeFunction"], resourceArns: [this.producer.functionArn] });
    const resourceArns = [Stack.of(this).stackId];
    Grant.addToPrincipal({ grantee, actions: ["cloudformation:DescribeStacks"], resourceArns });
  }

  /** Allows listing, draining and deleting what removed jobs, or an earlier `name`, left behind. */
  grantManageLeftovers(grantee: IGrantable): void {
    const names = this.jobs.map(({ settings }) => settings.name);
    if (isPublisher(grantee)) wire(grantee, this.#place, names);
    this.#access.manageLeftovers(grantee, this.name, [this.ingressQueue, this.rejectedQueue]);
  }

  /** Publishes the topic's messages, each of which is `{ "job", "payload" }`. */
  subscribeToTopic(topic: ITopic, options?: LambdaSubscriptionProps): Subscription {
    if (topic.fifo) {
      const problem = `${topic.node.path} is a FIFO topic, and SNS cannot deliver one to a function.`;
      throw invalidArgument(`${problem} Use a standard topic, or subscribe ingressQueue with rawMessageDelivery.`);
    }
    this.#shareKey("sns.amazonaws.com", topic.env.account);
    const subscription = new LambdaSubscription(this.producer, { deadLetterQueue: this.rejectedQueue, ...options });
    return topic.addSubscription(subscription);
  }

  /** Publishes the EventBridge events that match, each of which has `{ "job", "payload" }` as its `detail`. */
  subscribeToEvents(id: string, options: Omit<RuleProps, "targets" | "schedule">): Rule {
    this.#shareKey("events.amazonaws.com", Stack.of(this).account);
    const target = new LambdaFunction(this.producer, { deadLetterQueue: this.rejectedQueue });
    return new Rule(this, `Rule-${id}`, { ...options, targets: [target] });
  }

  /** The CDK lets a service write to a dead-letter queue, but not use that queue's key. */
  #shareKey(service: string, account: string): void {
    const principal = new ServicePrincipal(service, { conditions: { StringEquals: { "aws:SourceAccount": account } } });
    this.rejectedQueue.encryptionMasterKey?.grant(principal, "kms:Decrypt", "kms:GenerateDataKey");
  }
}

import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import { Grant, type IGrantable } from "aws-cdk-lib/aws-iam";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import { jobPrefix, lockPrefix, ratePrefix } from "../format/address.js";
import { TABLE_TAG, timerQueue } from "../format/wiring.js";
import type { RateLimit } from "../job/settings.js";
import type { JobResources } from "./job-resources.js";
import { queueArn } from "./queues.js";

export const READ_QUEUE = ["ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility", "GetQueueAttributes"];
const READ_ROWS = ["GetItem", "BatchGetItem"];
const CHANGE_ROWS = [...READ_ROWS, "Query", "UpdateItem", "DeleteItem"];

/** Who may do what: every IAM statement about the table and the queues, apart from a function reading its own queue. */
export class Access {
  readonly #table: ITable;
  readonly #jobs: JobResources[];

  constructor(table: ITable, jobs: JobResources[]) {
    this.#table = table;
    this.#jobs = jobs;
  }

  /** As `publish`, with no reference to the app's stack. `tableArn` must have none either. */
  publishByName(grantee: IGrantable, jobs: JobResources[], app: string, tableArn: string): void {
    this.#rows(grantee, CHANGE_ROWS, jobs.map(eventRows), tableArn);
    const arns = jobs.map((job) => queueArn(job, timerQueue(app, job.settings.name)));
    grantOnQueues(grantee, ["SendMessage"], jobs.map(timers), arns);
  }

  publish(grantee: IGrantable, jobs: JobResources[]): void {
    this.#rows(grantee, CHANGE_ROWS, jobs.map(eventRows));
    this.send(grantee, jobs.map(timers));
  }

  consume(job: JobResources): void {
    const { consumer } = job;
    this.#rows(consumer, CHANGE_ROWS, [eventRows(job)]);
    this.#rows(consumer, [...READ_ROWS, "UpdateItem"], sharedRows(job));
    // Whoever releases a lock or a slot wakes the next in line, which may be another job.
    const held = heldRows(job);
    const woken = this.#jobs.filter((other) => other === job || heldRows(other).some((rows) => held.includes(rows)));
    this.send(consumer, [...woken.map(timers), job.deadLetterQueue]);
  }

  operate(grantee: IGrantable, rejectedQueue: IQueue): void {
    const jobs = this.#jobs;
    this.#rows(grantee, CHANGE_ROWS, jobs.map(eventRows));
    this.#rows(grantee, READ_ROWS, jobs.flatMap(sharedRows));
    this.#scan(grantee);
    grantOnQueues(grantee, ["SendMessage", "GetQueueAttributes"], jobs.map(timers));
    grantOnQueues(grantee, READ_QUEUE, [...jobs.map((job) => job.deadLetterQueue), rejectedQueue]);
  }

  heal(grantee: IGrantable): void {
    const jobs = this.#jobs;
    this.#rows(grantee, [...READ_ROWS, "Query", "UpdateItem"], [...jobs.map(eventRows), ...jobs.flatMap(sharedRows)]);
    this.#scan(grantee);
    this.send(grantee, jobs.map(timers));
  }

  /** What is left has no construct, so it is known by the app's name or by the table's tag. */
  manageLeftovers(grantee: IGrantable, app: string, scope: IQueue): void {
    const anyQueue = [queueArn(scope, "*")];
    Grant.addToPrincipal({ grantee, actions: ["sqs:ListQueues", "sqs:ListQueueTags"], resourceArns: anyQueue });
    const actions = [...READ_QUEUE, "DeleteQueue"].map((action) => `sqs:${action}`);
    Grant.addToPrincipal({ grantee, actions, resourceArns: [queueArn(scope, `${app}_*`)] });
    const conditions = { StringEquals: { [`aws:ResourceTag/${TABLE_TAG}`]: this.#table.tableName } };
    Grant.addToPrincipal({ grantee, actions, resourceArns: anyQueue, conditions });
    this.#rows(grantee, ["GetItem", "DeleteItem"], [jobPrefix("*")]);
    this.#scan(grantee);
    grantOnQueues(grantee, ["SendMessage"], [scope], [queueArn(scope, `${app}_*`)]);
  }

  send(grantee: IGrantable, queues: IQueue[]): void {
    grantOnQueues(grantee, ["SendMessage"], queues);
  }

  /** IAM cannot limit a scan to some keys. */
  #scan(grantee: IGrantable): void {
    Grant.addToPrincipal({ grantee, actions: ["dynamodb:Scan"], resourceArns: [this.#table.tableArn] });
  }

  #rows(grantee: IGrantable, actions: string[], prefixes: string[], tableArn = this.#table.tableArn): void {
    if (prefixes.length === 0) return;
    const leadingKeys = [...new Set(prefixes)].map((prefix) => `${prefix}*`);
    Grant.addToPrincipal({
      grantee,
      actions: actions.map((action) => `dynamodb:${action}`),
      resourceArns: [tableArn],
      conditions: { "ForAllValues:StringLike": { "dynamodb:LeadingKeys": leadingKeys } },
    });
    this.#table.encryptionKey?.grant(grantee, "kms:Decrypt");
  }
}

const timers = (job: JobResources) => job.queue;
const eventRows = ({ settings }: JobResources) => jobPrefix(settings.name);

/** The rows of what a run holds until it ends. */
function heldRows({ settings }: JobResources): string[] {
  const { name, lock, concurrency } = settings as typeof settings & { concurrency?: RateLimit };
  return [...(lock === undefined ? [] : [lockPrefix(lock)]), ...(concurrency ? [ratePrefix(name, concurrency)] : [])];
}

function sharedRows(job: JobResources): string[] {
  return [...heldRows(job), ...job.settings.rateLimits.map((limit) => ratePrefix(job.settings.name, limit))];
}

function grantOnQueues(
  grantee: IGrantable,
  actions: string[],
  queues: IQueue[],
  resourceArns = queues.map((queue) => queue.queueArn),
): void {
  Grant.addToPrincipal({ grantee, actions: actions.map((action) => `sqs:${action}`), resourceArns });
  // All the queues of an app have one key.
  queues[0]?.encryptionMasterKey?.grant(grantee, "kms:Decrypt", "kms:GenerateDataKey");
}

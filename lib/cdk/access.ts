import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import { Grant, type IGrantable } from "aws-cdk-lib/aws-iam";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import { jobPrefix, lockPrefix, ratePrefix } from "../format/address.js";
import type { JobResources } from "./job-resources.js";

/** Who may do what: every IAM statement about the table and the queues, apart from a function reading its own queue. */
export class Access {
  readonly #table: ITable;
  readonly #jobs: JobResources[];

  constructor(table: ITable, jobs: JobResources[]) {
    this.#table = table;
    this.#jobs = jobs;
  }

  publish(grantee: IGrantable, jobs: JobResources[]): void {
    this.#rows(grantee, ["GetItem", "UpdateItem"], jobs.map(eventRows));
    this.send(grantee, jobs.map(timers));
  }

  consume(job: JobResources): void {
    const { consumer, settings } = job;
    this.#rows(consumer, ["GetItem", "BatchGetItem", "Query", "UpdateItem", "DeleteItem"], [eventRows(job)]);
    this.#rows(consumer, ["GetItem", "UpdateItem"], sharedRows(job));
    // Whoever releases a lock wakes the next in line, which may be another job.
    const woken = this.#jobs.filter(
      (other) => other === job || (settings.lock && other.settings.lock === settings.lock),
    );
    this.send(consumer, [...woken.map(timers), job.deadLetterQueue]);
  }

  operate(grantee: IGrantable, rejectedQueue: IQueue): void {
    const jobs = this.#jobs;
    this.#rows(grantee, ["GetItem", "BatchGetItem", "Query", "UpdateItem", "DeleteItem"], jobs.map(eventRows));
    this.#rows(grantee, ["GetItem"], jobs.flatMap(sharedRows));
    // IAM cannot limit a scan to some keys.
    Grant.addToPrincipal({ grantee, actions: ["dynamodb:Scan"], resourceArns: [this.#table.tableArn] });
    grantOnQueues(grantee, ["SendMessage", "GetQueueAttributes"], jobs.map(timers));
    grantOnQueues(
      grantee,
      ["ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility", "GetQueueAttributes"],
      [...jobs.map((job) => job.deadLetterQueue), rejectedQueue],
    );
  }

  send(grantee: IGrantable, queues: IQueue[]): void {
    grantOnQueues(grantee, ["SendMessage"], queues);
  }

  #rows(grantee: IGrantable, actions: string[], prefixes: string[]): void {
    if (prefixes.length === 0) return;
    const leadingKeys = [...new Set(prefixes)].map((prefix) => `${prefix}*`);
    Grant.addToPrincipal({
      grantee,
      actions: actions.map((action) => `dynamodb:${action}`),
      resourceArns: [this.#table.tableArn],
      conditions: { "ForAllValues:StringLike": { "dynamodb:LeadingKeys": leadingKeys } },
    });
    this.#table.encryptionKey?.grant(grantee, "kms:Decrypt");
  }
}

const timers = (job: JobResources) => job.queue;
const eventRows = ({ settings }: JobResources) => jobPrefix(settings.name);

function sharedRows({ settings: { name, lock, rateLimits } }: JobResources): string[] {
  return [...(lock === undefined ? [] : [lockPrefix(lock)]), ...rateLimits.map((limit) => ratePrefix(name, limit))];
}

function grantOnQueues(grantee: IGrantable, actions: string[], queues: IQueue[]): void {
  const resourceArns = queues.map((queue) => queue.queueArn);
  Grant.addToPrincipal({ grantee, actions: actions.map((action) => `sqs:${action}`), resourceArns });
  // All the queues of an app have one key.
  queues[0]?.encryptionMasterKey?.grant(grantee, "kms:Decrypt", "kms:GenerateDataKey");
}

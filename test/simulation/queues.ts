// SQS and its Lambda mapping: at least once, in any order, late at times.

import { timerQueue } from "../../lib/format/wiring.js";
import { functionTimeoutSeconds, visibilityTimeoutSeconds } from "../../lib/job/limits.js";
import { AFTERLIFE_MS, Process } from "./process.js";

export class SimulatedQueues {
  /** Nothing is delivered before this time. */
  pausedUntilMs = 0;
  #ready = new Map();
  #invocations = 0;

  constructor(world, checkedQueues) {
    this.world = world;
    this.checkedQueues = checkedQueues;
  }

  async send(command) {
    const { QueueUrl, Entries } = command.input;
    const reply = await this.checkedQueues.client.send(command);
    this.checkedQueues.bodiesIn(QueueUrl).length = 0;
    const failed = Entries?.filter(() => this.world.scheduler.strikes("partialBatch")) ?? [];
    for (const entry of Entries ?? [command.input]) if (!failed.includes(entry)) this.#accept(QueueUrl, entry);
    const Successful = reply.Successful?.filter(({ Id }) => !failed.some((entry) => entry.Id === Id));
    return { ...reply, Successful, Failed: failed.map(({ Id }) => ({ Id, Code: "InternalError" })) };
  }

  #accept(QueueUrl, { MessageBody: body, DelaySeconds }) {
    const { scheduler, wiring, history } = this.world;
    const job = wiring.jobs.findIndex((name) => timerQueue(wiring.queuePrefix, name) === QueueUrl);
    if (job < 0) history.letters.push({ ...JSON.parse(body), at: scheduler.moment() });
    else {
      const message = { job, messageId: `m${scheduler.moment()}`, body, isDeleted: false };
      const lateMs = () => scheduler.pick([300, 3000, 3000, 30_000, 400_000]) * scheduler.random();
      const delayMs = 1000 * DelaySeconds;
      scheduler.after(delayMs + (scheduler.strikes("late") ? lateMs() : 0), () => this.#offer(message));
      // A second delivery of the same message: deleting either deletes it.
      if (scheduler.strikes("duplicate")) scheduler.after(delayMs + lateMs(), () => this.#offer(message, true));
    }
  }

  #offer(message, isCopy = false) {
    const { scheduler } = this.world;
    if (message.isDeleted && !isCopy) return;
    const ready = this.#ready.get(message.job) ?? new Map();
    this.#ready.set(message.job, ready.set(message, isCopy && ready.get(message) !== false));
    const dispatch = () => {
      if (scheduler.nowMs < this.pausedUntilMs) {
        return void scheduler.after(this.pausedUntilMs - scheduler.nowMs + scheduler.between(0, 100), dispatch);
      }
      const batch = [];
      for (let room = scheduler.pick([1, 10, 10]); room > 0 && ready.size > 0; room--) {
        const delivery = scheduler.pick([...ready]);
        ready.delete(delivery[0]);
        batch.push(delivery);
      }
      if (batch.length > 0) this.#invoke(message.job, batch);
    };
    scheduler.after(scheduler.between(0, 50), dispatch);
  }

  #invoke(job, batch) {
    const { scheduler, product, deployed } = this.world;
    const { handler } = deployed()[job];
    const process = new Process(this.world, `C${++this.#invocations}`);
    const Records = batch.map(([message]) => message);
    scheduler.tell(process.name, `receives ${Records.map(({ body }) => JSON.parse(body).id).join(" ")}`);
    for (const [message, isCopy] of batch) {
      if (!isCopy) scheduler.after(1000 * visibilityTimeoutSeconds(handler.job.settings), () => this.#offer(message));
    }

    const timeoutMs = 1000 * functionTimeoutSeconds(handler.job.settings);
    const deadlineMs = scheduler.nowMs + timeoutMs;
    const spare = scheduler.after(timeoutMs, () => {
      scheduler.count("lambdaTimeout");
      process.kill("is killed at its deadline");
    });
    process.onDeath(() => {
      spare();
      scheduler.after(AFTERLIFE_MS + 1, () => Object.assign(process, { silentAt: scheduler.moment() }));
    });

    const context = { getRemainingTimeInMillis: () => deadlineMs - scheduler.nowMs };
    const onReply = ({ batchItemFailures }) => {
      if (!process.isAlive) return;
      for (const message of Records) {
        const hasFailed = batchItemFailures.some(({ itemIdentifier }) => itemIdentifier === message.messageId);
        if (!hasFailed && !scheduler.strikes("partialBatch")) message.isDeleted = true;
      }
      process.kill("returns");
    };
    const onError = (error) => process.isAlive && scheduler.after(0, () => Promise.reject(error));
    product.withRuntime(process.runtime, () => handler({ Records }, context)).then(onReply, onError);
  }
}

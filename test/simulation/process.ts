// A Lambda container, or an operator's terminal: the Runtime that it gives the product, and its death.
import { CounterBoard } from "../../lib/local/counters.js";
import { AFTERLIFE_MS, call, LATEST_LANDING_MS } from "./network.js";
import { MAX_SKEW_MS } from "./scenario.js";

export class Process {
  diedAtMs;
  /** A call of its own failed, or may still land, so it cannot know what it has stored. */
  isInDoubt = false;
  hasWritten = false;
  /** The items that it has seen removed, and what it has counted. */
  removed = 0;
  board = new CounterBoard();
  #mourners = [];

  /** `release` is the product or a past release. The name's letter is P, C or O: publisher, consumer or operator. */
  constructor(world, name, release = world.product) {
    const { scheduler, wiring, history, clients } = world;
    Object.assign(this, { world, name, release }, scheduler.stamp("born"));
    const skewMs = scheduler.strikes("skew") ? Math.round(scheduler.between(-MAX_SKEW_MS, MAX_SKEW_MS)) : 0;
    // A paginator checks the client's class.
    const client = (service, tries) =>
      Object.create(clients[service], { send: { value: (command) => call(this, service, command, tries) } });
    this.runtime = release.createRuntime({
      dynamo: client("dynamo", 3),
      dynamoOnce: client("dynamo", 1),
      sqs: client("sqs", 3),
      wirings: () => [wiring],
      clock: {
        now: () => scheduler.nowMs + skewMs,
        after: (ms, callback) => scheduler.after(ms, () => void (this.isAlive && this.run(callback))),
      },
      newId: () => `id${scheduler.moment()}`,
      random: scheduler.random,
      log: (entry) => {
        if (!this.isAlive) return;
        this.board.add(entry);
        if (!history.board.add(entry)) scheduler.tell(name, `log: ${entry.message}`);
      },
      userCode: (work) => (this.isAlive ? work() : new Promise(() => {})),
      endProcess: () => {
        this.kill("ends itself");
        throw new Error("ended");
      },
    });
    this.runtime.process = this;
  }

  get isAlive() {
    return this.diedAtMs === undefined;
  }

  run(work) {
    return this.release.withRuntime(this.runtime, work);
  }

  onDeath(callback) {
    this.#mourners.push(callback);
  }

  /** Calls back once nothing that it has sent can land any more. */
  whenSilent(callback) {
    this.world.scheduler.after((this.isInDoubt ? LATEST_LANDING_MS : AFTERLIFE_MS) + 1, callback);
  }

  kill(how) {
    if (!this.isAlive) return;
    this.diedAtMs = this.world.scheduler.nowMs;
    this.world.scheduler.tell(this.name, how);
    for (const callback of this.#mourners) callback();
  }

  /** Any error but one that a fault explains is the product's own. */
  report(error) {
    const isExplained = (cause) => cause && (cause.isInjected || isExplained(cause.cause));
    if (!this.isAlive || isExplained(error) || (this.isInDoubt && error.name?.match(/DebounceFor|PublishMany/))) return;
    this.world.history.errors.push(`${this.name} threw ${error.stack}`);
  }
}

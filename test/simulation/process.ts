// A Lambda container, or an operator's terminal: the Runtime that it gives the product, and its death.
import { CounterBoard } from "../../lib/local/counters.js";
import { call, MAX_IN_FLIGHT_MS, MAX_LATE_LANDING_MS } from "./network.js";
import { MAX_SKEW_MS } from "./scenario.js";

const ROLES = { P: "publisher", C: "consumer", O: "operator", R: "operator" };

export class Process {
  diedAtMs;
  /** When the last of its requests landed. */
  lastCallAtMs;
  /** A call of its own failed, or may still land, so it cannot know what it has stored. */
  isInDoubt = false;
  /** The places of the messages that it has received or sent, and of the rows that it has tried to write. */
  places = new Set();
  /** Of those, the places where a write may have landed. */
  written = new Set();
  /** Its requests to show a message again that SQS has not confirmed. */
  unansweredRequests = new Set();
  /** How many events of a set it has removed from the table. */
  removedItems = 0;
  /** The metrics that it has emitted. */
  board = new CounterBoard();
  #deathListeners = [];

  /** `release` is the product or its previous release. The first letter of `name` gives the process's role. */
  constructor(world, name, release = world.product) {
    const { scheduler, wiring, history, clients } = world;
    Object.assign(this, { world, name, release, role: ROLES[name[0]] }, scheduler.stamp("born"));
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
    this.#deathListeners.push(callback);
  }

  /** Calls back once nothing that it has sent can land any more. */
  whenSilent(callback) {
    this.world.scheduler.after((this.isInDoubt ? MAX_LATE_LANDING_MS : MAX_IN_FLIGHT_MS) + 1, callback);
  }

  kill(how) {
    if (!this.isAlive) return;
    this.diedAtMs = this.world.scheduler.nowMs;
    this.world.scheduler.tell(this.name, how);
    for (const callback of this.#deathListeners) callback();
  }

  /** Any error but one that a fault explains is the product's own. */
  report(error) {
    const isExplained = (cause) => cause && (cause.isInjected || isExplained(cause.cause));
    if (!this.isAlive || isExplained(error) || (this.isInDoubt && error.name?.match(/DebounceFor|PublishMany/))) return;
    this.world.history.errors.push(`${this.name} threw ${error.stack}`);
  }
}

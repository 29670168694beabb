import { Agenda } from "./agenda.js";

export interface QueuedMessage {
  messageId: string;
  body: string;
  sentAtMs: number;
  receives?: number;
}

/** One queue's messages, each at the time when it becomes visible. */
export class VirtualQueue extends Agenda<QueuedMessage> {
  readonly #entries = new Map<string, { message: QueuedMessage; atMs: number; unschedule(): void }>();

  /** A message that is in the queue already moves to that time. */
  override add(atMs: number, message: QueuedMessage): () => void {
    this.#entries.get(message.messageId)?.unschedule();
    this.#entries.set(message.messageId, { message, atMs, unschedule: super.add(atMs, message) });
    return () => this.delete(message.messageId);
  }

  /** Leaves the messages in the queue, hidden until `untilMs`. */
  receive(nowMs: number, most: number, untilMs: number): QueuedMessage[] {
    const due = this.takeDue(nowMs, most);
    for (const message of due) this.add(untilMs, Object.assign(message, { receives: (message.receives ?? 0) + 1 }));
    return due;
  }

  showAt(messageId: string, atMs: number): void {
    const entry = this.#entries.get(messageId);
    if (entry) this.add(atMs, entry.message);
  }

  delete(messageId: string): void {
    this.#entries.get(messageId)?.unschedule();
    this.#entries.delete(messageId);
  }

  /** Visible or not, in the order in which they came. */
  get all(): { message: QueuedMessage; atMs: number }[] {
    return [...this.#entries.values()];
  }
}

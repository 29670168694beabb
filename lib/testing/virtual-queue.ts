import { Agenda } from "./agenda.js";

export interface QueuedMessage {
  messageId: string;
  body: string;
  sentAtMs: number;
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

  override takeDue(nowMs: number, most: number): QueuedMessage[] {
    const due = super.takeDue(nowMs, most);
    for (const { messageId } of due) this.#entries.delete(messageId);
    return due;
  }

  /** Unlike `takeDue`, this leaves the messages in the queue, hidden until `untilMs`. */
  receive(nowMs: number, most: number, untilMs: number): QueuedMessage[] {
    const due = super.takeDue(nowMs, most);
    for (const message of due) this.add(untilMs, message);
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

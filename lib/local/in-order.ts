import type { KeyStep } from "../aws/steps.js";
import type { Clock } from "../support/clock.js";

/** A redrive sets a timer too, and no publish follows. A busy publisher can take seconds between its two reports. */
const MAX_WAIT_MS = 5000;

/**
 * Passes steps on in the order in which they happened. A publisher stores its event and then sets the timer, but
 * reports the publish last, once it knows the outcome. So its timer is held back for the key's next step.
 */
export function inOrder(clock: Clock, show: (step: KeyStep) => void): (step: KeyStep) => void {
  const held = new Map<string, { timers: KeyStep[]; cancel(): void }>();
  function release(id: string): void {
    const entry = held.get(id);
    held.delete(id);
    entry?.cancel();
    for (const timer of entry?.timers ?? []) show(timer);
  }

  return (step) => {
    const id = `${step.job} ${step.key}`;
    if (step.type === "timer-sent" && step.by === "publisher") {
      const entry = held.get(id) ?? { timers: [], cancel: clock.after(MAX_WAIT_MS, () => release(id)) };
      entry.timers.push(step);
      held.set(id, entry);
    } else if (step.type === "published") {
      show(step);
      release(id);
    } else {
      release(id);
      show(step);
    }
  };
}

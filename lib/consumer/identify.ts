// A wrapper such as middy hides a consumer's `job`. It does pass the context on, so a local run asks through that.
import type { Job } from "../job/define-job.js";

const ASK = Symbol.for("debounce-for.identify");

/** Returns the job of the consumer inside `wrapper`, if there is one. The wrapper runs once, with no messages. */
export async function identify(wrapper: (event: never, context: never) => unknown): Promise<Job | undefined> {
  let found: Job | undefined;
  const context = { getRemainingTimeInMillis: () => 60_000, [ASK]: (job: Job) => (found = job) };
  await wrapper({ Records: [] } as never, context as never);
  return found;
}

/** For a consumer: answers if this invocation is that question, and says whether it was. */
export function answerIfAsked(job: Job, context: object): boolean {
  return Object(context)[ASK]?.(job) !== undefined;
}

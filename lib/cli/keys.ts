import { flush as flushKey } from "../admin/flush.js";
import { type CancelOptions, cancelSelector, type KeyOptions, selectorOf } from "../job/select.js";
import type { JobSettings } from "../job/settings.js";
import { cancelEvents } from "../protocol/layouts/cancel.js";
import { plural } from "../replay/format.js";
import type { AwsFlags } from "./apps.js";
import { connect } from "./backends.js";
import { EXIT, print } from "./output.js";
import { safeText } from "./text.js";

export async function flush(name: string, key: string | undefined, flags: AwsFlags & KeyOptions): Promise<void> {
  const [backend] = await connect(name, flags);
  const { job } = backend;
  const result = await flushKey(backend, selectorOf("flush", job, key, flags.group));
  const { flushed, running } = result;
  const waits = [
    running && "the run that is under way",
    job.lock && "the lock",
    job.rateLimits.length > 0 && "the rate limit",
    job.concurrency && "the concurrency limit",
  ]
    .filter(Boolean)
    .join(" and ");

  print(flags, result, () => {
    if (flushed === 0) return running ? ["It is running already."] : nothingWaits(job, key, flags);
    const batch = job.policy.kind === "batch" && key !== undefined ? ", with the rest of its set" : "";
    return [`${plural(flushed, "event")} will run now${batch}${waits && `, as far as ${waits} will allow`}.`];
  });
  if (flushed === 0 && !running) process.exitCode = EXIT.nothingToDo;
}

export async function cancel(name: string, key: string | undefined, flags: AwsFlags & CancelOptions): Promise<void> {
  const [backend] = await connect(name, flags);
  const result = await cancelEvents(backend, cancelSelector(backend.job, key, { group: flags.group, all: flags.all }));
  const { cancelled, replaced, running } = result;

  print(flags, result, () => [
    ...(cancelled + replaced === 0
      ? nothingWaits(backend.job, key, flags)
      : [`Cancelled ${plural(cancelled, "event")}.`]),
    ...(replaced > 0 ? [`${plural(replaced, "event")} came meanwhile, and will run.`] : []),
    ...(running ? ["A run is under way, and is not stopped."] : []),
  ]);
  if (replaced > 0) process.exitCode = EXIT.failed;
  else if (cancelled === 0) process.exitCode = EXIT.nothingToDo;
}

/** A stack of release 0.1 does not say whether a job has `key` or `groupBy`, so a forgotten one can only be hinted at. */
export function nothingWaits(
  { name, policy, has }: JobSettings,
  key: string | undefined,
  { group }: KeyOptions,
): string[] {
  const isBatch = policy.kind === "batch";
  return [
    safeText(`Nothing waits for ${key === undefined ? name : `the key ${JSON.stringify(key)} of ${name}`}.`),
    ...(!has && isBatch && group === undefined ? ["If the job has groupBy, name the group with --group."] : []),
    ...(!has && !isBatch && key === undefined ? ["If the job has keys, name one."] : []),
  ];
}

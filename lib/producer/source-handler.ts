import type { Backend } from "../aws/backend.js";
import { logProblem } from "../aws/log.js";
import { MAX_SOURCE_RECEIVES } from "../format/source-wiring.js";
import type { Job } from "../job/define-job.js";
import { assertSource, type ServiceSource, type Source, type WebhookSource } from "../job/define-source.js";
import type { Envelope } from "../sources/envelopes.js";
import { findRecords } from "../sources/find-records.js";
import { secretReader } from "../sources/secret.js";
import { admit, type HttpReply, httpReply } from "../sources/webhook.js";
import { DebounceForError, isPermanent, quote, summarize } from "../support/errors.js";
import { collectCommands } from "./after-commit.js";
import { type Command, connect } from "./command.js";
import { PublishManyError } from "./failures.js";
import { type BatchReply, type InputRecord, ingest, reportFailures } from "./ingest.js";
import { readJobs } from "./records.js";
import { refuseRounded, timeOf } from "./requests.js";

/** An HTTP response for a webhook, the failed items for a queue or a stream, and otherwise nothing. */
export type SourceReply = HttpReply | BatchReply | undefined;

export type SourceHandler = (event: unknown) => Promise<SourceReply>;

/** Returns the handler of a source's Lambda. `jobs` are those of the app whose rejected queue it uses. */
export function createSourceHandler(source: Source, jobs: Iterable<Job>): SourceHandler {
  assertSource(source, "createSourceHandler");
  const { anyJob } = readJobs(jobs, "createSourceHandler");
  const readSecret = secretReader();
  return async (event) => deliver(connect(anyJob, "createSourceHandler"), source, event, readSecret);
}

export function deliver(home: Backend, source: Source, event: unknown, readSecret: () => Promise<string>) {
  return source.from === "webhook" ? answer(home, source, event, readSecret) : take(home, source, event);
}

async function take(home: Backend, source: ServiceSource, lambdaEvent: unknown): Promise<SourceReply> {
  const { records, isBatch } = findRecords(source.from, lambdaEvent);
  const inputs = records.map(
    ({ event, decode, envelope }): InputRecord => ({
      kept: { source: source.name, event },
      envelope,
      async commands() {
        const record = decode();
        const sent = timeOf(source.from as "sqs", Date.parse(record.time ?? ""));
        const commands = await callOn(source, record, envelope);
        // Lambda parses an event that comes straight from the bus.
        if (source.from === "eventbridge" && !envelope) {
          for (const command of commands) if (command.type === "publish") refuseRounded(command.json);
        }
        return commands.map((command) => ({ ...command, sent, ...(envelope?.span && { span: envelope.span }) }));
      },
    }),
  );
  const failures = reportFailures(home, inputs, await ingest(home, `(source ${source.name})`, inputs));
  return isBatch ? failures : undefined;
}

async function answer(home: Backend, source: WebhookSource, event: unknown, readSecret: () => Promise<string>) {
  try {
    const admitted = await admit(source, event, readSecret);
    if ("statusCode" in admitted) return admitted;
    const kept = { source: source.name, event: admitted.event };
    const input = { kept, commands: () => callOn(source, admitted.request) };
    const [result] = await ingest(home, `(source ${source.name})`, [input]);
    if (result?.type === "failed") throw result.error;
    return result?.type === "stored" ? httpReply(202, "Stored.") : httpReply(422, "The request could not be used.");
  } catch (error) {
    logProblem(home.runtime, "ERROR", "A webhook was answered with 503", { sourceName: source.name, error });
    return httpReply(503, "The request was not stored. Send it again.");
  }
}

async function callOn(source: Source, record: unknown, envelope?: Envelope): Promise<Command[]> {
  try {
    return await collectCommands(() => source.on(record as never));
  } catch (thrown) {
    const error = thrown instanceof PublishManyError ? thrown.failed[0]?.error : thrown;
    // The next deploy fixes a missing grant, and the record should wait for it.
    if (isPermanent(error) || Object(error).code === "NOT_WIRED") throw error;

    // It may have met a transient fault. Only a standard queue can bring one record back while the others go on.
    const comesAgain = envelope && envelope.messageGroup === undefined && envelope.receives < MAX_SOURCE_RECEIVES;
    const summary = summarize(error);
    const problem = `Source ${quote(source.name)}: on threw ${summary.name}`;
    // This one is logged, and the message of the user's error can quote the record.
    if (comesAgain) throw new DebounceForError("PUBLISH_FAILED", `${problem}.`);
    throw new DebounceForError("INVALID_RECORD", `${problem}: ${summary.message}`);
  }
}

import { type Duration, Stack } from "aws-cdk-lib";
import { PolicyStatement } from "aws-cdk-lib/aws-iam";
import { CfnFunction, type IFunction } from "aws-cdk-lib/aws-lambda";
import type { NodejsFunction } from "aws-cdk-lib/aws-lambda-nodejs";
import type { Construct } from "constructs";
import type { JobSettings } from "../job/settings.js";
import { targetTimeoutProblem } from "../job/target-timeout.js";
import { invalidArgument, quote } from "../support/errors.js";
import { definedCode } from "./bundling.js";
import type { Setup } from "./setup.js";

/** Its ARN is not known when the consumer is bundled. */
const TARGET_VARIABLE = "DEBOUNCE_FOR_TARGET";
const LAMBDAS_DEFAULT_SECONDS = 3;

/** The code of a consumer that invokes `target`. It refuses a target that could outlast its run. */
export function targetCode(scope: Construct, setup: Setup, job: JobSettings, target: IFunction, stated?: Duration) {
  const subject = `The target of job ${quote(job.name)}`;
  if (typeof target?.functionArn !== "string") throw invalidArgument(`${subject} is no Lambda function of the CDK.`);
  const seconds = Math.max(timeoutSecondsOf(target) ?? 0, stated?.toSeconds() ?? 0);
  if (!(seconds > 0)) {
    throw invalidArgument(`${subject} has a timeout that this CDK app cannot see. State it as targetTimeout.`);
  }
  const problem = targetTimeoutProblem(job, 1000 * seconds);
  if (problem) throw invalidArgument(problem);
  scope.node.addValidation({
    validate: () =>
      (timeoutSecondsOf(target) ?? 0) > seconds
        ? [`${subject} had its timeout raised after it was given to DebounceFor. State the new one as targetTimeout.`]
        : [],
  });

  return definedCode(scope, {
    definitions: setup.definitions,
    jobs: [job.name],
    imports: 'import { handleWithTarget } from "debounce-for/consumer";',
    // Synth loads this too, with no such variable.
    handler: `handleWithTarget(jobs[0], { functionName: process.env.${TARGET_VARIABLE} ?? "unset", timeout: "${seconds}s" })`,
  });
}

/** Not `grantInvoke`, which allows every version too. */
export function letInvoke(consumer: NodejsFunction, { functionArn }: IFunction): void {
  consumer.addEnvironment(TARGET_VARIABLE, functionArn);
  consumer.addToRolePolicy(new PolicyStatement({ actions: ["lambda:InvokeFunction"], resources: [functionArn] }));
}

/** Undefined for an imported function, or a timeout that is a parameter. An alias or a version has its function's. */
function timeoutSecondsOf(target: IFunction & { lambda?: IFunction }): number | undefined {
  const resource = (target.lambda ?? target).node.defaultChild;
  if (!(resource instanceof CfnFunction)) return undefined;
  const seconds = Stack.of(resource).resolve(resource.timeout) ?? LAMBDAS_DEFAULT_SECONDS;
  return typeof seconds === "number" ? seconds : undefined;
}

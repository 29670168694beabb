import { type RemovalPolicy, Stack, Token } from "aws-cdk-lib";
import {
  AttributeType,
  BillingMode,
  CfnGlobalTable,
  CfnTable,
  type ITable,
  Table,
  TableEncryption,
} from "aws-cdk-lib/aws-dynamodb";
import type { Construct } from "constructs";
import { TTL_ATTRIBUTE } from "../format/rows.js";
import { DebounceForError, quote } from "../support/errors.js";
import type { DebounceForProps } from "./props.js";

export function createTable(scope: Construct, removalPolicy: RemovalPolicy, props: DebounceForProps): ITable {
  const { tableName, encryptionKey } = props;
  return new Table(scope, "Table", {
    tableName,
    partitionKey: { name: "pk", type: AttributeType.STRING },
    sortKey: { name: "sk", type: AttributeType.STRING },
    timeToLiveAttribute: TTL_ATTRIBUTE,
    billingMode: BillingMode.PAY_PER_REQUEST,
    pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
    removalPolicy,
    ...(encryptionKey && { encryption: TableEncryption.CUSTOMER_MANAGED, encryptionKey }),
  });
}

/** The table's ARN, if another stack can have that and its name with no reference to the app's stack. */
export function outsideArn(app: Construct, { table, tableName }: DebounceForProps): string | undefined {
  const stack = Stack.of(app);
  if (tableName !== undefined)
    return stack.formatArn({ service: "dynamodb", resource: "table", resourceName: tableName });
  return table && (Stack.of(table) !== stack || !Token.isUnresolved(table.tableName)) ? table.tableArn : undefined;
}

/** Only a table that this CDK app defines can be checked. An imported one is taken on trust. */
export function checkedTable(table: ITable): ITable {
  const resource = table.node.defaultChild;
  if (!(resource instanceof CfnTable || resource instanceof CfnGlobalTable)) return table;

  const stack = Stack.of(table);
  const attributes: CfnTable.AttributeDefinitionProperty[] = stack.resolve(resource.attributeDefinitions);
  const keys = (stack.resolve(resource.keySchema) as CfnTable.KeySchemaProperty[])
    .map((key) => attributes.find(({ attributeName }) => attributeName === key.attributeName))
    .map((attribute) => `${attribute?.attributeName} (${attribute?.attributeType})`)
    .join(" and ");
  if (keys !== "pk (S) and sk (S)") {
    const fix = "Use the partition key pk and the sort key sk, both strings, or leave table out.";
    throw new DebounceForError("INVALID_ARGUMENT", `The table ${table.node.path} is keyed by ${keys}. ${fix}`);
  }
  const ttl = stack.resolve(resource.timeToLiveSpecification)?.attributeName;
  if (ttl !== TTL_ATTRIBUTE) {
    const problem = `The TTL attribute of the table ${table.node.path} is ${quote(ttl)}, so old rows would stay for ever.`;
    throw new DebounceForError("INVALID_ARGUMENT", `${problem} Set timeToLiveAttribute to ${quote(TTL_ATTRIBUTE)}.`);
  }
  return table;
}

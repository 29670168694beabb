// Lambda events with the fields that AWS documents. test/types checks them against AWS's published types.
import type {
  APIGatewayProxyEventV2,
  AttributeValue,
  DynamoDBRecord,
  EventBridgeEvent,
  S3EventRecord,
  S3ObjectCreatedNotificationEvent,
  SNSEventRecord,
  SNSMessage,
  SQSRecord,
} from "aws-lambda";

const START_MS = Date.UTC(2026, 0, 1);
const ACCOUNT = "123456789012";
const text = (content: unknown) => (typeof content === "string" ? content : JSON.stringify(content));

/** Times are seconds from the start of a timeline. */
export const iso = (atS: number) => new Date(START_MS + 1000 * atS).toISOString();
export const records = <T>(...Records: T[]) => ({ Records });

export const s3Record = (key: string, atS = 0, eventName = "ObjectCreated:Put", sequencer = "0055AED6DCD90281E5") =>
  ({
    eventVersion: "2.1",
    eventSource: "aws:s3",
    awsRegion: "us-east-1",
    eventTime: iso(atS),
    eventName,
    userIdentity: { principalId: "AIDAEXAMPLE" },
    requestParameters: { sourceIPAddress: "192.0.2.1" },
    responseElements: { "x-amz-request-id": "C3D13FE58DE4C810", "x-amz-id-2": "FMyUVURIY8" },
    s3: {
      s3SchemaVersion: "1.0",
      configurationId: "uploads",
      bucket: { name: "site", ownerIdentity: { principalId: "A3NL1KOZZKEXAMPLE" }, arn: "arn:aws:s3:::site" },
      object: { key, size: 5, eTag: "b1946ac9", versionId: "096fKKXT", sequencer },
    },
  }) satisfies S3EventRecord;

export const S3_TEST_EVENT = {
  Service: "Amazon S3",
  Event: "s3:TestEvent",
  Time: iso(0),
  Bucket: "site",
  RequestId: "5582815E1AEA5ADF",
  HostId: "8cLeGAmw098X",
};

export const busEvent = <Detail>(detail: Detail, atS = 0) =>
  ({
    version: "0",
    id: "17793124-05d4-b198-2fde-7ededc63b103",
    "detail-type": "Product Edited",
    source: "shop",
    account: ACCOUNT,
    time: iso(atS).replace(".000", ""),
    region: "us-east-1",
    resources: [],
    detail,
  }) satisfies EventBridgeEvent<string, Detail>;

export const s3BusEvent = (key: string, atS = 0) =>
  ({
    ...busEvent({}, atS),
    "detail-type": "Object Created",
    source: "aws.s3",
    resources: ["arn:aws:s3:::site"],
    detail: {
      version: "0",
      bucket: { name: "site" },
      object: { key, size: 5, etag: "b1946ac9", "version-id": "096fKKXT", sequencer: "617f08299329d189" },
      "request-id": "N4N7GDK58NMKJ12R",
      requester: ACCOUNT,
      "source-ip-address": "192.0.2.1",
      reason: "PutObject",
    },
  }) satisfies S3ObjectCreatedNotificationEvent;

export const notification = (content: unknown, atS = 0) =>
  ({
    Type: "Notification",
    MessageId: "95df01b4-ee98-5cb9-9903-4c221d41eb5e",
    TopicArn: `arn:aws:sns:us-east-1:${ACCOUNT}:edits`,
    Subject: "Edited",
    Message: text(content),
    Timestamp: iso(atS),
    SignatureVersion: "1",
    Signature: "tcc6faL2yUC6",
    SigningCertUrl: "https://example.com/certificate.pem",
    UnsubscribeUrl: "https://example.com/unsubscribe",
    MessageAttributes: { shop: { Type: "String", Value: "north" } },
  }) satisfies SNSMessage;

export const snsRecord = (content: unknown, atS = 0) =>
  ({
    EventVersion: "1.0",
    EventSubscriptionArn: `arn:aws:sns:us-east-1:${ACCOUNT}:edits:21be56ed`,
    EventSource: "aws:sns",
    Sns: notification(content, atS),
  }) satisfies SNSEventRecord;

/** With a `group`, it is a FIFO queue's. */
export const sqsRecord = (content: unknown, atS = 0, { id = "m0", receives = 1, group = "" } = {}) =>
  ({
    messageId: id,
    receiptHandle: "AQEBwJnKyrHigUMZ",
    body: text(content),
    attributes: {
      ApproximateReceiveCount: String(receives),
      SentTimestamp: String(START_MS + 1000 * atS),
      SenderId: "AIDAEXAMPLE",
      ApproximateFirstReceiveTimestamp: String(START_MS + 1000 * atS),
      ...(group && { MessageGroupId: group }),
    },
    messageAttributes: {
      shop: { stringValue: "north", stringListValues: [], binaryListValues: [], dataType: "String" },
    },
    md5OfBody: "e4e68fb7bd0e697a0ae8f1bb342846b3",
    eventSource: "aws:sqs",
    eventSourceARN: `arn:aws:sqs:us-east-1:${ACCOUNT}:edits${group && ".fifo"}`,
    awsRegion: "us-east-1",
  }) satisfies SQSRecord;

export const streamRecord = (item: Record<string, AttributeValue>, atS = 0, SequenceNumber = "111") =>
  ({
    eventID: "c4ca4238a0b923820dcc509a6f75849b",
    eventName: "INSERT",
    eventVersion: "1.1",
    eventSource: "aws:dynamodb",
    awsRegion: "us-east-1",
    dynamodb: {
      Keys: { pk: { S: "product" } },
      NewImage: item,
      ApproximateCreationDateTime: START_MS / 1000 + atS,
      SequenceNumber,
      SizeBytes: 26,
      StreamViewType: "NEW_AND_OLD_IMAGES",
    },
    eventSourceARN: `arn:aws:dynamodb:us-east-1:${ACCOUNT}:table/Products/stream/2026-01-01T00:00:00.000`,
  }) satisfies DynamoDBRecord;

/** A function URL's request has the form of API Gateway's version 2. */
export const urlRequest = (body: string, headers: Record<string, string>, { method = "POST", base64 = false } = {}) =>
  ({
    version: "2.0",
    routeKey: "$default",
    rawPath: "/",
    rawQueryString: "",
    headers: { "content-type": "application/json", ...headers },
    requestContext: {
      accountId: "anonymous",
      apiId: "url-id",
      domainName: "example.com",
      domainPrefix: "url-id",
      http: { method, path: "/", protocol: "HTTP/1.1", sourceIp: "192.0.2.1", userAgent: "sender" },
      requestId: "id",
      routeKey: "$default",
      stage: "$default",
      time: "01/Jan/2026:00:00:00 +0000",
      timeEpoch: START_MS,
    },
    body: base64 ? Buffer.from(body).toString("base64") : body,
    isBase64Encoded: base64,
  }) satisfies APIGatewayProxyEventV2;
